// Package measure times an ensemble under a steady load.
package measure

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
)

// Load is some callers, each of whom sends its next request when the last has been answered.
type Load struct {
	Callers, Rows int
	Duration      time.Duration
	// Cached lets the caches answer. The rows go round, so they would soon answer all.
	Cached bool
}

// Result is what a load got.
type Result struct {
	Took time.Duration
	// Latencies has that of each request, sorted.
	Latencies []time.Duration
	// Steps has the time in each step, waits included, summed over the requests.
	Steps dag.Map[time.Duration]
}

// Rate returns the requests a second.
func (r Result) Rate() float64 { return float64(len(r.Latencies)) / r.Took.Seconds() }

// Quantile returns the latency that a share of the requests kept within.
func (r Result) Quantile(share float64) time.Duration {
	return r.Latencies[int(math.Ceil(share*float64(len(r.Latencies))))-1]
}

// Run sends rows in turn, and ends at the first failure. Each caller makes at least one request.
func Run(ctx context.Context, lease gateway.Lease, rows []dag.Row, load Load) (Result, error) {
	var (
		result Result
		mu     sync.Mutex
		next   int
	)
	observe := func(step string, took time.Duration) {
		mu.Lock()
		defer mu.Unlock()
		if i := slices.IndexFunc(result.Steps, func(e dag.Entry[time.Duration]) bool { return e.Key == step }); i >= 0 {
			result.Steps[i].Value += took
		} else {
			result.Steps = append(result.Steps, dag.Entry[time.Duration]{Key: step, Value: took})
		}
	}
	start := time.Now()
	callers, ctx := errgroup.WithContext(dag.WithTrace(ctx, dag.Trace{StepDone: observe}))
	for range load.Callers {
		callers.Go(func() error {
			for {
				req := &dag.Request{Caller: dag.Caller{Admitted: true, Cache: &dag.CacheUse{NoRead: !load.Cached, NoWrite: !load.Cached}}}
				mu.Lock()
				for range load.Rows {
					req.Rows = append(req.Rows, rows[next])
					next = (next + 1) % len(rows)
				}
				mu.Unlock()
				sent := time.Now()
				if _, err := lease.Run(ctx, req); err != nil {
					return err
				}
				took := time.Since(sent)
				mu.Lock()
				result.Latencies = append(result.Latencies, took)
				mu.Unlock()
				if time.Since(start) >= load.Duration {
					return nil
				}
			}
		})
	}
	err := callers.Wait()
	result.Took = time.Since(start)
	slices.Sort(result.Latencies)
	return result, err
}
