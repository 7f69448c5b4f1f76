package triton_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/tensor"
)

func TestAnImpureCallMovesOnlyIfItDidNotRun(t *testing.T) {
	refuse := func(status int, message string) func(http.ResponseWriter) {
		return func(w http.ResponseWriter) {
			w.WriteHeader(status)
			_, _ = fmt.Fprintf(w, `{"error": %q}`, message)
		}
	}
	const spare = `  spare: {inputs: {text: string}, steps: [{name: t, kind: template, template: "spare"}], outputs: {echo: t.text}}`
	for name, c := range map[string]struct {
		fault func(http.ResponseWriter)
		moves bool
	}{
		"the model fails":          {refuse(500, "failed after the write"), false},
		"the model is unavailable": {refuse(503, "the database is away"), false},
		"a member's queue is full": {refuse(503, "in ensemble 'e', Exceeds maximum queue size"), false},
		"the connection is cut":    {func(http.ResponseWriter) { panic(http.ErrAbortHandler) }, false},
		"the queue is full":        {refuse(503, "Exceeds maximum queue size"), true},
		"the server is stopping": {refuse(503,
			"Server is stopping, scheduler for model has stopped accepting new inference requests"), true},
	} {
		t.Run(name, func(t *testing.T) {
			var calls atomic.Int64
			server := func() string {
				return started(faulty(t, first.Get(t), "/infer", func(w http.ResponseWriter, r *http.Request) bool {
					if calls.Add(1) > 1 {
						return false
					}
					_, _ = io.Copy(io.Discard, r.Body)
					c.fault(w)
					return true
				}))
			}
			plan := open(t, echo(on(server(), server()), "pure: false, fallback: {ensemble: spare}")+spare)
			if c.moves {
				dagtest.Expect(t, plan, `{"text": "a"}`, `{"echo": "a"}`)
				return
			}
			_, err := dagtest.Ask(t, plan, `{"text": "a"}`)
			if dag.CodeOf(err) != dag.Internal || calls.Load() != 1 {
				t.Errorf("%d calls were made, and the error is: %v", calls.Load(), err)
			}
		})
	}
}

func TestImpureRowsAreNotTriedInHalves(t *testing.T) {
	var calls atomic.Int64
	proxy := started(faulty(t, first.Get(t), "/infer", func(http.ResponseWriter, *http.Request) bool { calls.Add(1); return false }))
	plan := open(t, config(on(proxy), `x: "fp32[1]"`, "model: double, pure: false, on_error: skip, parameters: {fail: true}", "y: m.y"))
	if _, err := dagtest.Ask(t, plan, `{"x": [[1], [2], [3], [4]]}`); err != nil || calls.Load() != 4 {
		t.Errorf("4 rows took %d calls: %v", calls.Load(), err)
	}
}

func TestTheStepsWithinAnImpureOneRunOnce(t *testing.T) {
	var calls atomic.Int64
	server := func() string {
		return started(faulty(t, first.Get(t), "/infer", func(http.ResponseWriter, *http.Request) bool { calls.Add(1); return false }))
	}
	plan := dagtest.Open(t, fmt.Sprintf(`{version: 1, default: outer, triton: {p: {%s}}, ensembles: {
inner: {inputs: {x: "fp32[1]"}, outputs: {y: m.y},
  steps: [{name: m, kind: triton, model: double, hedge: 1ms, on_error: skip, parameters: {fail: true}}]},
outer: {inputs: {x: "fp32[1]"}, steps: [{name: e, kind: ensemble, ensemble: inner, pure: false}], outputs: {y: e.y}}}}`,
		on(server(), server())), kind, dag.EnsembleKind)
	if _, err := dagtest.Ask(t, plan, `{"x": [[1], [2], [3], [4]]}`); err != nil || calls.Load() != 4 {
		t.Errorf("4 rows took %d calls: %v", calls.Load(), err)
	}
}

func TestAnImpureCallMovesFromARefusedConnection(t *testing.T) {
	proxy := faulty(t, first.Get(t), "/none", nil)
	proxy.Config.SetKeepAlivesEnabled(false)
	plan := open(t, echo(on(started(proxy), "grpc://"+first.Get(t).GRPC), "pure: false"))
	proxy.Close()
	if conn, err := net.Dial("tcp", strings.TrimPrefix(proxy.URL, "http://")); err == nil {
		_ = conn.Close()
		t.Skip("another program has taken the port")
	}
	for range 20 {
		dagtest.Expect(t, plan, `{"text": "a"}`, `{"echo": "a"}`)
	}
}

