package dag_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/tensor"
)

type hooks = map[string]func(context.Context, *dag.Request) error

// sleep takes time on the fake clock of a synctest bubble.
func sleep(d time.Duration) func(context.Context, *dag.Request) error {
	return func(ctx context.Context, _ *dag.Request) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

var diamond = config("x: int64", "o: join.x, quick: quick.x",
	"name: slow, kind: add, n: 1", "name: quick, kind: add, n: 10, inputs: {x: x}", "name: next, kind: add, n: 100",
	"name: join, kind: add, inputs: {x: slow.x, y: next.x}")

func TestAStepStartsWhenItsOwnInputsExist(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := lab{hooks: hooks{"slow": sleep(3 * time.Second), "quick": sleep(time.Second), "next": sleep(2 * time.Second)}}
		start := time.Now()
		dagtest.Expect(t, l.open(t, diamond), `{"x": 0}`, `{"o": 111, "quick": 10}`)
		if took := time.Since(start); took != 3*time.Second { // layer by layer it would be 5
			t.Errorf("took %s", took)
		}
	})
}

func TestOnlyWhatTheWantedOutputsNeedIsRun(t *testing.T) {
	l := lab{hooks: hooks{"quick": func(_ context.Context, req *dag.Request) error {
		if !slices.Equal(req.Outputs, []bool{true, false}) {
			return fmt.Errorf("asked for %v", req.Outputs)
		}
		return nil
	}}}
	dagtest.Expect(t, l.open(t, diamond), `{"x": 1, "_outputs": ["quick"]}`, `{"quick": 11}`)
	if len(l.seen) != 1 {
		t.Errorf("these ran: %v", l.seen)
	}
}

func TestWorkStops(t *testing.T) {
	for name, c := range map[string]struct {
		quick   func(context.Context, *dag.Request) error
		limit   time.Duration
		code    dag.Code
		message string
	}{
		"at the deadline": {sleep(time.Hour), time.Second, dag.Timeout, "deadline"},
		"when a branch fails": {func(context.Context, *dag.Request) error { return errors.New("broke") }, time.Hour,
			dag.Internal, `step "quick": broke`},
		"when a branch panics": {
			func(context.Context, *dag.Request) error { panic("secret") }, time.Hour, dag.Internal, `step "quick": it panicked`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := lab{hooks: hooks{"slow": sleep(time.Minute), "quick": c.quick}}
				ctx, cancel := context.WithTimeout(t.Context(), c.limit)
				defer cancel()
				start := time.Now()
				_, err := l.open(t, diamond).Run(ctx, &dag.Request{Rows: numbers(1)})
				dagtest.ExpectError(t, err, c.message)
				if dag.CodeOf(err) != c.code || time.Since(start) > time.Second || len(l.seen) > 0 {
					t.Errorf("code %d after %s, and these ran: %v", dag.CodeOf(err), time.Since(start), l.seen)
				}
			})
		})
	}
}

func TestStepTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := lab{hooks: hooks{"a": sleep(time.Hour)}}
		_, err := dagtest.Ask(t, l.open(t, config("x: int64", "o: a.x", "name: a, kind: add, timeout: 100ms")), `{"x": 1}`)
		dagtest.ExpectError(t, err, `step "a": it passed its timeout of 100ms`)
		if dag.CodeOf(err) != dag.Timeout {
			t.Errorf("the code is %d", dag.CodeOf(err))
		}
		dagtest.Expect(t, l.open(t, config("x: int64", "o: [a.x, x]", "name: a, kind: add, timeout: 1s, on_error: skip")), `{"x": 1}`,
			`{"o": 1, "_rows": [{"row": 0, "step": "a", "note": "failed", "message": "it passed its timeout of 1s"}]}`)
		plan := l.open(t, config("x: int64", "o: a.x", "name: a, kind: add, timeout: 1m"))
		if _, err := plan.Run(t.Context(), &dag.Request{Rows: numbers(1), Caller: dag.Caller{TimeoutScale: 61}}); err != nil {
			t.Error(err)
		}
	})
}

