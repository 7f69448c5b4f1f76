package generate_test

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/tutti-gateway/tutti/dag/dagtest"
)

// The global instruments follow only the first provider that is set.
var reader = sync.OnceValue(func() *metric.ManualReader {
	delta := func(metric.InstrumentKind) metricdata.Temporality { return metricdata.DeltaTemporality }
	r := metric.NewManualReader(metric.WithTemporalitySelector(delta))
	otel.SetMeterProvider(metric.NewMeterProvider(metric.WithReader(r)))
	return r
})

// measured returns the sum of each counter and the count of each histogram of the step m, since the last call.
func measured(t *testing.T) map[string]int {
	t.Helper()
	var data metricdata.ResourceMetrics
	if err := reader().Collect(t.Context(), &data); err != nil {
		t.Fatal(err)
	}
	totals := map[string]int{}
	add := func(name string, attributes attribute.Set, n int) {
		if step, _ := attributes.Value("tutti.step"); step.AsString() == "m" {
			totals[name] += n
		}
	}
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			switch d := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, point := range d.DataPoints {
					add(m.Name, point.Attributes, int(point.Value))
				}
			case metricdata.Histogram[float64]:
				for _, point := range d.DataPoints {
					add(m.Name, point.Attributes, int(point.Count))
				}
			}
		}
	}
	return totals
}

func TestMetricsAndSpans(t *testing.T) {
	plan := dagtest.Open(t, config(tiny("t5"), "max_new_tokens: 20"), kind)
	r := references(t, "t5/answers.jsonl")[1]
	spans := tracetest.NewSpanRecorder()
	ctx, root := trace.NewTracerProvider(trace.WithSpanProcessor(spans)).Tracer("test").Start(t.Context(), "request")
	defer root.End()
	measured(t)
	if _, err := plan.Run(ctx, request(nil, r.Prompt, r.Prompt)); err != nil {
		t.Fatal(err)
	}
	got := measured(t)
	for name, want := range map[string]int{
		"tutti.generate.tokens":               40,
		"tutti.generate.first_token.duration": 2,
		"tutti.generate.token_rate":           2,
		"tutti.step.queue.duration":           1,
	} {
		if got[name] != want {
			t.Errorf("%s is %d, want %d", name, got[name], want)
		}
	}
	attributes := map[attribute.Key]attribute.Value{}
	for _, span := range spans.Ended() {
		for _, a := range span.Attributes() {
			attributes[a.Key] = a.Value
		}
	}
	if attributes["tutti.generate.tokens"].AsInt64() != 40 || attributes["tutti.generate.first_token_ms"].AsFloat64() <= 0 ||
		attributes["tutti.generate.token_rate"].AsFloat64() <= 0 {
		t.Errorf("the spans have %v", attributes)
	}
}

func TestOnlyRepeatableAnswersAreCached(t *testing.T) {
	for _, c := range []struct {
		keys       string
		parameters parameters
		cached     bool
	}{
		{"", nil, true},
		{"", parameters{"temperature": 2.0, "seed": 1.0}, true},
		{"", parameters{"temperature": 2.0}, false},
		{"", parameters{"top_p": 0.9}, false},
		{"temperature: 2", nil, false},
		{"temperature: 2", parameters{"temperature": 0.0}, true},
		{"temperature: 2, seed: 0", nil, true},
	} {
		text := config(tiny("flan"), "max_new_tokens: 9, "+c.keys)
		for _, text := range []string{strings.Replace(text, "kind:", "cache: true, kind:", 1), text + "\n    cache: true"} {
			plan := dagtest.Open(t, text, kind)
			first, _ := answers(t, plan, request(c.parameters, []int64{3, 4}))
			measured(t)
			second, _ := answers(t, plan, request(c.parameters, []int64{3, 4}))
			if cached := measured(t)["tutti.generate.tokens"] == 0; cached != c.cached || cached && !slices.Equal(first[0], second[0]) {
				t.Errorf("with %v, cached is %v, and the answers are %v and %v, in:%s", c.parameters, cached, first, second, text)
			}
		}
	}
}
