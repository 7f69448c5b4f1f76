package triton_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/tutti-gateway/tutti/backends/triton/remote"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

func words(pool, keys string) string {
	return config(pool, "text: string", "model: words, inputs: {text_input: text}, "+keys, "text: m.text_output")
}

// stream returns the chunks of the first output, for each row, as JSON. each is called after every chunk.
func stream(ctx context.Context, plan *dag.Plan, request string, each func() error) ([][]string, error) {
	query, err := rowjson.Decode([]byte(request), plan, math.MaxInt)
	if err != nil {
		return nil, err
	}
	chunks := make([][]string, len(query.Rows))
	query.ChunksOnly = plan.Decoupled()
	query.Emit = func(row int, values []tensor.Tensor) error {
		chunks[row] = append(chunks[row], string(tensorjson.Append(nil, values[0])))
		if each != nil {
			return each()
		}
		return nil
	}
	_, err = dag.Stream(ctx, plan, &query.Request)
	return chunks, err
}

func expectPieces(t *testing.T, plan *dag.Plan, request, want string) {
	t.Helper()
	if got, err := stream(t.Context(), plan, request, nil); err != nil || fmt.Sprint(got) != want {
		t.Errorf("%s\n got %s, %v\nwant %s", request, got, err, want)
	}
}

func TestDecoupled(t *testing.T) {
	server := first.Get(t)
	pool := on("http://"+server.HTTP, "grpc://"+server.GRPC)
	dagtest.Run(t, dagtest.Case{Config: words(pool, "concurrency: 3"), Rows: []dagtest.Example{
		{In: `{"text": "one two three"}`, Out: `{"text": "one two three"}`}, {In: `{"text": "a"}`},
		{In: `{"text": ""}`, Out: `{"text": null}`},
	}}, kind)
	plan := open(t, words(pool, ""))
	expectPieces(t, plan, `{"text": ["a b c", "d"], "_parameters": {"max_tokens": 2}}`, `[["a" " b"] ["d"]]`)
	expectPieces(t, plan, `{"text": "a b", "_parameters": {"stream": false}}`, `[["a b"]]`)
	expectPieces(t, plan, `{"text": "é🙂!", "_parameters": {"chunk": 1}}`, `[["é" "🙂" "!"]]`)
	dagtest.Expect(t, plan, `{"text": "é🙂!", "_parameters": {"chunk": 3}}`, `{"text": "é🙂!"}`)
	_, err := dagtest.Ask(t, open(t, strings.Replace(words(pool, ""), "text: string", "text: bytes", 1)), `{"text": {"b64": "YcM="}}`)
	expectCode(t, err, dag.Internal, "within a UTF-8 character")

	rows, err := plan.Run(t.Context(), &dag.Request{
		Rows:   []dag.Row{{Values: []tensor.Tensor{tensor.Scalar("a b")}}, {Values: []tensor.Tensor{tensor.Scalar("c d")}}},
		Caller: dag.Caller{Sequence: dag.Sequence{ID: "talk", Start: true, End: true}}, Parameters: map[string]any{"max_tokens": 1.0},
	})
	if err != nil || !rows[0].Values[0].Equal(tensor.Scalar("a")) || !rows[1].Values[0].Equal(tensor.Scalar("c")) {
		t.Errorf("in a sequence: %v, %v", rows, err)
	}

	plan = open(t, config(pool, "n: int32", "model: count", "i: m.i"))
	expectPieces(t, plan, `{"n": 3}`, `[[[0] [1] [2]]]`)
	dagtest.Expect(t, plan, `{"n": [3, 1, 0]}`, `{"i": [[0, 1, 2], [0], null]}`)
}