func TestAStepThatLosesARowFailsTheRequest(t *testing.T) {
	_, err := dagtest.Ask(t, new(lab).open(t, config("x: int64", "o: a.x", "name: a, kind: add, drop: true")), `{"x": [1,2,3]}`)
	dagtest.ExpectError(t, err, `step "a": it returned 2 rows for 3`)
}

func TestConditionsAndJoins(t *testing.T) {
	var l lab
	plan := l.open(t, config("x: int64", "joined: [after.x, small.x], big: big.x, either: either.x",
		"name: small, kind: add, n: 1, when: x < 5", "name: big, kind: add, n: 100, inputs: {x: x}, when: x > 7", "name: after, kind: add",
		"name: either, kind: add, inputs: {x: [big.x, small.x]}, when: big.x > 108 || small.x > 1"))
	dagtest.Expect(t, plan, `{"x": [0, 9, 6, 1, 8]}`,
		`{"joined": [1, 109, null, 2, 108], "big": [null, 109, null, null, 108], "either": [null, 109, null, 2, null]}`)
	l.expectSeen(t, "big", "[9 8]")
	l.expectSeen(t, "after", "[109 108]")
	l.hooks = hooks{"big": func(context.Context, *dag.Request) error { return errors.New("called with no rows") }}
	dagtest.Expect(t, plan, `{"x": 0}`, `{"joined": 1, "big": null, "either": null}`)
}

func TestOptionalInputs(t *testing.T) {
	plan := new(lab).open(t, config("x: int64, y: {type: int64, default: 10}, z: {type: string, optional: true}",
		"o: a.x, z: z", "name: a, kind: add"))
	dagtest.Expect(t, plan, `{"x": 1}`, `{"o": 11, "z": null}`)
	dagtest.Expect(t, plan, `{"x": 1, "y": [2, null], "z": [null, "b"]}`, `{"o": [3, 11], "z": [null, "b"]}`)
	_, err := dagtest.Ask(t, plan, `{"x": [1, null]}`)
	dagtest.ExpectError(t, err, `row 1: input "x" is missing or null`)
}

func TestDefaultsAreReadAsTheirTypeNeeds(t *testing.T) {
	plan := new(lab).open(t, config(`x: {type: int64, default: "${UNSET:-3}"}, z: {type: string, default: 1.10}`,
		"o: a.x, z: z", "name: a, kind: add"))
	dagtest.Expect(t, plan, `{}`, `{"o": 3, "z": "1.10"}`)
}

func TestManyPiecesAreSliced(t *testing.T) {
	var order []string
	var mu sync.Mutex
	record := func(name string) func(context.Context, *dag.Request) error {
		return func(_ context.Context, req *dag.Request) error {
			mu.Lock()
			defer mu.Unlock()
			order = append(order, name)
			if len(req.Rows) > 64*max(2, runtime.GOMAXPROCS(0)) {
				return fmt.Errorf("%d pieces at once", len(req.Rows))
			}
			return nil
		}
	}
	l := lab{hooks: hooks{"a": record("a"), "b": record("b"), "c": record("c")}}
	plan := l.open(t, config("list: int64[-1]", "o: all.x", "name: s, kind: split, inputs: {x: list}",
		"name: a, kind: add, n: 1, when: s.x % 3 != 0", "name: b, kind: add, n: 10, fail_on: 3000, on_error: {fallback: {x: -5}}",
		"name: top, kind: gather, mode: max, inputs: {y: b.x}",
		"name: c, kind: add, inputs: {x: [a.x, s.x]}", // needs every piece of b, and what a gave
		"name: all, kind: gather, inputs: {x: c.x}"))
	list := make([]int64, 4000)
	want := make([]int64, 4000)
	for i := range list {
		list[i] = int64(i)
		want[i] = int64(i+min(i%3, 1)) + 4009
	}
	row := dag.Row{Values: []tensor.Tensor{tensor.Vector(list)}}
	rows, err := plan.Run(t.Context(), &dag.Request{Rows: slices.Repeat([]dag.Row{row}, runtime.GOMAXPROCS(0))})
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range rows {
		if !row.Values[0].Equal(tensor.Vector(want)) || len(row.Notes) != 1 {
			t.Errorf("got %v with %v", row.Values[0].Int64s()[:9], row.Notes)
		}
	}
	ahead := 0
	for _, name := range order {
		ahead += map[string]int{"a": 1, "b": -1}[name]
		if ahead > 2 {
			t.Fatalf("a slice must go all the way before the next but one starts: %v", order)
		}
	}
}

