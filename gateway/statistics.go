package gateway

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/instrument"
)

// Statistics are the totals of one ensemble since the service started, over all doors.
// A request that a door refuses before it runs is not counted.
type Statistics struct {
	Succeeded, Failed Total
	// Rows counts those of the requests that succeeded.
	Rows uint64
	// Last is when the latest request began, or zero.
	Last time.Time
}

// Total is a number of requests and the time that they took together.
type Total struct {
	Count uint64
	Took  time.Duration
}

// Statistics returns those of an ensemble.
func (s *Service) Statistics(ensemble string) Statistics {
	s.mu.Lock()
	t := s.tallies[ensemble]
	s.mu.Unlock()
	if t == nil {
		return Statistics{}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.Statistics
}

// tally has a lock and not atomics, since callers divide one total by another.
type tally struct {
	name   string
	mu     sync.Mutex
	series map[seriesKey]series
	Statistics
}

// talliesOf returns a tally for each plan, which goes on from that of an earlier plan of its name. s.mu is held.
func (s *Service) talliesOf(config *configs.Config) map[*dag.Plan]*tally {
	tallies := map[*dag.Plan]*tally{}
	for _, plan := range config.AllPlans() {
		tallies[plan] = s.unsyncedTally(plan.Name())
	}
	return tallies
}

func (s *Service) tallyOf(name string) *tally {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unsyncedTally(name)
}

func (s *Service) unsyncedTally(name string) *tally {
	if s.tallies[name] == nil {
		s.tallies[name] = &tally{name: name, series: map[seriesKey]series{}}
	}
	return s.tallies[name]
}

func (t *tally) add(ctx context.Context, caller Caller, start time.Time, rows int, err error) {
	took := time.Since(start)
	key := seriesKey{door: doorOf(caller)}
	if err != nil {
		key.fault = dag.CodeOf(err).String()
	}
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		span.SetAttributes(instrument.Ensemble.String(t.name), attribute.Int("tutti.rows", rows))
		if err != nil {
			span.SetAttributes(instrument.Error.String(key.fault))
		}
	}
	series := t.count(key, start, took, rows)
	requestDuration.Record(ctx, took.Seconds(), series.record...)
	if err == nil {
		requestRows.Add(ctx, int64(rows), series.add...)
	}
}

func (t *tally) count(key seriesKey, start time.Time, took time.Duration, rows int) series {
	t.mu.Lock()
	defer t.mu.Unlock()
	total := &t.Failed
	if key.fault == "" {
		total = &t.Succeeded
		t.Rows += uint64(rows)
	}
	total.Count++
	total.Took += took
	if start.After(t.Last) {
		t.Last = start
	}
	found, ok := t.series[key]
	if !ok {
		found = newSeries(t.name, key)
		t.series[key] = found
	}
	return found
}
