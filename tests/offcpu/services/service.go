// A service whose requests queue for a file lock, in a system call. Its argument is the port.
package main

import (
	"log"
	"net/http"
	"os"
	"syscall"
	"time"
)

//go:noinline
func plantedLock(file *os.File) {
	for syscall.Flock(int(file.Fd()), syscall.LOCK_EX) == syscall.EINTR {
	}
}

func serve(http.ResponseWriter, *http.Request) {
	file, err := os.Create("lock")
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()
	plantedLock(file)
	time.Sleep(20 * time.Millisecond)
}

func main() {
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Args[1], http.HandlerFunc(serve)))
}
