package main

// #include <unistd.h>
import "C"

//go:noinline
func plantedCall() {
	C.usleep(5000)
}

func init() {
	sleepInC = func() { plantedCall() }
}
