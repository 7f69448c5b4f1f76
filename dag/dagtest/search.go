package dagtest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/memory"
)

// This file searches for small inputs that cost much. It measures the whole process, so it wants go test -p 1 -parallel 1.

const (
	// searchVariable holds the number of inputs to try on each case.
	searchVariable = "TUTTI_SEARCH"
	// maxSearchedInput is the size of a small input.
	maxSearchedInput = 64 << 10
	// maxUncharged is what a request may take beyond twice its charges. The budget keeps the second half for garbage.
	maxUncharged = 24 << 20
	// searchDeadline is when a try is told to stop, and maxOverrun is how long it may take to.
	searchDeadline = 100 * time.Millisecond
	maxOverrun     = 3 * time.Second
)

// cost is what one request took.
type cost struct {
	heap, charged int // the peaks, in bytes
	took          time.Duration
}

func (c cost) uncharged() int { return c.heap - 2*c.charged }

// score is what the search raises. Being charged for is no protection against the next mutation, so all memory counts.
func (c cost) score() int { return c.heap + 4*max(c.uncharged(), 0) }

func (c cost) String() string {
	return fmt.Sprintf("%s of heap and %s charged, in %s",
		memory.Format(int64(c.heap)), memory.Format(int64(c.charged)), c.took.Round(time.Millisecond))
}

// searchCostlyInputs mutates the case's rows, and goes on from whichever request has cost most so far.
func (s *suite) searchCostlyInputs(kind dag.Kind, others []dag.Kind) {
	tries, _ := strconv.Atoi(os.Getenv(searchVariable))
	if tries == 0 {
		return
	}
	s.plan = Open(s.T, s.Config, append([]dag.Kind{kind}, others...)...) // without the spy, which copies every input
	defer debug.SetGCPercent(debug.SetGCPercent(10))                     // so that the heap is little more than what is in use
	random := rand.New(rand.NewPCG(uint64(tries), 0))
	best := s.rows[:1]
	var worst cost
	for try := range tries {
		rows := best
		if random.IntN(3) == 0 {
			rows = []dag.Row{s.rows[random.IntN(len(s.rows))]}
		}
		rows = mutate(random, s.plan.Inputs(), rows)
		got := s.measure(rows)
		if got.uncharged() > maxUncharged || got.took > searchDeadline+maxOverrun {
			s.Errorf("%s, try %d: %d rows like %v took %v", kind.Name, try, len(rows), rows[0].Values, got)
			return
		}
		if got.score() > worst.score() {
			best = rows
			worst = got
		}
	}
	s.Logf("%s: the costliest of %d small inputs took %v", kind.Name, tries, worst)
}

// measure runs a request, whose answer may well be an error.
func (s *suite) measure(rows []dag.Row) (c cost) {
	budget := memory.NewBudget(testMemory)
	ctx, cancel := context.WithTimeout(s.Context(), searchDeadline)
	defer cancel()
	runtime.GC()
	before := heapBytes()

	ended := make(chan struct{})
	var sampler sync.WaitGroup
	sampler.Go(func() {
		for ticks := time.Tick(200 * time.Microsecond); ; {
			c.heap = max(c.heap, heapBytes()-before)
			select {
			case <-ended:
				c.heap = max(c.heap, heapBytes()-before)
				return
			case <-ticks:
			}
		}
	})
	start := time.Now()
	answers, _ := s.plan.Run(budget.NewAccount(ctx), &dag.Request{Rows: slices.Clone(rows), Partial: true})
	took := time.Since(start)
	close(ended)
	sampler.Wait()
	runtime.KeepAlive(answers)
	c.took = took
	c.charged = budget.Usage().Peak
	return c
}

func heapBytes() int {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return int(sample[0].Value.Uint64())
}
