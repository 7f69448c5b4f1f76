package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/tensor"
)

func TestPathsAndTracebacksAreForDebugAlone(t *testing.T) {
	debug := gateway.Grant{Rights: []gateway.Right{gateway.Debug}}
	admin := gateway.Grant{Rights: []gateway.Right{gateway.Admin}}
	for _, c := range []struct{ text, want string }{
		{"ValueError: too long (model.py, line 12)", "ValueError: too long"},
		{"No such file or directory: '/srv/my models/a.bin'", "No such file or directory: (a path)"},
		{"open /srv/models/a.bin: denied", "open (a path): denied"},
		{`no ./vocab.txt, ~/.cache, file:///srv/a or C:\models\a.bin`, "no (a path), (a path), (a path) or (a path)"},
		{"failed:/onnxruntime_src/core/reshape.h:39 bad shape", "failed:(a path) bad shape"},
		{"at core/kernels/gather_op.cc:158 : bad index", "at (a path) : bad index"},
		{"it broke: Traceback (most recent call last):\n  File \"m.py\", line 2\n    connect(secret)", "it broke: (a traceback)"},
		{"m: Traceback (most recent call last):\n  File \"m.py\", line 2\n    f(secret)\nValueError: too long\n",
			"m: ValueError: too long"},
		{"m:   File \"m.py\", line 2\n    f(secret)\nKeyError: 1\n\n  File \"m.py\", line 4\nOSError: no /a/b\nsecret",
			"m: OSError: no (a path)"},
		{`m: ["  File \"/srv/m.py\", line 2, in f\n    connect(secret)\n"]`, `m: [" (a traceback)`},
		{`m: [('/srv/m.py', 2, 'f', 'connect(secret)')]`, "m: (a traceback)"},
		{"bad index\nException raised from at at Index.cpp:7 (most recent call first):\nframe #0: c10::Error", "bad index (a traceback)"},
		{"KeyError: 3\n  File \"m.py\", line 2, in f\n    connect(secret)", "KeyError: 3 (a traceback)"},
		{"KeyError: 3\n\nAt:\n  /models/m/1/model.py(9): execute\n", "KeyError: 3 (a traceback)"},
		{"IllegalStateException: no\n\tat org.nd4j.Graph.run(Graph.java:7)", "IllegalStateException: no (a traceback)"},
		{`POST to /v2/models/m/generate_stream or "/predict/m", not /srv/v2/m`,
			`POST to /v2/models/m/generate_stream or "/predict/m", not (a path)`},
		{`hf://owner/name/model.onnx cannot take "a</s></s>b", <b>x</b> <i>y</i>, and/or grpc://host:8001/m`, ""},
		{"send text/plain to /predict, as https://example.com/a/b says: 1/2/3\nor JSON", ""},
	} {
		if c.want == "" {
			c.want = c.text
		}
		err := dag.Errorf(dag.Invalid, "%s", c.text)
		if got := admin.Explain(err); got.Error() != c.want || dag.CodeOf(got) != dag.Invalid {
			t.Errorf("got %q with the code %s, want %q", got, dag.CodeOf(got), c.want)
		}
		if got := debug.Explain(err); got.Error() != c.text {
			t.Errorf("debug got %q, want %q", got, c.text)
		}
	}
}

// witness fails on the input 0, and otherwise says what it was told of the caller.
type witness struct{}

func (witness) Check(context.Context, *dag.Site) (dag.Signature, error) {
	return dag.Signature{
		Inputs:  []dag.Port{{Name: "x", Type: tensor.TypeOf(tensor.Int64)}},
		Outputs: []dag.Port{{Name: "seen", Type: tensor.TypeOf(tensor.String)}},
		Traits:  dag.Traits{Parameters: []string{"priority"}},
		Open:    func(context.Context) (dag.Step, error) { return witness{}, nil },
	}, nil
}

func (witness) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	return dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) error {
		if tensor.Values[int64](in.Values[0])[0] == 0 {
			return errors.New("cannot read /srv/models/a.bin")
		}
		out.Values[0] = tensor.Scalar(fmt.Sprintf("%q %d %v", dag.Owner(ctx), req.Caller.PriorityLevel, req.Parameters["priority"]))
		return nil
	}).Run(ctx, req)
}

