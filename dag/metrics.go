package dag

import (
	"context"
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
	batchSize       = instrument.Histogram("tutti.batch.size", "{row}", "The rows of one execution.", 1, 2, 4, 8, 16, 32, 64, 128, 256, 512)
	batchPadding    = instrument.Histogram("tutti.batch.padding", "1", "The share of an execution's tokens that is padding.", 0, .05, .1, .2, .3, .5, .75)
	cacheRows       = instrument.Counter("tutti.cache.rows", "{row}", "The rows that a cache was asked for, by outcome.")
)

// Metrics names a step, or a whole ensemble, in metrics and spans, and keeps its totals. It outlives a reload.
// The methods that record accept a nil Label.
type Metrics struct {
	// Step is empty for an ensemble.
	Ensemble, Step string

	attributes   []attribute.KeyValue
	record       []metric.RecordOption
	add          []metric.AddOption
	hits, misses []metric.AddOption

	mu      sync.Mutex // and not atomics, since readers divide one total by another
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

func newLabel(ensemble, step string) *Metrics {
	l := &Metrics{Ensemble: ensemble, Step: step, attributes: []attribute.KeyValue{instrument.Ensemble.String(ensemble)}}
	if step != "" {
		l.attributes = append(l.attributes, instrument.Step.String(step))
	}
	l.record, l.add = []metric.RecordOption{l.with()}, []metric.AddOption{l.with()}
	l.hits = []metric.AddOption{l.with(instrument.Outcome.String("hit"))}
	l.misses = []metric.AddOption{l.with(instrument.Outcome.String("miss"))}
	return l
}

func (l *Metrics) with(more ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributeSet(attribute.NewSet(append(more, l.attributes...)...))
}

// Attributes returns the names, for a kind's own metrics.
func (l *Metrics) Attributes() metric.MeasurementOption {
	if l == nil {
		return metric.WithAttributes()
	}
	return l.with()
}

// Totals returns those so far.
func (l *Metrics) Totals() Totals {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.totals
}

func (l *Metrics) called(ctx context.Context, rows int, took time.Duration, err error) {
	record := l.record
	if err != nil {
		record = []metric.RecordOption{l.with(instrument.Error.String(CodeOf(err).String()))}
	}
	stepDuration.Record(ctx, took.Seconds(), record...)
	stepRows.Add(ctx, int64(rows), l.add...)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.totals.Calls++
	l.totals.Rows += uint64(rows)
	l.totals.Took += took
	if err != nil {
		l.totals.Failures++
	}
}

// RecordQueueWait records how long a call waited for its first execution, also on the step's span in ctx.
func (l *Metrics) RecordQueueWait(ctx context.Context, wait time.Duration) {
	if l == nil {
		return
	}
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		span.SetAttributes(instrument.Millis("tutti.queue_ms", wait))
	}
	queueDuration.Record(ctx, wait.Seconds(), l.record...)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.totals.Waits++
	l.totals.Queue += wait
}

// RecordExecution records one call of a model, however many callers it served.
func (l *Metrics) RecordExecution(ctx context.Context, e Execution) {
	if l == nil {
		return
	}
	computeDuration.Record(ctx, e.Took.Seconds(), l.record...)
	batchSize.Record(ctx, float64(e.Rows), l.record...)
	batchPadding.Record(ctx, e.Padding, l.record...)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.totals.Executions++
	l.totals.Executed += uint64(e.Rows)
	l.totals.Compute += e.Took
}

// RecordCacheLookup records how many rows of a call a cache had and lacked, also on the span in ctx.
func (l *Metrics) RecordCacheLookup(ctx context.Context, hits, misses int) {
	if l == nil {
		return
	}
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		span.SetAttributes(attribute.Int("tutti.cache.hits", hits), attribute.Int("tutti.cache.misses", misses))
	}
	if hits > 0 {
		cacheRows.Add(ctx, int64(hits), l.hits...)
	}
	if misses > 0 {
		cacheRows.Add(ctx, int64(misses), l.misses...)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.totals.Hits += uint64(hits)
	l.totals.Misses += uint64(misses)
}

// labelOf returns the label of a name, which is that of the set before if it had one.
func (c *compiler) labelOf(ensemble, step string) *Metrics {
	key := [2]string{ensemble, step}
	if c.Previous != nil && c.Previous.labels[key] != nil {
		c.set.labels[key] = c.Previous.labels[key]
	} else {
		c.set.labels[key] = newLabel(ensemble, step)
	}
	return c.set.labels[key]
}
