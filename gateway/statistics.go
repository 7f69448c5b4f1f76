package gateway

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/internal/instrument"
)

// Statistics are the totals of one ensemble since the service started, over all doors.
// A request that a door refuses before it runs is not counted.
type Statistics struct {
	Succeeded, Failed Total
	// Rows counts the rows of the requests that succeeded.
	Rows uint64
	// Last is when the latest request began, or zero.
	Last time.Time
}

// Total is a number of requests and the time that they took together.
type Total struct {
	Count uint64
	Took  time.Duration
}

// Statistics returns the totals of an ensemble, which are zero for an unknown name.
func (s *Service) Statistics(ensemble string) Statistics {
	s.mu.Lock()
	r := s.recorders[ensemble]
	s.mu.Unlock()
	if r == nil {
		return Statistics{}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	return r.totals
}

// recorder keeps the statistics and the metrics of one ensemble.
type recorder struct {
	ensemble string
	version  string
	// running counts its requests under way, and is guarded by the service's mu.
	running int
	// replies estimates the size of a forwarded request's reply.
	replies memory.Estimator

	// mu is a lock and not atomics, since readers divide one total by another.
	mu     sync.Mutex
	totals Statistics
	series map[seriesKey]series
}

// planRecordersLocked returns the recorder of each plan in a config. A plan takes over the recorder of any earlier
// plan with its name and version, so the totals survive a reload. s.mu must be held.
func (s *Service) planRecordersLocked(config *configs.Config) map[*dag.Plan]*recorder {
	recorders := map[*dag.Plan]*recorder{}
	for _, plan := range config.AllPlans() {
		recorders[plan] = s.recorderLocked(plan.Name(), config.EndpointOf(plan).Version)
	}
	return recorders
}

// recorderOf returns the recorder of a name, and makes it if there is none.
func (s *Service) recorderOf(name string) *recorder {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.recorderLocked(name, "")
}

func (s *Service) recorderLocked(name, version string) *recorder {
	if old := s.recorders[name]; old == nil || old.version != version {
		s.recorders[name] = &recorder{ensemble: name, version: version, series: map[seriesKey]series{}}
	}
	return s.recorders[name]
}

// record counts a request that has just ended.
func (r *recorder) record(ctx context.Context, caller Caller, start time.Time, rows int, err error) {
	took := time.Since(start)
	key := seriesKey{door: doorOf(caller)}
	if err != nil {
		key.errorCode = dag.CodeOf(err).String()
	}

	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		span.SetAttributes(instrument.Ensemble.String(r.ensemble), attribute.Int("tutti.rows", rows))
		if err != nil {
			span.SetAttributes(instrument.Error.String(key.errorCode))
		}
	}

	r.mu.Lock()
	r.totals.add(start, took, rows, err == nil)
	options, known := r.series[key]
	if !known {
		options = newSeries(r.ensemble, key)
		r.series[key] = options
	}
	r.mu.Unlock()

	requestDuration.Record(ctx, took.Seconds(), options.record...)
	if err == nil {
		requestRows.Add(ctx, int64(rows), options.add...)
	}
}

func (s *Statistics) add(start time.Time, took time.Duration, rows int, succeeded bool) {
	total := &s.Failed
	if succeeded {
		total = &s.Succeeded
		s.Rows += uint64(rows)
	}
	total.Count++
	total.Took += took
	if start.After(s.Last) {
		s.Last = start
	}
}