// admit returns a lease on an ensemble of witnesses, for a caller who has a grant.
func admit(t *testing.T, grant gateway.Grant, ensemble string) gateway.Lease {
	t.Helper()
	config, err := configs.Load(t.Context(), "", configs.Options{
		Kinds: []dag.Kind{{Name: "witness", New: func() dag.Config { return &witness{} }}},
		Text: `{version: 1, ensembles: {
			strict: {inputs: {x: int64}, steps: [{name: w, kind: witness}], outputs: {seen: w.seen}},
			tolerant: {inputs: {x: int64}, steps: [{name: w, kind: witness, on_error: skip}], outputs: {seen: w.seen}}}}`,
	})
	if err != nil {
		t.Fatal(err)
	}
	service := gateway.New(gateway.DefaultLimits())
	t.Cleanup(service.Close)
	if err := service.Start(t.Context(), config); err != nil {
		t.Fatal(err)
	}
	grant.Ensembles = []string{gateway.AllEnsembles}
	service.Guard(func(string) (gateway.Grant, error) { return grant, nil })
	request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", nil)
	lease, err := service.Admit(gateway.OverHTTP("test", httptest.NewRecorder(), request), ensemble)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(lease.Release)
	return lease
}

func rowOf(x int64) []dag.Row { return []dag.Row{{Values: []tensor.Tensor{tensor.Scalar(x)}}} }

func TestErrorsOfRowsAndNotesAreExplainedToo(t *testing.T) {
	for right, want := range map[gateway.Right]string{
		gateway.Admin: "cannot read (a path)",
		gateway.Debug: "cannot read /srv/models/a.bin",
	} {
		grant := gateway.Grant{Rights: []gateway.Right{right}}
		strict := admit(t, grant, "strict")
		if _, err := strict.Run(t.Context(), &dag.Request{Rows: rowOf(0)}); fmt.Sprint(err) != `step "w": `+want || dag.StepOf(err) != "w" {
			t.Errorf("%s got the error %q", right, err)
		}
		rows, err := strict.Run(t.Context(), &dag.Request{Rows: rowOf(0), Partial: true})
		if err != nil || fmt.Sprint(rows[0].Err) != `step "w": `+want {
			t.Errorf("%s got the rows %v, %v", right, rows, err)
		}
		rows, err = admit(t, grant, "tolerant").Run(t.Context(), &dag.Request{Rows: rowOf(0)})
		if err != nil || rows[0].Notes[0].Message != want {
			t.Errorf("%s got the notes of %v, %v", right, rows, err)
		}
		err = strict.Forward(t.Context(), "m", nil, func(context.Context) error { return errors.New("cannot read /srv/models/a.bin") })
		if fmt.Sprint(err) != want {
			t.Errorf("%s got %q from another server", right, err)
		}
	}
}

func TestStepsAndServersAreToldTheOwnerAndTheLevel(t *testing.T) {
	for _, c := range []struct {
		grant gateway.Grant
		want  string
	}{
		{gateway.Grant{}, `"" 1 1`},
		{gateway.Grant{Name: "a"}, `"a" 1 1`},
		{gateway.Grant{Name: "a", Owner: "b", Priority: new(gateway.Normal)}, `"b" 2 2`},
		{gateway.Grant{Name: "a", Shares: true, Priority: new(gateway.Low)}, `"" 3 3`},
	} {
		lease := admit(t, c.grant, "strict")
		rows, err := lease.Run(t.Context(),
			&dag.Request{Rows: rowOf(1), Caller: dag.Caller{PriorityLevel: 1}, Parameters: map[string]any{"priority": 1.0}})
		if err != nil {
			t.Fatal(err)
		}
		if got := tensor.Values[string](rows[0].Values[0])[0]; got != c.want {
			t.Errorf("the step saw %s, want %s", got, c.want)
		}
		parameters := map[string]any{"priority": int64(1)}
		err = lease.Forward(t.Context(), "m", parameters, func(ctx context.Context) error {
			if got := fmt.Sprintf("%q %d %[2]d", dag.Owner(ctx), parameters["priority"]); got != c.want {
				return fmt.Errorf("the server saw %s, want %s", got, c.want)
			}
			return nil
		})
		if err != nil {
			t.Error(err)
		}
	}
}
