package batch_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

const pickyCall = 20 * time.Millisecond

// picky is a model that returns its numbers, and fails on a batch that has a negative one or more than maxRows.
type picky struct {
	*batch.Step
	maxRows int
	calls   atomic.Int64
}

func newPicky(t *testing.T, slots int, options batch.Options) *picky {
	t.Helper()
	column := []batch.Tensor{{Name: "x", DType: tensor.Int64, Axes: []batch.Axis{{Size: tensor.Variable}}}}
	model := batch.Model{Inputs: column, Outputs: column, RowsFirst: true}
	layout, _, err := model.Bind([]dag.Port{{Type: tensor.TypeOf(tensor.Int64)}}, true)
	if err != nil {
		t.Fatal(err)
	}
	options.MaxRows = 64
	p := &picky{maxRows: options.MaxRows}
	p.Step = batch.New(batch.NewPool(slots), layout, options, func(_ context.Context, b batch.Batch) ([]tensor.Tensor, error) {
		p.calls.Add(1)
		time.Sleep(pickyCall)
		if numbers := b.Inputs[0].Int64s(); slices.Min(numbers) < 0 || len(numbers) > p.maxRows {
			return nil, errors.New("the model failed")
		}
		return b.Inputs, nil
	})
	t.Cleanup(func() { _ = p.Close() })
	return p
}

func (p *picky) ask(ctx context.Context, partial bool, numbers ...int64) ([]dag.Row, error) {
	req := &dag.Request{Outputs: []bool{true}, Partial: partial}
	for _, number := range numbers {
		req.Rows = append(req.Rows, dag.Row{Values: []tensor.Tensor{tensor.Scalar(number)}})
	}
	return p.Run(ctx, req)
}

// expectOnlyBadRowsFail asks for some numbers in a partial request.
func (p *picky) expectOnlyBadRowsFail(t *testing.T, numbers ...int64) {
	t.Helper()
	rows, err := p.ask(t.Context(), true, numbers...)
	if err != nil {
		t.Error(err)
	}
	for i, row := range rows {
		if (row.Err != nil) != (numbers[i] < 0) || row.Err == nil && row.Values[0].Int64s()[0] != numbers[i] {
			t.Errorf("row %d, which is %d, got %v", i, numbers[i], row)
		}
	}
}

func TestTheSearchEndsAtTheFirstBadRow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPicky(t, 4, batch.Options{})
		_, err := p.ask(t.Context(), false, slices.Concat(make([]int64, 32), slices.Repeat([]int64{-1}, 32))...)
		failed, ok := errors.AsType[*dag.RowError](err)
		if !ok || failed.Row != 32 || p.calls.Load() != 8 {
			t.Errorf("got %v after %d calls, want row 32 after 8", err, p.calls.Load())
		}
	})
}

func TestASearchThatFindsOnlyBadRowsGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPicky(t, 4, batch.Options{})
		p.expectOnlyBadRowsFail(t, slices.Repeat([]int64{-1}, 640)...)
		if calls := p.calls.Load(); calls > 64 {
			t.Errorf("640 bad rows took %d calls", calls)
		}
		p.expectOnlyBadRowsFail(t, slices.Concat(slices.Repeat([]int64{-1}, 40), make([]int64, 24))...)
	})
}

func TestGoodRowsAreAnsweredAmongBadOnesOfAnyCaller(t *testing.T) {
	for _, options := range []batch.Options{{}, {Direct: true}, {Spread: true}} {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(3, 4))
			p := newPicky(t, 3, options)
			var callers sync.WaitGroup
			for range 60 {
				numbers := make([]int64, 1+random.IntN(1+random.IntN(150)))
				for i := range numbers {
					numbers[i] = random.Int64N(1000) - 100
				}
				callers.Go(func() { p.expectOnlyBadRowsFail(t, numbers...) })
				time.Sleep(time.Duration(random.IntN(10)) * time.Millisecond)
			}
			callers.Wait()
		})
	}
}

func TestAStormOfBadRowsKeepsToTheBudgetAndDelaysNobody(t *testing.T) {
	for _, partial := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			const length = 20 * time.Second
			p := newPicky(t, 4, batch.Options{})
			ctx, cancel := context.WithTimeout(t.Context(), length)
			defer cancel()
			var firstCalls atomic.Int64
			var callers sync.WaitGroup
			for range 12 {
				callers.Go(func() {
					for ctx.Err() == nil {
						firstCalls.Add(1)
						_, _ = p.ask(ctx, partial, slices.Repeat([]int64{-1}, 64)...)
						time.Sleep(time.Second)
					}
				})
			}
			for time.Sleep(time.Second / 2); ctx.Err() == nil; time.Sleep(time.Second / 4) {
				start := time.Now()
				firstCalls.Add(1)
				p.expectOnlyBadRowsFail(t, 1)
				if took := time.Since(start); took > 6*pickyCall {
					t.Errorf("a healthy caller took %s", took)
				}
			}
			callers.Wait()
			const splits = 64 + 21*int64(length/time.Second)
			if repeated := p.calls.Load() - firstCalls.Load(); repeated > 2*splits {
				t.Errorf("%d calls were repeated", repeated)
			}
		})
	}
}

func TestRowsThatAreOnlyTooManyDoNotSpendTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPicky(t, 64, batch.Options{})
		p.maxRows = 1
		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() {
				if _, err := p.ask(t.Context(), false, make([]int64, 640)...); err != nil {
					t.Error(err)
				}
			})
		}
		callers.Wait()
	})
}