func TestDecoupledFailures(t *testing.T) {
	a := wireTo(t, first.Get(t).GRPC)
	b := wireTo(t, first.Get(t).GRPC)
	const spare = `  spare: {inputs: {text_input: string}, steps: [{name: t, kind: template, template: "spare"}], ` +
		`outputs: {text_output: t.text}}`
	plan := open(t, words(on("grpc://"+a.address, "grpc://"+b.address), "fallback: {ensemble: spare}")+spare)
	_, err := dagtest.Ask(t, plan, `{"text": "a b", "_parameters": {"fail_after": 0}}`)
	expectCode(t, err, dag.Internal, "failed after 0 words")
	chunks, err := stream(t.Context(), plan, `{"text": "a b c", "_parameters": {"fail_after": 2}}`, nil)
	expectCode(t, err, dag.Internal, "failed after 2 words")
	if fmt.Sprint(chunks) != `[["a" " b"]]` {
		t.Errorf("before the model failed: %s", chunks)
	}

	// Before the first response, a request moves to another server.
	a.cutAt.Store(new("marked"))
	for a.cutAt.Load() != nil && !t.Failed() {
		expectPieces(t, plan, `{"text": "marked text"}`, `[["marked" " text"]]`)
	}

	// After it, the request moves to neither that nor the fallback.
	chunks, err = stream(t.Context(), plan, `{"text": "a b", "_parameters": {"pause": 600}}`, func() error { a.cut(); b.cut(); return nil })
	expectCode(t, err, dag.Unavailable, "middle of the answer")
	if fmt.Sprint(chunks) != `[["a"]]` {
		t.Errorf("with the server lost: %s", chunks)
	}

	for _, w := range []*wire{a, b} {
		w.down.Store(true)
		w.cut()
	}
	expectPieces(t, plan, `{"text": ["a b", "c"]}`, `[["spare"] ["spare"]]`)
}

func TestDecoupledCancellation(t *testing.T) {
	pool := on("grpc://" + first.Get(t).GRPC)
	plan := open(t, words(pool, ""))
	narrow := open(t, words(pool, "concurrency: 1, max_queue: 1"))
	cancelled := func() int {
		reply, _ := dagtest.Ask(t, plan, `{"text": "", "_parameters": {"report": true}}`)
		n, _ := strconv.Atoi(strings.Trim(reply, `{"tex:}`))
		return n
	}
	const endless = `{"text": "a b", "_parameters": {"pause": 600}}`
	gone := errors.New("the reader has gone")
	for _, byContext := range []bool{true, false} {
		before := cancelled()
		ctx, cancel := context.WithCancel(t.Context())
		_, err := stream(ctx, plan, endless, func() error {
			if !byContext {
				return gone
			}
			cancel()
			return nil
		})
		cancel()
		if byContext != errors.Is(err, context.Canceled) || byContext == errors.Is(err, gone) {
			t.Errorf("the error is %v", err)
		}
		eventually(t, "the model sees the cancellation", func() bool { return cancelled() > before })
	}

	// A reader that takes nothing delays no other stream, and those past the step's limit wait or are refused.
	_, err := stream(t.Context(), narrow, endless, func() error {
		expectPieces(t, plan, `{"text": "c d"}`, `[["c" " d"]]`)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var callers sync.WaitGroup
		errs := make([]error, 2)
		for i := range errs {
			callers.Go(func() { _, errs[i] = stream(ctx, narrow, endless, nil); cancel() })
		}
		callers.Wait()
		codes := []dag.Code{dag.CodeOf(errs[0]), dag.CodeOf(errs[1])}
		if !slices.Contains(codes, dag.Overloaded) || !slices.Contains(codes, dag.Canceled) {
			t.Errorf("one is to wait and one to be refused: %v", errs)
		}
		return gone
	})
	if !errors.Is(err, gone) {
		t.Error(err)
	}
	expectPieces(t, narrow, `{"text": ["a", "b", "c"]}`, `[["a"] ["b"] ["c"]]`)
}

// Cancelled at once, a few hundred of these crash Triton 2.51.
func TestCallersWhoLeaveShortAnswers(t *testing.T) {
	plan := open(t, words(on("grpc://"+first.Get(t).GRPC), ""))
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for range 100 {
				ctx, cancel := context.WithCancel(t.Context())
				_, err := stream(ctx, plan, `{"text": "a b c d"}`, func() error { cancel(); return nil })
				cancel()
				if !errors.Is(err, context.Canceled) {
					t.Error(err)
					return
				}
			}
		})
	}
	callers.Wait()
	expectPieces(t, plan, `{"text": "a b"}`, `[["a" " b"]]`)
}

