// Goroutines that keep their threads waiting: briefly and often in a system call, once for good,
// and in C if it is built with goroutines_cgo.go.
package main

import (
	"syscall"
	"time"
)

var sleepInC = func() { time.Sleep(time.Hour) }

//go:noinline
func plantedSleep(ns int64) {
	pause := syscall.NsecToTimespec(ns)
	syscall.Nanosleep(&pause, nil)
}

// Right below a loop, a sleep would be a timer's.
//
//go:noinline
func handle(ns int64) {
	plantedSleep(ns)
}

//go:noinline
func often() {
	for {
		handle(5e6)
	}
}

//go:noinline
func forGood() {
	for {
		handle(100e9)
	}
}

// It leaves its thread to the scheduler, whose wait is then none of its own.
//
//go:noinline
func parks() {
	for {
		time.Sleep(3 * time.Millisecond)
	}
}

func main() {
	go often()
	go forGood()
	go parks()
	go func() {
		for {
			sleepInC()
		}
	}()
	println("ready")
	time.Sleep(100 * time.Second)
}
