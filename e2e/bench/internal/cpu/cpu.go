//go:build unix

// Package cpu is the clock of the benchmarks that count processor time.
package cpu

import (
	"syscall"
	"time"
)

// Seconds returns the processor time that the process has used. It counts all threads, the garbage collector's too.
func Seconds() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}
