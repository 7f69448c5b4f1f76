package retry

import (
	"context"
	"fmt"

	"github.com/tutti-gateway/tutti/dag"
)

// hopelessAfter is how many bad rows in a row make a search doubt that any row is good.
const hopelessAfter = 16

// MayBeFaultOfRow reports whether an error of a call could come from one of its rows, or from their number.
func MayBeFaultOfRow(err error) bool {
	code := dag.CodeOf(err)
	return code == dag.Invalid || code == dag.Internal || code == dag.TooLarge
}

// Search finds which of one request's rows made a call fail, by running them again in halves. It makes one call at a
// time, on the request's goroutine, so it holds no slot of the model between calls or while it waits for the budget.
type Search struct {
	Budget *Budget
	// Slots is how many calls the model runs at once. All its searches together hold a quarter of them, or one.
	Slots int
	// Partial is that of the request. With it the search waits for the budget, and without it gives up.
	Partial bool

	// Try runs the rows from one index up to another, and keeps their answers.
	// failure is an error that one of those rows may have caused, and err is one that ends the search.
	Try func(ctx context.Context, from, to int) (failure, err error)
	// Fail gives some rows an error. One that it returns ends the search, as it should unless the request is Partial.
	Fail func(from, to int, failure error) error

	bad       int // the rows that have failed alone
	badInARow int // those of them since the last call that succeeded
}

// searchingKey marks the context of a search's calls.
type searchingKey struct{}

// Run settles each of the rows from one index up to another, which have failed together.
func (s *Search) Run(ctx context.Context, from, to int, failure error) error {
	if to-from == 1 {
		s.bad++
		s.badInARow++
		return s.Fail(from, to, failure)
	}

	switch {
	case dag.CodeOf(failure) == dag.TooLarge && s.bad == 0: // the rows may only be too many
		return s.tryHalves(ctx, from, to)
	case !s.Partial && ctx.Value(searchingKey{}) != nil: // an outer search gets to each row
		return s.Fail(from, to, failure)
	case !s.pay(ctx):
		return s.giveUp(ctx, from, to, failure)
	case s.badInARow >= hopelessAfter:
		return s.tryLastRow(ctx, from, to, failure)
	}

	badBefore := s.bad
	err := s.tryHalves(ctx, from, to)
	if err == nil && s.bad == badBefore { // the rows were only too many, so no call was wasted on a bad one
		s.Budget.Earn(rowsPerCall)
	}
	return err
}

// tryLastRow tries the row that is furthest from those that were bad. If it is bad too, it speaks for the others.
func (s *Search) tryLastRow(ctx context.Context, from, to int, failure error) error {
	if err := s.try(ctx, to-1, to); err != nil {
		return err
	}
	if s.badInARow > 0 {
		return s.giveUp(ctx, from, to-1, failure)
	}
	return s.try(ctx, from, to-1)
}

// pay takes one split from the budget, and reports whether it has.
func (s *Search) pay(ctx context.Context) bool {
	if s.Partial {
		return s.Budget.await(ctx, searchCapacity)
	}
	return s.Budget.take(searchCapacity)
}

func (s *Search) giveUp(ctx context.Context, from, to int, failure error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return s.Fail(from, to, fmt.Errorf("%w (the fault may be another row's: too many fail to try each alone)", failure))
}

func (s *Search) tryHalves(ctx context.Context, from, to int) error {
	middle := (from + to) / 2
	if err := s.try(ctx, from, middle); err != nil {
		return err
	}
	return s.try(ctx, middle, to)
}

// try runs some rows, and searches them if they fail.
func (s *Search) try(ctx context.Context, from, to int) error {
	var failure, err error
	waitErr := s.Budget.inSearchSlot(ctx, s.Slots, func() {
		failure, err = s.Try(context.WithValue(ctx, searchingKey{}, true), from, to)
	})
	switch {
	case waitErr != nil:
		return waitErr
	case err != nil:
		return err
	case failure != nil:
		return s.Run(ctx, from, to, failure)
	}
	s.badInARow = 0
	return nil
}
