package dag_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/tensor"
)

var sliceRows = int64(64 * max(2, runtime.GOMAXPROCS(0)))

// sliced runs four slices of the numbers from 0, as rows and as the pieces of one row, through the steps a and b,
// which take one and three seconds. It gives run to a check, on a fake clock.
func sliced(t *testing.T, a, b string, check func(t *testing.T, l *lab, run runner)) {
	values := make([]int64, 4*sliceRows)
	for i := range values {
		values[i] = int64(i)
	}
	a = "name: a, kind: add" + a
	b = "name: b, kind: add" + b
	for name, form := range map[string]struct {
		config string
		rows   []dag.Row
	}{
		"rows": {config("x: int64", "o: b.x", a, b), numbers(values...)},
		"pieces": {
			config("list: int64[-1]", "o: all.x", "name: s, kind: split, inputs: {x: list}", a, b,
				"name: all, kind: gather, inputs: {x: b.x}"),
			[]dag.Row{{Values: []tensor.Tensor{tensor.Vector(values)}}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if name == "pieces" && len(values) > dag.MaxPieces {
				t.Skip("with so many cores, one row cannot have four slices of pieces")
			}
			synctest.Test(t, func(t *testing.T) {
				l := &lab{hooks: hooks{"a": sleep(time.Second), "b": sleep(3 * time.Second)}}
				plan := l.open(t, form.config)
				check(t, l, func(ctx context.Context, req dag.Request) ([]dag.Row, error) {
					req.Rows = form.rows
					return plan.Run(ctx, &req)
				})
			})
		})
	}
}

type runner = func(context.Context, dag.Request) ([]dag.Row, error)

// starts records the second at which each call of a step begins.
func (l *lab) starts(step string) *[]int {
	var seconds []int
	began := time.Now()
	hook := l.hooks[step]
	l.hooks[step] = func(ctx context.Context, req *dag.Request) error {
		seconds = append(seconds, int(time.Since(began).Seconds()))
		return hook(ctx, req)
	}
	return &seconds
}

func TestTheNextSliceIsPreparedWhileOneIsInTheModel(t *testing.T) {
	for keys, want := range map[string][2][]int{
		"":              {{0, 1, 4, 7}, {1, 4, 7, 10}}, // b never idles, and a is at most one slice ahead
		", pure: false": {{0, 4, 8, 12}, {1, 5, 9, 13}},
	} {
		sliced(t, keys, ", n: 5", func(t *testing.T, l *lab, run runner) {
			a := l.starts("a")
			b := l.starts("b")
			rows, err := run(t.Context(), dag.Request{})
			if err != nil || !slices.Equal(*a, want[0]) || !slices.Equal(*b, want[1]) {
				t.Fatalf("with %q, a began at %v and b at %v, want %v; error %v", keys, *a, *b, want, err)
			}
			var got []int64
			for _, row := range rows {
				got = append(got, row.Values[0].Int64s()...)
			}
			for i := range 4 * sliceRows {
				if got[i] != i+5 || l.seen["b"][i] != i {
					t.Fatalf("number %d became %d, and b saw %d in its place", i, got[i], l.seen["b"][i])
				}
			}
		})
	}
}

func TestTheEarlierSliceHasTheError(t *testing.T) {
	// The second slice fails in a, two seconds before the first does in b.
	sliced(t, fmt.Sprint(", fail_on: ", sliceRows), ", fail_on: 7", func(t *testing.T, l *lab, run runner) {
		_, err := run(t.Context(), dag.Request{})
		dagtest.ExpectError(t, err, `step "b": unlucky`)
		if a, b := int64(len(l.seen["a"])), int64(len(l.seen["b"])); a != 2*sliceRows || b != sliceRows {
			t.Errorf("a saw %d rows, and b %d", a, b)
		}
	})
	sliced(t, fmt.Sprint(", fail_on: ", sliceRows), "", func(t *testing.T, _ *lab, run runner) {
		_, err := run(t.Context(), dag.Request{})
		dagtest.ExpectError(t, err, `step "a": unlucky`)
	})
}

func TestCancellingEndsBothSlices(t *testing.T) {
	sliced(t, "", "", func(t *testing.T, l *lab, run runner) {
		ctx, cancel := context.WithTimeout(t.Context(), 4500*time.Millisecond)
		defer cancel()
		began := time.Now()
		_, err := run(ctx, dag.Request{})
		if took := time.Since(began); !errors.Is(err, context.DeadlineExceeded) || took != 4500*time.Millisecond {
			t.Errorf("got %v after %s", err, took)
		}
		time.Sleep(time.Minute)
		if int64(len(l.seen["a"])) != 2*sliceRows {
			t.Errorf("a saw %d rows", len(l.seen["a"]))
		}
	})
}

func TestNoSliceStreamsBeforeTheOneBeforeHasSucceeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := lab{hooks: hooks{"b": sleep(time.Second)}}
		plan := l.open(t, config("x: int64", "o: a.x, p: b.x", "name: a, kind: add, streams: true", "name: b, kind: add, fail_on: 0"))
		var emitted int64
		_, err := plan.Run(t.Context(), &dag.Request{
			Rows: numbers(make([]int64, 2*sliceRows)...),
			Emit: func(int, []tensor.Tensor) error { emitted++; return nil },
		})
		dagtest.ExpectError(t, err, "row 0: ")
		if emitted != sliceRows {
			t.Errorf("%d rows were emitted", emitted)
		}
	})
}