func TestParameters(t *testing.T) {
	server := first.Get(t)
	plan := open(t, words(on("grpc://"+server.GRPC), "parameters: {report: true, top_k: 4, stream: true}, "+
		"forward: [top_k, top_p, stop, stream, sampling_parameters, text_input, triton_x, timeout_ms]"))
	dagtest.Expect(t, plan,
		`{"text": "a", "_parameters": {"top_k": 5, "top_p": 0.5, "stop": "é", "timeout_ms": 9, "sampling_parameters": {"n": [1]}}}`,
		fmt.Sprintf(`{"text": %q}`, `{"inputs": {"sampling_parameters": "{\"n\":[1]}", "stream": true}, `+
			`"parameters": {"stop": "\u00e9", "top_k": 5, "top_p": 0.5}}`))
	for parameters, want := range map[string]string{
		`"stop": ["a"]`: `"stop" must be a number`, `"stream": 3`: `parameter "stream": expected bool`,
		`"text_input": "b"`: "that the step wires", `"triton_x": 1`: "reserved",
	} {
		_, err := dagtest.Ask(t, plan, `{"text": "a", "_parameters": {`+parameters+`}}`)
		expectCode(t, err, dag.Invalid, want)
	}
	for _, address := range server.URLs() {
		plan := open(t,
			config(on(address), `x: "fp32[1]"`, "model: double, parameters: {n: 0}, forward: [n], concurrency: 1", "p: m.parameters"))
		var callers sync.WaitGroup
		for i := range 24 {
			callers.Go(func() {
				request := fmt.Sprintf(`{"x": [[1], [2]], "_parameters": {"n": %d, "other": 1}}`, i%4)
				dagtest.Expect(t, plan, request, fmt.Sprintf(`{"p": [%q, %[1]q]}`, fmt.Sprintf(`{"n":%d}`, i%4)))
			})
		}
		callers.Wait()
		if plan.AnyParameters() || !slices.Equal(plan.Parameters(), []string{"n"}) {
			t.Errorf("it takes %q, or any: %t", plan.Parameters(), plan.AnyParameters())
		}
		// A required input of a model that batches.
		dagtest.Expect(t, open(t, config(on(address), `input_ids: "int64[8]"`,
			"model: fixed, parameters: {token_type_ids: [0, 0, 0, 0, 1, 1, 1, 1]}", "ids: m.ids")),
			`{"input_ids": [[1, 1, 1, 1, 1, 1, 1, 1], [2, 2, 2, 2, 2, 2, 2, 2]]}`,
			`{"ids": [[1, 1, 1, 1, 2, 2, 2, 2], [2, 2, 2, 2, 3, 3, 3, 3]]}`)
	}
}

func TestFleetStreams(t *testing.T) {
	server := first.Get(t)
	fleetOn := func(address string) remote.Fleet {
		set, _ := compile(t, "version: 1\ntriton:\n  p: {"+on(address)+", expose: [count, echo]}", nil)
		return remote.FleetOf(set)
	}
	fleet := fleetOn("grpc://" + server.GRPC)
	got := ""
	emit := func(r *kserve.Response) error {
		got += fmt.Sprintf("%s %s %t; ", r.ID, tensorjson.Append(nil, r.Outputs[0].Value), r.Outputs[0].Binary)
		return nil
	}
	count := &kserve.Request{Model: "count", ID: "a", Binary: true, Inputs: []kserve.Tensor{{Name: "n", Value: tensor.Vector([]int32{2})}}}
	single := &kserve.Request{Model: "echo", ID: "b", Inputs: []kserve.Tensor{{Name: "text", Value: tensor.New([]string{"hi"}, 1, 1)}}}
	err := errors.Join(fleet.Stream(t.Context(), count, emit), fleet.Stream(t.Context(), single, emit))
	if want := `a [0] true; a [1] true; b [[{"b64":"aGk="}]] false; `; err != nil || got != want || !fleet.Decoupled("count", "") ||
		fleet.Decoupled("echo", "") {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
	n := count.Inputs[0]
	for _, wrong := range []kserve.Request{
		{Inputs: []kserve.Tensor{{Name: "n", Value: tensor.Vector([]int32{1, 2})}}},
		{Inputs: []kserve.Tensor{{Name: "n", Value: tensor.Vector([]int64{1})}}},
		{Inputs: []kserve.Tensor{{Name: "m", Value: n.Value}}}, {Inputs: []kserve.Tensor{n, {Name: "m", Value: n.Value}}},
		{Inputs: count.Inputs, Outputs: []kserve.Output{{Name: "j"}}},
	} {
		wrong.Model = "count"
		expectCode(t, fleet.Stream(t.Context(), &wrong, emit), dag.Invalid, `model "count"`)
	}
	expectCode(t, fleetOn("http://"+server.HTTP).Stream(t.Context(), count, emit), dag.Unavailable, "needs gRPC")
}
