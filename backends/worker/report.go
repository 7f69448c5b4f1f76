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

// levels are by Triton's number.
var levels = map[int]slog.Level{1: slog.LevelWarn, 2: slog.LevelError, 3: slog.LevelDebug}

// attend deals with a message that belongs to no request.
func (c *child) attend(instance string, m wire.Message) {
	switch m.Kind {
	case wire.Log:
		slog.Log(context.Background(), levels[m.Meta.Code], m.Meta.Message, "instance", instance)
	case wire.Metric:
		if value, err := c.metrics.apply(m.Meta); m.ID != 0 {
			c.tell(valueAnswer(m.ID, value, err))
		}
	case wire.Call:
		c.tell(valueAnswer(m.ID, 0, errNoRequest))
	case wire.File:
		c.dependencies.note(m.Meta.Action, m.Meta.File)
	}
}

// metrics are those that a model defines. Its instances share them, and they outlast a restart.
type metrics struct {
	mu     sync.Mutex
	series map[string]*series // by definition
}

type series struct {
	value  float64
	record func(change, total float64)
}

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
	var d struct {
		Name, Description, Kind string
		Labels                  map[string]string
		Buckets                 []float64
	}
	if err := json.Unmarshal(definition, &d); err != nil {
		return nil, err
	}
	var labels []attribute.KeyValue
	for key, value := range d.Labels {
		labels = append(labels, attribute.String(key, value))
	}
	ctx := context.Background()
	meter := otel.Meter("github.com/tutti-gateway/tutti/backends/worker")
	about := metric.WithDescription(d.Description)
	with := metric.WithAttributes(labels...)
	switch d.Kind {
	case "counter":
		counter, err := meter.Float64Counter(d.Name, about)
		return &series{record: func(change, _ float64) { counter.Add(ctx, change, with) }}, err
	case "gauge":
		gauge, err := meter.Float64Gauge(d.Name, about)
		return &series{record: func(_, total float64) { gauge.Record(ctx, total, with) }}, err
	default:
		histogram, err := meter.Float64Histogram(d.Name, about, metric.WithExplicitBucketBoundaries(d.Buckets...))
		return &series{record: func(value, _ float64) { histogram.Record(ctx, value, with) }}, err
	}
}