func TestOnError(t *testing.T) {
	open := func(l *lab, policy string) *dag.Plan {
		return l.open(t, config("x: int64", "o: b.x", "name: a, kind: add, when: x > 0, fail_on: 13, on_error: "+policy,
			"name: b, kind: add, n: 1"))
	}
	const request, note = `{"x": [0, 1, 13]}`, `"_rows": [{"row": 2, "step": "a", "note": "failed", "message": "unlucky"}]`
	dagtest.Expect(t, open(new(lab), "skip"), request, `{"o": [null, 2, null], `+note+`}`)
	dagtest.Expect(t, open(new(lab), "{fallback: {x: 50}}"), request, `{"o": [null, 2, 51], `+note+`}`)
	_, err := dagtest.Ask(t, open(new(lab), "fail"), request)
	dagtest.ExpectError(t, err, `row 2: step "a": unlucky`)

	var l lab
	rows, err := open(&l, "fail").Run(t.Context(), &dag.Request{Rows: numbers(13, 1), Partial: true})
	if err != nil || rows[0].Err == nil || !rows[1].Values[0].Equal(tensor.Scalar[int64](2)) {
		t.Errorf("got %v, %v", rows, err)
	}
	l.expectSeen(t, "b", "[1]")
}

func TestFanOutAndGather(t *testing.T) {
	var l lab
	plan := l.open(t, config("grid: int64[-1,-1], y: int64", "o: outer.x, n: outer.count",
		"name: lines, kind: split, inputs: {line: grid}, when: y > 0", "name: cells, kind: split, inputs: {x: lines.line}",
		"name: a, kind: add, fail_on: 13, when: cells.x != 0",
		"name: inner, kind: gather, mode: max, inputs: {x: a.x}", "name: outer, kind: gather, inputs: {x: inner.x}")+"    expose: true")
	dagtest.Expect(t, plan, `{"grid": [[[1,2],[0,0],[4,3]], [], [[9]], [[5]]], "y": [10, 10, 0, 20]}`,
		`{"o": [[12, 14], [], null, [25]], "n": [2, 0, null, 1],
		"_rows": [{"row": 0, "step": "outer", "note": "truncated", "message": "1 of 3 pieces have no value, and are left out"}]}`)
	l.expectSeen(t, "a", "[1 2 4 3 5]")
	dagtest.Expect(t, plan, `{"grid": [[1,0]], "y": 1, "_outputs": ["a.text", "o"]}`, `{"a.text": ["2", null], "o": [2]}`)
	_, err := dagtest.Ask(t, plan, `{"grid": [[[1]], [[2,13]]], "y": 1}`)
	dagtest.ExpectError(t, err, `row 1: step "a": unlucky`)

	grid := tensor.Zeros(tensor.Int64, 100, 100)
	_, err = plan.Run(t.Context(), &dag.Request{Rows: []dag.Row{{Values: []tensor.Tensor{grid, tensor.Scalar[int64](1)}}}})
	dagtest.ExpectError(t, err, `step "cells"`, "the limit is 4096")
	if dag.CodeOf(err) != dag.TooLarge {
		t.Errorf("the code is %d", dag.CodeOf(err))
	}
}

func TestIntermediateTensorsNeedExpose(t *testing.T) {
	file := config("x: int64", "o: b.x", "name: a, kind: add, n: 1", "name: b, kind: add, n: 1")
	const request = `{"x": 1, "_outputs": ["a.x"]}`
	_, err := dagtest.Ask(t, new(lab).open(t, file), request)
	dagtest.ExpectError(t, err, `unknown output "a.x"`, "needs expose: true")
	plan := new(lab).open(t, file+"    expose: true")
	dagtest.Expect(t, plan, request, `{"a.x": 2}`)
	dagtest.Expect(t, plan, `{"x": 1}`, `{"o": 3}`)
}