func TestADrainingServerLosesNoCall(t *testing.T) {
	server := testenv.Triton(t, testenv.TritonModels(), testenv.Load("echo", "double", "words")...)
	pool := on("grpc://"+server.GRPC, "grpc://"+first.Get(t).GRPC)
	plan := open(t, echo(pool, ""))
	// A call that is under way keeps the server from ending.
	slow := open(t, config(on("grpc://"+server.GRPC), `x: "fp32[1]"`, "model: double, parameters: {sleep: 3000}", "y: m.y"))
	stream := open(t, words(on("grpc://"+server.GRPC), ""))
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = dagtest.Ask(t, slow, `{"x": [1]}`)
	}()
	defer func() { <-done }()
	underLoad(t, plan, func() {
		server.Drain(t)
		eventually(t, "a stream is refused as not ready", func() bool {
			_, err := dagtest.Ask(t, stream, `{"text": "a"}`)
			if err != nil && dag.CodeOf(err) != dag.Unavailable {
				t.Errorf("a stream got: %v", err)
			}
			return err != nil
		})
	})
}

func TestACallerCannotReplaceAFixedParameter(t *testing.T) {
	plan := func(keys string) *dag.Plan {
		return open(t,
			config(on("grpc://"+first.Get(t).GRPC), `x: "fp32[1]"`, "model: double, parameters: {n: 1}, "+keys, "p: m.parameters"))
	}
	const other = `{"x": [1], "_parameters": {"n": 2}}`
	_, err := dagtest.Ask(t, plan(""), other)
	expectCode(t, err, dag.Invalid, `"n" is fixed`, "forward")
	dagtest.Expect(t, plan(""), `{"x": [1], "_parameters": {"n": 1}}`, `{"p": "{\"n\":1}"}`)
	dagtest.Expect(t, plan("forward: [m]"), other, `{"p": "{\"n\":1}"}`)
	dagtest.Expect(t, plan("forward: [n]"), other, `{"p": "{\"n\":2}"}`)
}

func TestPriorityAndTimeoutReachTheServer(t *testing.T) {
	sent := make(chan string, 1)
	proxy := started(faulty(t, first.Get(t), "/infer", func(_ http.ResponseWriter, r *http.Request) bool {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		sent <- string(body)
		return false
	}))
	plan := open(t, echo(on(proxy), ""))
	for _, req := range []dag.Request{
		{Caller: dag.Caller{PriorityLevel: 5, QueueTimeout: 7 * time.Second}},
		{Parameters: map[string]any{"priority": 5.0, "timeout": 7e6}},
	} {
		req.Rows = []dag.Row{{Values: []tensor.Tensor{tensor.Scalar("a")}}}
		if _, err := plan.Run(t.Context(), &req); err != nil {
			t.Fatal(err)
		}
		if body := <-sent; !strings.Contains(body, `"priority":5`) || !strings.Contains(body, `"timeout":7000000`) {
			t.Errorf("the server was sent %q", body)
		}
	}
}

func TestSequencesBelongToTheirOwner(t *testing.T) {
	plan := open(t, config(on("grpc://"+first.Get(t).GRPC), "x: int64", "model: total", "total: m.total"))
	add := func(owner string, x int64, sequence dag.Sequence) (int64, error) {
		req := &dag.Request{Rows: []dag.Row{{Values: []tensor.Tensor{tensor.Scalar(x)}}}, Caller: dag.Caller{Sequence: sequence}}
		rows, err := plan.Run(dag.WithOwner(t.Context(), owner), req)
		if err != nil {
			return 0, err
		}
		return rows[0].Values[0].Int64s()[0], nil
	}
	for _, id := range []string{"4711", "chat"} {
		for _, c := range []struct {
			owner      string
			x, want    int64
			start, end bool
		}{{"a", 1, 1, true, false}, {"b", 10, 10, true, false}, {"a", 2, 3, false, true}, {"b", 20, 30, false, true}} {
			if got, err := add(c.owner, c.x, dag.Sequence{ID: id, Start: c.start, End: c.end}); got != c.want || err != nil {
				t.Errorf("%+v got %d: %v", c, got, err)
			}
		}
	}
}

func TestOnlyAConfirmedAxisIsCut(t *testing.T) {
	server := first.Get(t)
	pool := on("grpc://" + server.GRPC)
	c := direct(t, server)
	// The longest row has 3 tokens, and counts always has 3 elements.
	plan := open(t, config(pool, "text: string", "model: scores", "counts: m.counts", tokens(t)))
	for range 3 {
		dagtest.Expect(t, plan, `{"text": ["hi", ""]}`, `{"counts": [[3, 3, 3], [2, 2, 2]]}`)
	}

	// The output that has the axis is not the one that is wanted.
	plan = open(t, config(pool, "text: string", "model: masked", "n: m.length", tokens(t)))
	dagtest.Expect(t, plan, `{"text": "hi"}`, `{"n": 3}`)
	dagtest.Expect(t, plan, `{"text": ""}`, `{"n": 2}`)
	before := settledCalls(t, c, "masked")
	dagtest.Expect(t, plan, `{"text": ["hi", "hi hi"]}`, `{"n": [3, 4]}`)
	eventually(t, "rows of two lengths share a call", func() bool { _, after := counts(t, c, "masked"); return after-before == 1 })

	plan = open(t, config(pool, "text: string", "model: masked", "masked: m.masked", tokens(t)))
	for range 3 {
		dagtest.Expect(t, plan, `{"text": ["", "hi"]}`, `{"masked": [[101, 102], [101, 7632, 102]]}`)
	}
}
