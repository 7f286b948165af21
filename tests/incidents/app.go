// The Go service of the incident benchmark. Each path does one kind of work.
package main

import (
	"bufio"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"
	"unsafe"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// By the thread's own CPU clock, so that a request costs the same on any machine.
func work(length time.Duration) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for end := used() + length; used() < end; {
	}
}

func used() time.Duration {
	var now syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, 3, uintptr(unsafe.Pointer(&now)), 0)
	return time.Duration(now.Nano())
}

type connection struct {
	net.Conn
	replies *bufio.Reader
}

var idle = make(chan connection, 64)

func askRedis() {
	var redis connection
	select {
	case redis = <-idle:
	default:
		socket := must(net.Dial("tcp", "127.0.0.1:6379"))
		redis = connection{socket, bufio.NewReader(socket)}
	}
	fmt.Fprint(redis, "BITCOUNT visitors\r\n")
	must(redis.replies.ReadString('\n'))
	idle <- redis
}

func workInManyThreads() {
	const threads = 16
	var done sync.WaitGroup
	runtime.GOMAXPROCS(threads)
	for i := 0; i < threads; i++ {
		done.Add(1)
		go func() { work(4 * time.Millisecond); done.Done() }()
	}
	done.Wait()
}

func writeThrough() {
	file := must(os.OpenFile("journal", os.O_WRONLY|os.O_CREATE|os.O_SYNC, 0o600))
	defer file.Close()
	for i := 0; i < 20; i++ {
		must(file.Write(make([]byte, 4096)))
	}
}

func withFileLock(length time.Duration) {
	file := must(os.Create("lock"))
	defer file.Close()
	for syscall.Flock(int(file.Fd()), syscall.LOCK_EX) == syscall.EINTR {
	}
	work(length)
}

func main() {
	for len(os.Args) > 1 { // as the batch job
		withFileLock(10 * time.Millisecond)
		time.Sleep(20 * time.Millisecond)
	}
	for path, handle := range map[string]func(){
		"/cache":   askRedis,
		"/work":    func() { work(300 * time.Microsecond) },
		"/threads": workInManyThreads,
		"/reset":   func() { runtime.GOMAXPROCS(2) },
		"/sleep":   func() { time.Sleep(40 * time.Millisecond) },
		"/disk":    writeThrough,
		"/flock":   func() { withFileLock(0) },
	} {
		handle := handle
		http.HandleFunc(path, func(http.ResponseWriter, *http.Request) { handle() })
	}
	log.Fatal(http.ListenAndServe("127.0.0.1:8001", nil))
}