func TestLargeRequestsAreSlicedUnlessAStepNeedsAllRows(t *testing.T) {
	values := make([]int64, 50_000)
	for i := range values {
		values[i] = int64(i)
	}
	for _, across := range []bool{false, true} {
		calls := 0
		l := lab{hooks: hooks{"a": func(_ context.Context, req *dag.Request) error {
			calls++
			if req.Caller.Admitted != (calls > 1) {
				return errors.New("only the first slice may be refused")
			}
			return nil
		}}}
		plan := l.open(t, config("x: int64", "o: a.x", fmt.Sprint("name: a, kind: add, fail_on: 60000, across: ", across)))
		rows, err := plan.Run(t.Context(), &dag.Request{Rows: numbers(values...)})
		if err != nil || across != (calls == 1) ||
			!slices.EqualFunc(rows, values, func(r dag.Row, x int64) bool { return r.Values[0].Int64s()[0] == x }) {
			t.Errorf("across %v: %d calls, %v", across, calls, err)
		}
		calls = 0
		_, err = plan.Run(t.Context(), &dag.Request{Rows: numbers(append(values, 60_000)...)})
		dagtest.ExpectError(t, err, "row 50000: ")
	}
}

func TestARequestReachesNestedSteps(t *testing.T) {
	l := lab{hooks: hooks{"b": func(_ context.Context, req *dag.Request) error {
		if req.Parameters["p"] != 1 || req.Caller.Sequence.ID != "s" {
			return fmt.Errorf("got %v and %v", req.Parameters, req.Caller.Sequence)
		}
		return nil
	}}}
	plan := l.open(t, "default: e\n"+config("x: int64", "o: a.o", "name: a, kind: ensemble, ensemble: f, when: x > 1")+
		"  f: {inputs: {x: int64}, steps: [{name: b, kind: add, n: 0, streams: true}], outputs: {o: b.x}}")
	var events []string
	trace := dag.Trace{StepDone: func(step string, _ time.Duration) { events = append(events, step) }}
	_, err := plan.Run(dag.WithTrace(t.Context(), trace), &dag.Request{
		Rows: numbers(1, 7), Parameters: map[string]any{"p": 1}, Caller: dag.Caller{Sequence: dag.Sequence{ID: "s"}},
		Emit: func(row int, values []tensor.Tensor) error {
			events = append(events, fmt.Sprint("row ", row, values[0].Int64s()))
			return nil
		},
	})
	if err != nil || !slices.Equal(events, []string{"row 1 [7]", "a.b", "a"}) {
		t.Errorf("got %q, %v", events, err)
	}
}

type nothing struct{}

func (nothing) Check(context.Context, *dag.Site) (dag.Signature, error) {
	ports := []dag.Port{{Name: "x", Type: tensor.TypeOf(tensor.Int64)}}
	open := func(context.Context) (dag.Step, error) { return nothing{}, nil }
	return dag.Signature{Inputs: ports, Outputs: ports, Open: open}, nil
}

func (nothing) Run(_ context.Context, req *dag.Request) ([]dag.Row, error) { return req.Rows, nil }

// BenchmarkScheduler gives the cost of a step that does nothing, beside that of handing a value to another goroutine.
func BenchmarkScheduler(b *testing.B) {
	for _, count := range []int{10, 1000} {
		b.Run(fmt.Sprint(count, " steps"), func(b *testing.B) {
			var steps []string
			for i := range count {
				steps = append(steps, fmt.Sprintf("name: s%d, kind: nothing", i))
			}
			kind := dag.Kind{Name: "nothing", New: func() dag.Config { return &nothing{} }}
			plan := dagtest.Open(b, config("x: int64", fmt.Sprintf("o: s%d.x", count-1), steps...), kind)
			req := &dag.Request{Rows: numbers(1)}
			for b.Loop() {
				if _, err := plan.Run(b.Context(), req); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/step")
		})
	}
	b.Run("channel", func(b *testing.B) {
		values := make(chan int)
		var reader sync.WaitGroup
		reader.Go(func() {
			for range values {
				continue
			}
		})
		for b.Loop() {
			values <- 1
		}
		close(values)
		reader.Wait()
	})
}
