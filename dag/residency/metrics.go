package residency

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/tutti-gateway/tutti/internal/instrument"
)

var (
	loads        = instrument.Counter("tutti.model.loads", "{load}", "The loads of models on demand, by outcome.")
	evictions    = instrument.Counter("tutti.model.evictions", "{eviction}", "The models that were unloaded for want of memory.")
	loadDuration = instrument.Seconds("tutti.model.load.duration", "The time that a model took to load on demand.")
	waitDuration = instrument.Seconds("tutti.model.wait.duration", "How long a call waited for its model to be loaded.")
	loadedModels = instrument.Level("tutti.model.loaded", "{model}", "The models that are loaded on demand now.")
	modelMemory  = instrument.Level("tutti.model.memory", "By", "The memory that the loaded models are counted as.")
)

// series holds the attributes of one model.
type series struct{ plain, done, failed metric.MeasurementOption }

// newSeries also starts the model's series at 0, so that a rate sees its first load and its first eviction.
func newSeries(spec Spec) series {
	ensemble := instrument.Ensemble.String(spec.Ensemble)
	step := instrument.Step.String(spec.Step)
	s := series{
		plain:  metric.WithAttributes(ensemble, step),
		done:   metric.WithAttributes(ensemble, step, instrument.Outcome.String("done")),
		failed: metric.WithAttributes(ensemble, step, instrument.Outcome.String("failed")),
	}
	loads.Add(context.Background(), 0, s.done)
	loads.Add(context.Background(), 0, s.failed)
	evictions.Add(context.Background(), 0, s.plain)
	loadedModels.Add(context.Background(), 0, s.plain)
	return s
}

func (s series) recordLoad(bytes int64, took time.Duration) {
	ctx := context.Background()
	loads.Add(ctx, 1, s.done)
	loadDuration.Record(ctx, took.Seconds(), s.plain)
	loadedModels.Add(ctx, 1, s.plain)
	modelMemory.Add(ctx, bytes, s.plain)
}

func (s series) recordFailure() { loads.Add(context.Background(), 1, s.failed) }

func (s series) recordUnload(bytes int64, evicted bool) {
	ctx := context.Background()
	loadedModels.Add(ctx, -1, s.plain)
	modelMemory.Add(ctx, -bytes, s.plain)
	if evicted {
		evictions.Add(ctx, 1, s.plain)
	}
}

// recordWait records a wait that ends now, also on the step's span in ctx.
func (s series) recordWait(ctx context.Context, start time.Time) {
	wait := time.Since(start)
	waitDuration.Record(ctx, wait.Seconds(), s.plain)
	trace.SpanFromContext(ctx).SetAttributes(instrument.Millis("tutti.load_ms", wait))
}
