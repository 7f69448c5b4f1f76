package retry_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tutti-gateway/tutti/dag/retry"
)

func TestABudgetGrowsWithTimeAndAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := retry.NewBudget()
		expect := func(when string, want int) {
			t.Helper()
			got := 0
			for budget.Take() {
				got++
			}
			if got != want {
				t.Errorf("%s, it had %d calls, want %d", when, got, want)
			}
		}
		expect("at first", 128)
		time.Sleep(time.Second)
		expect("after a second", 20)
		budget.Earn(50)
		expect("after 50 answers", 10)
		budget.Earn(1_000_000)
		time.Sleep(time.Hour)
		expect("at most", 128)
		time.Sleep(time.Hour)
		for range 1000 {
			budget.Charge()
		}
		expect("after many bad rows", 64)
	})
}

func TestSearchesDoNotMultiplyWithinEachOther(t *testing.T) {
	failure := errors.New("the model failed")
	fail := func(_, _ int, failure error) error { return failure }
	var outerCalls, innerCalls int
	inner := retry.Search{Budget: retry.NewBudget(), Fail: fail, Try: func(context.Context, int, int) (error, error) {
		innerCalls++
		return failure, nil
	}}
	outer := retry.Search{Budget: retry.NewBudget(), Fail: fail, Try: func(ctx context.Context, from, to int) (error, error) {
		outerCalls++
		return inner.Run(ctx, from, to, failure), nil
	}}
	if err := outer.Run(t.Context(), 0, 64, failure); !errors.Is(err, failure) || outerCalls != 6 || innerCalls != 0 {
		t.Errorf("got %v after %d outer and %d inner calls", err, outerCalls, innerCalls)
	}
}
