package steps_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/configs/konduitfile/internal/steps"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/fetch/files"
	"github.com/tutti-gateway/tutti/internal/fetch/hub"
	"github.com/tutti-gateway/tutti/internal/userfile/document"
	"github.com/tutti-gateway/tutti/tensor"
)

var table = append(steps.Table([]dag.Kind{onnx.Kind(onnx.NewRuntime(2, nil))}), steps.Triggers("inner")...)

// pipeline is an open sequence of steps, named s0, s1 and so on.
type pipeline struct {
	*dag.Plan
	set *dag.Set
}

// check compiles a sequence as tutti check does.
func check(t *testing.T, written ...string) dag.Faults {
	t.Helper()
	g, err := sequence("main", written)
	must(t, err)
	set, faults := dag.Compile(t.Context(), []dag.Graph{g}, dag.Options{Files: &files.Finder{}, CheckOnly: true})
	must(t, faults.Err())
	must(t, set.Close())
	return faults
}

// sequence makes a graph of steps that are written as in a config file.
func sequence(name string, written []string) (g dag.Graph, err error) {
	g = dag.Graph{Name: name, Inputs: []dag.Input{{Name: steps.Port, Type: record.TensorType}}}
	reader := document.Reader{Report: func(_ int, message string) { err = errors.Join(err, errors.New(message)) }}
	for i, text := range written {
		fields := reader.Parse([]byte(text), false)
		if fields == nil {
			return g, err
		}
		step := table[slices.IndexFunc(table, func(s steps.Step) bool { return s.Type == fields.Items[0].Text })]
		node := dag.Node{Name: fmt.Sprint("s", i), Kind: step.Name, Config: step.New()}
		fields.Items = fields.Items[1:]
		reader.Decode(fields, "", node.Config)
		g.Nodes = append(g.Nodes, node)
		g.Outputs = []dag.Wire{{Name: steps.Port, From: []string{node.Name + "." + steps.Port}}}
	}
	return g, err
}

// load opens a pipeline in place of this one, which may be the zero one. A trigger comes before the steps that it runs.
func (p pipeline) load(t testing.TB, written ...string) (_ pipeline, err error) {
	graphs := make([]dag.Graph, 1)
	if strings.Contains(written[0], "_TRIGGER") {
		graphs = append(graphs, dag.Graph{})
		graphs[1], err = sequence("inner", written[1:])
		written = written[:1]
	}
	var outerErr error
	graphs[0], outerErr = sequence("main", written)
	if cmp.Or(err, outerErr) != nil {
		return p, cmp.Or(err, outerErr)
	}
	set, faults := dag.Compile(t.Context(), graphs, dag.Options{Files: &files.Finder{Hub: hub.New(nil)}, Previous: p.set})
	if set == nil {
		return p, faults
	}
	t.Cleanup(func() { must(t, set.Close()) })
	return pipeline{set.Plans()[0], set}, set.Open(t.Context(), set.Plans()[0])
}

func open(t testing.TB, written ...string) pipeline {
	t.Helper()
	p, err := pipeline{}.load(t, written...)
	must(t, err)
	return p
}

func refused(t *testing.T, step string, parts ...string) {
	t.Helper()
	_, err := pipeline{}.load(t, step)
	dagtest.ExpectError(t, err, parts...)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// data reads a record, which may have ' for ".
func data(t testing.TB, text string) record.Record {
	t.Helper()
	r, err := record.FromJSON([]byte(strings.ReplaceAll(text, "'", `"`)))
	must(t, err)
	return r
}

// each runs some records in one call.
func (p pipeline) each(ctx context.Context, in ...record.Record) ([]record.Record, []error) {
	req := &dag.Request{Partial: true}
	for _, r := range in {
		req.Rows = append(req.Rows, dag.Row{Values: []tensor.Tensor{r.Tensor()}})
	}
	rows, err := p.Run(ctx, req)
	out := make([]record.Record, len(in))
	errs := slices.Repeat([]error{err}, len(in))
	for i, row := range rows {
		errs[i] = row.Err
		if row.Err == nil {
			out[i], errs[i] = record.FromTensor(row.Values[0])
		}
	}
	return out, errs
}

func (p pipeline) try(ctx context.Context, in record.Record) (record.Record, error) {
	out, errs := p.each(ctx, in)
	return out[0], errs[0]
}

func (p pipeline) ask(t testing.TB, in record.Record) record.Record {
	t.Helper()
	out, err := p.try(t.Context(), in)
	must(t, err)
	return out
}

func (p pipeline) expect(t testing.TB, in, want string) {
	t.Helper()
	same(t, "the result", p.ask(t, data(t, in)), data(t, want), 0)
}

func (p pipeline) label(step int) *dag.Metrics {
	described, _ := p.Describe()
	return described[step].Metrics
}

// same compares two values of a record: keys in order, images by their pixels, and arrays within a tolerance.
func same(t testing.TB, where string, got, want any, tolerance float64) {
	t.Helper()
	if record.TypeOf(got) != record.TypeOf(want) {
		t.Fatalf("%s is %s, want %s", where, record.Describe(got), record.Describe(want))
	}
	switch want := want.(type) {
	case record.Record:
		got := got.(record.Record)
		if !slices.Equal(got.Keys(), want.Keys()) {
			t.Fatalf("%s is %s, want %s", where, got, want)
		}
		for _, field := range want.Fields() {
			same(t, where+"."+field.Key, got.Value(field.Key), field.Value, tolerance)
		}
		if got.Metadata().Len()+want.Metadata().Len() > 0 {
			same(t, where+".@Metadata", got.Metadata(), want.Metadata(), tolerance)
		}
	case record.List:
		got := got.(record.List)
		same(t, where+"'s length", int64(got.Len()), int64(want.Len()), 0)
		for i := range want.Len() {
			same(t, fmt.Sprintf("%s[%d]", where, i), got.At(i), want.At(i), tolerance)
		}
	case record.Image:
		a, errA := got.(record.Image).Decode(t.Context())
		b, errB := want.Decode(t.Context())
		must(t, errors.Join(errA, errB))
		same(t, where, a.Tensor(), b.Tensor(), tolerance)
	case record.Box:
		got := got.(record.Box)
		same(t, where, tensor.Vector(got.Coords[:]), tensor.Vector(want.Coords[:]), 1e-6)
		same(t, where+"'s label", got.Label, want.Label, 0)
		same(t, where+"'s probability", *cmp.Or(got.Probability, new(-1.0)), *cmp.Or(want.Probability, new(-1.0)), 0)
	case tensor.Tensor:
		sameArray(t, where, got.(tensor.Tensor), want, tolerance)
	default:
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("%s is %v, want %v", where, got, want)
		}
	}
}

func sameArray(t testing.TB, where string, got, want tensor.Tensor, tolerance float64) {
	t.Helper()
	if !got.SameShape(want) {
		t.Fatalf("%s is %s, want %s", where, got, want)
	}
	values := got.Float64s()
	for i, value := range want.Float64s() {
		if !(math.Abs(values[i]-value) <= tolerance) {
			t.Fatalf("%s, of %s, has %v at %d, want %v", where, got, values[i], i, value)
		}
	}
}
