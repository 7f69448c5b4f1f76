package gateway

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/instrument"
)

var (
	requestDuration = instrument.Seconds("tutti.request.duration", "The time that a request took in its ensemble.")
	requestRows     = instrument.Counter("tutti.request.rows", "{row}", "The rows of the requests that succeeded.")
	refusals        = instrument.Counter("tutti.request.refusals", "{request}",
		"The requests that were refused before their ensemble ran.")
	reloads = instrument.Counter("tutti.reloads", "{reload}", "The reloads of the config, by outcome.")
)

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
