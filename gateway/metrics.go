package gateway

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/internal/instrument"
)

var (
	requestDuration = instrument.Seconds("tutti.request.duration", "The time that a request took in its ensemble.")
	requestRows     = instrument.Counter("tutti.request.rows", "{row}", "The rows of the requests that succeeded.")
	refusals        = instrument.Counter("tutti.request.refusals", "{request}",
		"The requests that were refused before their ensemble ran.")
	reloads = instrument.Counter("tutti.reloads", "{reload}", "The reloads of the config, by outcome.")
)

// observeMemory has the gauges of a budget read. OpenTelemetry fails here only for an invalid name.
func observeMemory(budget *memory.Budget) metric.Registration {
	meter := instrument.Meter()
	newGauge := func(name, unit, description string) metric.Int64ObservableGauge {
		gauge, _ := meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description))
		return gauge
	}
	limit := newGauge("tutti.memory.limit", "By", "The memory that the process keeps within.")
	room := newGauge("tutti.memory.room", "By", "The memory that requests may hold together.")
	used := newGauge("tutti.memory.used", "By", "The memory that is charged to requests.")
	waiting := newGauge("tutti.memory.waiting", "{charge}", "The charges that wait for memory.")
	registration, _ := meter.RegisterCallback(func(_ context.Context, observer metric.Observer) error {
		usage := budget.Usage()
		observer.ObserveInt64(limit, budget.Limit())
		observer.ObserveInt64(room, int64(usage.Room))
		observer.ObserveInt64(used, int64(usage.Used))
		observer.ObserveInt64(waiting, int64(usage.Waiting))
		return nil
	}, limit, room, used, waiting)
	return registration
}

func doorOf(caller Caller) string {
	if caller == nil {
		return "local"
	}
	return caller.Door()
}

// countRefusal counts a request that was refused before its ensemble ran.
func countRefusal(caller Caller, err error) {
	door := instrument.Door.String(doorOf(caller))
	code := instrument.Error.String(dag.CodeOf(err).String())
	refusals.Add(context.Background(), 1, metric.WithAttributes(door, code))
}

func countReload(ctx context.Context, err error) {
	outcome := "done"
	if err != nil {
		outcome = "refused"
	}
	reloads.Add(ctx, 1, metric.WithAttributes(instrument.Outcome.String(outcome)))
}

// series holds the attributes of one ensemble, door and outcome, so that a request builds none.
type series struct {
	record []metric.RecordOption
	add    []metric.AddOption
}

type seriesKey struct {
	door      string
	errorCode string // empty for a success
}

func newSeries(ensemble string, key seriesKey) series {
	attributes := []attribute.KeyValue{instrument.Ensemble.String(ensemble), instrument.Door.String(key.door)}
	if key.errorCode != "" {
		attributes = append(attributes, instrument.Error.String(key.errorCode))
	}
	option := metric.WithAttributeSet(attribute.NewSet(attributes...))
	return series{record: []metric.RecordOption{option}, add: []metric.AddOption{option}}
}
