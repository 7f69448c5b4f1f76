//go:build unix

package worker_test

import (
	"fmt"
	"strings"
	"testing"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/tutti-gateway/tutti/dag/dagtest"
)

func TestAModelsOwnMetrics(t *testing.T) {
	reader := metric.NewManualReader()
	otel.SetMeterProvider(metric.NewMeterProvider(metric.WithReader(reader)))
	plan := open(t, each+`
    def initialize(self, args):
        family = pb.MetricFamily
        self.starts = family(name="own_starts", description="", kind=family.COUNTER).Metric(labels={"a": "b"})
        self.starts.increment(1)
        self.level = family("own_level", "", family.GAUGE).Metric()
        self.sizes = family("own_sizes", "", family.HISTOGRAM).Metric(buckets=[1, 10])

    def answer(self, request, text):
        if text == "down":
            self.starts.increment(-1)
        self.level.set(5)
        self.level.increment(-2)
        self.sizes.observe(len(text))
        return f"{self.starts.value()} {self.level.value()}"
`, oneString+"instances: 2")
	_, err := say(t, plan, "down")
	dagtest.ExpectError(t, err, "cannot go down")
	expect(t, plan, "four", "2.0 3.0")

	var collected metricdata.ResourceMetrics
	if err := reader.Collect(t.Context(), &collected); err != nil {
		t.Fatal(err)
	}
	got := map[string]any{}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			if !strings.HasPrefix(m.Name, "own_") {
				continue
			}
			if scope.Scope.Name != "github.com/tutti-gateway/tutti/internal/worker" {
				t.Errorf("%s has the scope %s", m.Name, scope.Scope.Name)
			}
			switch data := m.Data.(type) {
			case metricdata.Sum[float64]:
				got[m.Name] = fmt.Sprint(data.DataPoints[0].Value, " labels:", data.DataPoints[0].Attributes.Len())
			case metricdata.Gauge[float64]:
				got[m.Name] = data.DataPoints[0].Value
			case metricdata.Histogram[float64]:
				got[m.Name] = data.DataPoints[0].BucketCounts
			}
		}
	}
	if want := "map[own_level:3 own_sizes:[0 1 0] own_starts:2 labels:1]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
