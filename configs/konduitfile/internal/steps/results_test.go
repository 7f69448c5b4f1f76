package steps_test

import (
	"bytes"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"go.opentelemetry.io/otel"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/tensor"
)

func TestClassifierOutput(t *testing.T) {
	for _, c := range []struct{ fields, scores, added string }{
		{``, `[1,7,7]`, `'prob':7.0,'index':1,'label':'1'`},
		{`labels: [a, b, c], inputName: "inputName (optional)"`, `[[-3,-2,-0.5]]`, `'prob':-0.5,'index':2,'label':'c'`},
		{`labels: [a, b]`, `[[1,0],[0,2],[3,0]]`, `'prob':[1.0,2.0,3.0],'index':[0,1,0],'label':['a','b','a']`},
		{`labels: [a, b, c], topN: 2`, `[1,3,2]`, `'prob':[3.0,2.0],'index':[1,2],'label':['b','c']`},
		{`labels: ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"]`, `[1,2]`, `'prob':2.0,'index':1,'label':'1'`},
		{`topN: 5`, `[[1,3],[4,2]]`, `'prob':[[3.0,1.0],[4.0,2.0]],'index':[[1,0],[0,1]],'label':[['1','0'],['0','1']]`},
		{`returnProb: false, returnLabel: false, indexName: i`, `[1,2]`, `'i':1`},
		{`returnIndex: false, probName: p, labelName: l`, `[1,2]`, `'p':2.0,'l':'1'`},
	} {
		open(t, `{t: CLASSIFIER_OUTPUT, `+c.fields+`}`).expect(t, `{'y':`+c.scores+`}`, `{'y':`+c.scores+`,`+c.added+`}`)
	}
	p := open(t, `{t: CLASSIFIER_OUTPUT, allProbabilities: true}`)
	row := tensor.Vector([]float64{1, 2})
	same(t, "one row", p.ask(t, data(t, `{'y':[[1,2]]}`)).Value("allProbabilities"), row, 0)
	same(t, "two rows", p.ask(t, data(t, `{'y':[[1,2],[1,2]]}`)).Value("allProbabilities"), record.ListOf(row, row), 0)
}

func TestLabelsThatDoNotFitTheClassesAreRefused(t *testing.T) {
	p := open(t, `{t: CLASSIFIER_OUTPUT, labels: [a, b]}`)
	for scores, message := range map[string]string{`[2,1,0]`: "3 classes, and there are 2 labels", `[[2],[1]]`: "has 1 classes"} {
		_, err := p.try(t.Context(), data(t, `{'y':`+scores+`}`))
		dagtest.ExpectError(t, err, message)
	}
}

var meters = sync.OnceValue(func() *sdk.ManualReader {
	reader := sdk.NewManualReader(sdk.WithTemporalitySelector(sdk.DeltaTemporalitySelector))
	otel.SetMeterProvider(sdk.NewMeterProvider(sdk.WithReader(reader)))
	return reader
})

func TestLabelsAreCounted(t *testing.T) {
	var all metricdata.ResourceMetrics
	must(t, meters().Collect(t.Context(), &all))
	open(t, `{t: CLASSIFIER_OUTPUT, labels: [cat, dog], topN: 2}`).ask(t, data(t, `{'y':[[1,0],[0,2],[3,0]]}`))
	open(t, `{t: CLASSIFIER_OUTPUT}`).ask(t, record.Of("y", tensor.Vector(append(make([]float32, 5000), 1))))
	must(t, meters().Collect(t.Context(), &all))
	counts := map[string]int64{}
	for _, m := range all.ScopeMetrics[0].Metrics {
		if m.Name == "tutti.classifier.rows" {
			for _, point := range m.Data.(metricdata.Sum[int64]).DataPoints {
				step, _ := point.Attributes.Value("tutti.step")
				label, _ := point.Attributes.Value("tutti.label")
				counts[step.AsString()+" "+label.AsString()] = point.Value
			}
		}
	}
	if !maps.Equal(counts, map[string]int64{"s0 cat": 2, "s0 dog": 1, "s0 other": 1}) {
		t.Errorf("the counts are %v", counts)
	}
}

func logged(t *testing.T, fields string, in record.Record) string {
	t.Helper()
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	if out := open(t, `{t: LOGGING, `+fields+`}`).ask(t, in); !out.Tensor().Equal(in.Tensor()) {
		t.Errorf("the result is %s", out)
	}
	_, line, _ := strings.Cut(log.String(), " ")
	return line
}

func TestLogging(t *testing.T) {
	in := data(t, `{'a':'x\nlevel=ERROR \u001b','ab':[1.5,2.5],'b\n':{'k':true}}`).With("i", black(4, 3)).
		With("t", tensor.Vector([]int32{1, 2}))
	for fields, want := range map[string]string{
		`keyFilterRegex: "a|ab"`:            `level=INFO msg=record step=s0 keys="[a ab]"` + "\n",
		`keyFilterRegex: a, logLevel: WARN`: `level=WARN msg=record step=s0 keys=[a]` + "\n",
		`logLevel: TRACE`:                   ``,
		`log: KEYS_AND_VALUES`: `level=INFO msg=record step=s0 values.a="x\nlevel=ERROR \x1b" values.ab="[1.5, 2.5]" ` +
			`"values.b\n"="{k: true}" ` +
			`values.i="image 4x3" values.t="int32[2] [1,2]"` + "\n",
	} {
		if got := logged(t, fields, in); got != want {
			t.Errorf("with %s, the log has\n%swant\n%s", fields, got, want)
		}
	}
}

func TestLoggingIsBounded(t *testing.T) {
	long := strings.Repeat("é", 1<<12)
	values := []any{long, record.ListOf(slices.Repeat([]string{long}, 100)...), tensor.Zeros(tensor.FP32, 1<<12), record.Of(long, long)}
	var fields []record.Field
	for i := range 100 {
		fields = append(fields, record.Field{Key: strconv.Itoa(i) + long, Value: values[i%len(values)]})
	}
	if got := logged(t, `log: KEYS_AND_VALUES`, record.New(fields...)); len(got) > 40<<10 || !strings.HasSuffix(got, "more_keys=36\n") {
		t.Errorf("the log has %d bytes, and ends in %s", len(got), got[len(got)-30:])
	}
}
