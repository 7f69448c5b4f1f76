package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/tutti-gateway/tutti/backends/worker/internal/wire"
)

// maxSeries bounds the metrics of one model.
const maxSeries = 10000

// metricsScope is the instrumentation scope of the models' own metrics. OTLP exports it, and users may filter on it,
// so it does not follow this package's path.
const metricsScope = "github.com/tutti-gateway/tutti/internal/worker"

// logLevels has the level for each of Triton's numbers. Any other number is Info.
var logLevels = map[int]slog.Level{1: slog.LevelWarn, 2: slog.LevelError, 3: slog.LevelDebug}

// handleReport handles a message that belongs to no request: a line for the log, a metric, or a file that was used.
func (p *modelProcess) handleReport(instance string, m wire.Message) {
	switch m.Kind {
	case wire.Log:
		slog.Log(context.Background(), logLevels[m.Meta.Code], m.Meta.Message, "instance", instance)
	case wire.Metric:
		value, err := p.metrics.apply(m.Meta)
		if m.ID == 0 {
			return // the model waits for no answer
		}
		if err != nil {
			p.writeSide(errorAnswer(m.ID, err))
			return
		}
		p.writeSide(valueAnswer(m.ID, value))
	case wire.File:
		p.dependencies.record(m.Meta.Action, m.Meta.File)
	}
}

// metrics are the custom metrics that a model defines. Its instances share them, and they outlast a restart.
type metrics struct {
	mu     sync.Mutex
	series map[string]*series // by definition
}

// series is one metric with one set of labels.
type series struct {
	value  float64
	record func(change, total float64)
}

// apply does a model's action on a metric, which it creates if need be, and returns the metric's value.
func (ms *metrics) apply(m *wire.Meta) (value float64, err error) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	s := ms.series[string(m.Metric)]
	if s == nil {
		if len(ms.series) == maxSeries {
			return 0, fmt.Errorf("the model has reached the limit of %d metrics", maxSeries)
		}
		s, err = newSeries(m.Metric)
		if err != nil {
			return 0, err
		}
		if ms.series == nil {
			ms.series = map[string]*series{}
		}
		ms.series[string(m.Metric)] = s
	}

	switch m.Action {
	case "increment":
		s.value = max(-math.MaxFloat64, min(s.value+m.Value, math.MaxFloat64))
	case "set":
		s.value = m.Value
	case "create", "read":
		return s.value, nil
	}
	s.record(m.Value, s.value)
	return s.value, nil
}

func newSeries(definition []byte) (*series, error) {
	var parsed struct {
		Name, Description, Kind string
		Labels                  map[string]string
		Buckets                 []float64
	}
	if err := json.Unmarshal(definition, &parsed); err != nil {
		return nil, err
	}
	var labels []attribute.KeyValue
	for key, value := range parsed.Labels {
		labels = append(labels, attribute.String(key, value))
	}

	ctx := context.Background()
	meter := otel.Meter(metricsScope)
	description := metric.WithDescription(parsed.Description)
	attributes := metric.WithAttributes(labels...)
	switch parsed.Kind {
	case "counter":
		counter, err := meter.Float64Counter(parsed.Name, description)
		return &series{record: func(change, _ float64) { counter.Add(ctx, change, attributes) }}, err
	case "gauge":
		gauge, err := meter.Float64Gauge(parsed.Name, description)
		return &series{record: func(_, total float64) { gauge.Record(ctx, total, attributes) }}, err
	default:
		histogram, err := meter.Float64Histogram(parsed.Name, description, metric.WithExplicitBucketBoundaries(parsed.Buckets...))
		return &series{record: func(value, _ float64) { histogram.Record(ctx, value, attributes) }}, err
	}
}
