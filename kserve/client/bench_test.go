//go:build linux

package client_test

import (
	"runtime"
	"syscall"
	"testing"

	"github.com/tutti-gateway/tutti/kserve/client"
)

// BenchmarkInfer reports the client's own CPU time, which a busy machine changes less than it does the wall time.
func BenchmarkInfer(b *testing.B) {
	const callers = 32
	cpu := func() int64 {
		var usage syscall.Rusage
		check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	for protocol, address := range triton.Get(b).URLs() {
		b.Run(protocol, func(b *testing.B) {
			c := must(client.New(address, client.Options{}))
			text := texts("I was charged twice for the same order, and would like a refund.")
			defer func() { check(c.Close()) }()
			b.ReportAllocs()
			b.SetParallelism(max(1, callers/runtime.GOMAXPROCS(0)))
			before := cpu()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					must(c.Infer(b.Context(), request("echo", "text", text)))
				}
			})
			b.ReportMetric(float64(cpu()-before)/float64(b.N), "cpu-ns/op")
		})
	}
}
