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

// Load is a number of callers, each of whom sends its next request when the last has been answered.
type Load struct {
	Callers  int
	Rows     int // in each request
	Duration time.Duration
	// Cached lets the caches answer. The rows repeat, so the caches would soon answer every one.
	Cached bool
}

// Result has the timings of one load.
type Result struct {
	Took time.Duration
	// Latencies has the latency of each request, sorted.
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

// Run sends the rows round-robin, and ends at the first failure. Each caller makes at least one request.
func Run(ctx context.Context, lease gateway.Lease, rows []dag.Row, load Load) (Result, error) {
	b := &benchmark{load: load, rows: rows}
	start := time.Now()
	callers, ctx := errgroup.WithContext(dag.WithTrace(ctx, dag.Trace{StepDone: b.recordStep}))
	for range load.Callers {
		callers.Go(func() error {
			for {
				req := b.nextRequest()
				sent := time.Now()
				if _, err := lease.Run(ctx, req); err != nil {
					return err
				}
				b.recordLatency(time.Since(sent))
				if time.Since(start) >= load.Duration {
					return nil
				}
			}
		})
	}
	err := callers.Wait()
	b.result.Took = time.Since(start)
	slices.Sort(b.result.Latencies)
	return b.result, err
}

// benchmark is what the callers of one Run share.
type benchmark struct {
	load Load
	rows []dag.Row

	mu      sync.Mutex
	nextRow int
	result  Result
}

func (b *benchmark) nextRequest() *dag.Request {
	cache := &dag.CacheUse{NoRead: !b.load.Cached, NoWrite: !b.load.Cached}
	req := &dag.Request{Caller: dag.Caller{Admitted: true, Cache: cache}}
	b.mu.Lock()
	defer b.mu.Unlock()
	for range b.load.Rows {
		req.Rows = append(req.Rows, b.rows[b.nextRow])
		b.nextRow = (b.nextRow + 1) % len(b.rows)
	}
	return req
}

func (b *benchmark) recordLatency(took time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.result.Latencies = append(b.result.Latencies, took)
}

func (b *benchmark) recordStep(step string, took time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range b.result.Steps {
		if b.result.Steps[i].Key == step {
			b.result.Steps[i].Value += took
			return
		}
	}
	b.result.Steps = append(b.result.Steps, dag.Entry[time.Duration]{Key: step, Value: took})
}
