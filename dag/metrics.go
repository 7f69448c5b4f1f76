package dag

import (
	"context"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/tutti-gateway/tutti/internal/instrument"
)

var (
	stepDuration    = instrument.Seconds("tutti.step.duration", "The time of one call of a step, with its waits.")
	stepRows        = instrument.Counter("tutti.step.rows", "{row}", "The rows that steps were given.")
	queueDuration   = instrument.Seconds("tutti.step.queue.duration", "How long a call waited for its first execution.")
	computeDuration = instrument.Seconds("tutti.batch.duration", "The time of one execution of a model.")
	batchSize       = instrument.Histogram("tutti.batch.size", "{row}", "The rows of one execution.",
		1, 2, 4, 8, 16, 32, 64, 128, 256, 512)
	batchPadding = instrument.Histogram("tutti.batch.padding", "1", "The share of an execution's tokens that is padding.",
		0, .05, .1, .2, .3, .5, .75)
	cacheRows = instrument.Counter("tutti.cache.rows", "{row}", "The rows that a cache was asked for, by outcome.")
)

// Metrics names a step, or a whole ensemble, in metrics and spans, and keeps its totals. It outlives a reload.
// The methods that record do nothing on a nil *Metrics.
type Metrics struct {
	// Step is empty for an ensemble.
	Ensemble, Step string

	// The attributes, also as ready options, so that recording allocates nothing.
	attributes   []attribute.KeyValue
	record       []metric.RecordOption
	add          []metric.AddOption
	hits, misses []metric.AddOption

	mu      sync.Mutex // atomics would not do, since readers divide one total by another
	totals  Totals
	display Display
}

// Totals are what a step has done since the process started.
type Totals struct {
	Calls, Failures, Rows uint64
	Took                  time.Duration
	// Waits counts the calls that went through a queue, and Queue is their time in it.
	Waits uint64
	Queue time.Duration
	// Executions counts the calls of a model, which had Executed rows and took Compute together.
	Executions, Executed uint64
	Compute              time.Duration
	// Hits and Misses count rows.
	Hits, Misses uint64
}

// Execution is one call of a model.
type Execution struct {
	Rows int
	// Padding is the share of its tokens that were added to make a rectangle.
	Padding float64
	Took    time.Duration
}

func newMetrics(ensemble, step string) *Metrics {
	m := &Metrics{Ensemble: ensemble, Step: step, attributes: []attribute.KeyValue{instrument.Ensemble.String(ensemble)}}
	if step != "" {
		m.attributes = append(m.attributes, instrument.Step.String(step))
	}
	m.record = []metric.RecordOption{m.attributesWith()}
	m.add = []metric.AddOption{m.attributesWith()}
	m.hits = []metric.AddOption{m.attributesWith(instrument.Outcome.String("hit"))}
	m.misses = []metric.AddOption{m.attributesWith(instrument.Outcome.String("miss"))}
	return m
}

func (m *Metrics) attributesWith(more ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributeSet(attribute.NewSet(append(more, m.attributes...)...))
}

// Attributes returns the names of the ensemble and the step, for a kind's own metrics.
func (m *Metrics) Attributes() metric.MeasurementOption {
	if m == nil {
		return metric.WithAttributes()
	}
	return m.attributesWith()
}

// Totals returns a snapshot of the totals.
func (m *Metrics) Totals() Totals {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.totals
}

// recordCall records one call of the step. err is that of the call, or of its first failed row.
func (m *Metrics) recordCall(ctx context.Context, rows int, took time.Duration, err error) {
	record := m.record
	if err != nil {
		record = []metric.RecordOption{m.attributesWith(instrument.Error.String(CodeOf(err).String()))}
	}
	stepDuration.Record(ctx, took.Seconds(), record...)
	stepRows.Add(ctx, int64(rows), m.add...)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.totals.Calls++
	m.totals.Rows += uint64(rows)
	m.totals.Took += took
	if err != nil {
		m.totals.Failures++
	}
}

// RecordQueueWait records how long a call waited for its first execution, also on the step's span in ctx.
func (m *Metrics) RecordQueueWait(ctx context.Context, wait time.Duration) {
	if m == nil {
		return
	}
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		span.SetAttributes(instrument.Millis("tutti.queue_ms", wait))
	}
	queueDuration.Record(ctx, wait.Seconds(), m.record...)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.totals.Waits++
	m.totals.Queue += wait
}

// RecordExecution records one call of a model, however many callers it served.
func (m *Metrics) RecordExecution(ctx context.Context, e Execution) {
	if m == nil {
		return
	}
	computeDuration.Record(ctx, e.Took.Seconds(), m.record...)
	batchSize.Record(ctx, float64(e.Rows), m.record...)
	batchPadding.Record(ctx, e.Padding, m.record...)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.totals.Executions++
	m.totals.Executed += uint64(e.Rows)
	m.totals.Compute += e.Took
}

// RecordCacheLookup records how many rows of a call a cache had and lacked, also on the span in ctx.
func (m *Metrics) RecordCacheLookup(ctx context.Context, hits, misses int) {
	if m == nil {
		return
	}
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		span.SetAttributes(attribute.Int("tutti.cache.hits", hits), attribute.Int("tutti.cache.misses", misses))
	}
	if hits > 0 {
		cacheRows.Add(ctx, int64(hits), m.hits...)
	}
	if misses > 0 {
		cacheRows.Add(ctx, int64(misses), m.misses...)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.totals.Hits += uint64(hits)
	m.totals.Misses += uint64(misses)
}

// metricsKey names a Metrics across reloads.
type metricsKey struct {
	ensemble, step string
	// graphKeys tells apart the graphs that bear one name in turn, such as the versions of a model.
	graphKeys string
}

// metricsFor returns the metrics of a step or, if its name is empty, of an ensemble. They go on from those of the
// previous set, if that had the same graph.
func (c *compiler) metricsFor(g *Graph, step string) *Metrics {
	key := metricsKey{ensemble: g.Name, step: step, graphKeys: strings.Join(g.Keys, " ")}
	var metrics *Metrics
	if c.Previous != nil {
		metrics = c.Previous.metrics[key]
	}
	if metrics == nil {
		metrics = newMetrics(g.Name, step)
	}
	c.set.metrics[key] = metrics
	return metrics
}
