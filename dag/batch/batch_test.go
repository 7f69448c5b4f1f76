package batch_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/tensor"
)

const (
	padID  = 7
	poison = 13
)

func TestRaggedRowsAreJoinedAndCountedWithoutPadding(t *testing.T) {
	layout, _ := bind(t, "ids:batch,tokens mask:batch,tokens", "a:batch", "ids mask")
	var calls []string
	options := batch.Options{MaxTokens: 10, Ragged: true}
	step := batch.New(batch.NewPool(1), layout, options, func(_ context.Context, b batch.Batch) ([]tensor.Tensor, error) {
		calls = append(calls, fmt.Sprint(b.Ragged, b.Inputs[0].Shape(), b.Lengths))
		var lasts []int64
		ids := b.Inputs[0].Int64s()
		for _, length := range b.Lengths {
			lasts = append(lasts, ids[length-1])
			ids = ids[length:]
		}
		return []tensor.Tensor{tensor.Vector(lasts)}, nil
	})
	request := &dag.Request{Outputs: []bool{true}}
	for _, length := range []int{1, 5, 3, 4} {
		ids := slices.Repeat([]int64{int64(length)}, length)
		mask := slices.Repeat([]int64{1}, length)
		request.Rows = append(request.Rows, dag.Row{Values: []tensor.Tensor{tensor.Vector(ids), tensor.Vector(mask)}})
	}
	rows, err := step.Run(t.Context(), request)
	if err := errors.Join(err, step.Close()); err != nil {
		t.Fatal(err)
	}
	for i, row := range rows {
		if row.Err != nil || row.Values[0].Int64s()[0] != int64(request.Rows[i].Values[0].Len()) {
			t.Errorf("row %d got %v", i, row)
		}
	}
	if want := []string{"true [1 10] [5 4 1]", "true [1 3] [3]"}; !slices.Equal(calls, want) {
		t.Errorf("the calls were %q, want %q", calls, want)
	}
}

// echo is a masked model that returns its ids after a second of the test's fake time, and records its calls.
type echo struct {
	*batch.Step
	fault func(tensor.Tensor) tensor.Tensor

	mu    sync.Mutex
	calls []string
}

func newEcho(t *testing.T, pool *batch.Pool, options batch.Options) *echo {
	t.Helper()
	layout, _ := bind(t, "ids:batch,tokens mask:batch,tokens", "a:batch,tokens b:batch,tokens", "ids mask")
	e := &echo{}
	e.Step = batch.New(pool, layout, options, e.call)
	t.Cleanup(func() { _ = e.Close() })
	return e
}

func (e *echo) call(ctx context.Context, b batch.Batch) ([]tensor.Tensor, error) {
	ids := b.Inputs[0]
	name := fmt.Sprint(b.Inputs[0].Shape())
	if b.Wide {
		name += "wide"
	}
	e.mu.Lock()
	e.calls = append(e.calls, name)
	e.mu.Unlock()
	for i, mask := range b.Inputs[1].Int64s() {
		switch id := ids.Int64s()[i]; {
		case (mask == 0) != (id == padID):
			return nil, errors.New("the padding and the mask disagree")
		case id == poison:
			panic("poisoned")
		}
	}
	select {
	case <-time.After(time.Second):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	outputs := make([]tensor.Tensor, 2)
	for i := range outputs {
		if b.Outputs[i] {
			outputs[i] = ids
		}
	}
	if e.fault != nil {
		outputs[0] = e.fault(ids)
	}
	return outputs, nil
}

func row(id int64, length int) dag.Row {
	return dag.Row{Values: []tensor.Tensor{tensor.Vector(slices.Repeat([]int64{id}, length)),
		tensor.Vector(slices.Repeat([]int64{1}, length))}}
}

type outcome struct {
	err  error
	took time.Duration
}

// ask starts a caller that wants one output, and checks that it gets its own rows back. It returns once that caller waits.
func (e *echo) ask(ctx context.Context, output int, rows ...dag.Row) <-chan outcome {
	done := make(chan outcome, 1)
	start := time.Now()
	go func() {
		got, err := e.Run(ctx, &dag.Request{Rows: rows, Outputs: []bool{output == 0, output == 1}})
		for i := 0; i < len(got) && err == nil; i++ {
			err = got[i].Err
			if err == nil && !got[i].Values[output].Equal(rows[i].Values[0]) {
				err = fmt.Errorf("row %d got %v", i, got[i].Values[output])
			}
		}
		done <- outcome{err, time.Since(start)}
	}()
	synctest.Wait()
	return done
}

func succeed(t *testing.T, callers ...<-chan outcome) {
	t.Helper()
	for i, caller := range callers {
		if got := <-caller; got.err != nil {
			t.Errorf("caller %d: %v", i, got.err)
		}
	}
}

func (e *echo) expect(t *testing.T, calls ...string) {
	t.Helper()
	if !slices.Equal(e.calls, calls) {
		t.Errorf("the calls were %v, want %v", e.calls, calls)
	}
}

func TestCallersMergeByLengthUnderTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newEcho(t, batch.NewPool(1), batch.Options{MaxTokens: 32, MaxPadding: 0.2})
		var callers []<-chan outcome
		for i, length := range []int{5, 10, 100, 9, 2, 10, 10} {
			callers = append(callers, e.ask(t.Context(), i%2, row(int64(100+i), length)))
		}
		succeed(t, callers...)
		e.expect(t, "[1 5]", "[3 10]", "[1 9]", "[1 2]", "[1 100]") // the first waits for no timer, and short rows pass the long one
	})
}

func TestEveryRowGetsItsOwnAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 2))
		e := newEcho(t, batch.NewPool(3), batch.Options{MaxRows: 16, MaxTokens: 200, MaxPadding: 0.5, Spread: true})
		var callers []<-chan outcome
		for caller := range 40 {
			rows := make([]dag.Row, 1+random.IntN(60))
			for i := range rows {
				rows[i] = row(int64(1000*(caller+1)+i), random.IntN(40))
			}
			callers = append(callers, e.ask(t.Context(), caller%2, rows...))
		}
		succeed(t, callers...)
	})
}

func TestALargeRequestIsSliced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newEcho(t, batch.NewPool(1), batch.Options{MaxRows: 16})
		rows := make([]dag.Row, 1000)
		for i := range rows {
			rows[i] = row(int64(100+i), 3)
		}
		succeed(t, e.ask(t.Context(), 0, rows...))
		e.expect(t, append(slices.Repeat([]string{"[16 3]"}, 62), "[8 3]")...)
	})
}

func TestALoneRowGetsEveryCoreAndUnderLoadEachRunsItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := batch.NewPool(2)
		options := batch.Options{Spread: true}
		e := newEcho(t, pool, options)
		other := newEcho(t, pool, options)
		succeed(t, e.ask(t.Context(), 0, row(1, 4)))
		succeed(t, e.ask(t.Context(), 0, row(1, 4), row(2, 4), row(3, 4), row(4, 4)))
		e.expect(t, "[1 4]wide", "[2 4]", "[2 4]")

		// Two models share the two cores, and the row that came first goes first.
		a := e.ask(t.Context(), 0, row(1, 1))
		b := other.ask(t.Context(), 0, row(1, 2))
		c := other.ask(t.Context(), 0, row(1, 3))
		d := e.ask(t.Context(), 0, row(1, 4))
		f := other.ask(t.Context(), 0, row(1, 5))
		for i, caller := range []<-chan outcome{a, b, c, d, f} {
			if got := <-caller; got.err != nil || got.took != time.Duration(1+i/2)*time.Second {
				t.Errorf("caller %d: %v", i, got)
			}
		}
	})
}

func TestDeadlinesAndAFullQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newEcho(t, batch.NewPool(1), batch.Options{MaxQueue: 1})
		hurried, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		a := e.ask(t.Context(), 0, row(1, 1))
		b := e.ask(hurried, 0, row(2, 2))
		c := e.ask(t.Context(), 0, row(3, 3))
		if got := <-c; dag.CodeOf(got.err) != dag.Overloaded || got.took != 0 {
			t.Errorf("the third got %v", got)
		}
		if got := <-b; dag.CodeOf(got.err) != dag.Timeout || got.took != 100*time.Millisecond {
			t.Errorf("the second got %v", got)
		}
		succeed(t, a, e.ask(t.Context(), 0, row(4, 4)))
		e.expect(t, "[1 1]", "[1 4]")
	})
}

func TestABatchEndsWhenItsLastCallerLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newEcho(t, batch.NewPool(1), batch.Options{})
		ctx, leave := context.WithCancel(t.Context())
		first := e.ask(t.Context(), 0, row(1, 1))
		leaver := e.ask(ctx, 0, row(2, 2))
		stayer := e.ask(t.Context(), 0, row(3, 2))
		succeed(t, first)
		synctest.Wait()
		leave()
		if got := <-leaver; !errors.Is(got.err, context.Canceled) {
			t.Errorf("got %v", got)
		}
		succeed(t, stayer)

		ctx, leave = context.WithCancel(t.Context())
		_ = e.ask(ctx, 0, row(1, 1))
		next := e.ask(t.Context(), 0, row(2, 2))
		leave()
		if got := <-next; got.took != time.Second {
			t.Errorf("the next caller waited for a batch that nobody wanted: %v", got)
		}
	})
}

func TestARowThatBreaksTheModelHarmsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newEcho(t, batch.NewPool(1), batch.Options{})
		first := e.ask(t.Context(), 0, row(1, 1))
		a := e.ask(t.Context(), 0, row(2, 2))
		bad := e.ask(t.Context(), 0, row(poison, 2))
		b := e.ask(t.Context(), 0, row(3, 2))
		succeed(t, first, a, b)
		dagtest.ExpectError(t, (<-bad).err, "panicked")
	})
}

func TestAModelThatLosesRowsFailsAllItsCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newEcho(t, batch.NewPool(1), batch.Options{})
		e.fault = func(ids tensor.Tensor) tensor.Tensor { return ids.Slice(0, 0, 1) }
		first := e.ask(t.Context(), 0, row(1, 1))
		three := []<-chan outcome{e.ask(t.Context(), 0, row(2, 2)), e.ask(t.Context(), 0, row(3, 2)), e.ask(t.Context(), 0, row(4, 2))}
		succeed(t, first)
		for _, caller := range three {
			dagtest.ExpectError(t, (<-caller).err, `output "a" has 1 rows for a batch of 3`)
		}
	})
}
