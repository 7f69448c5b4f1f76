package batch

import (
	"context"
	"errors"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/retry"
)

// suspicion is what an item keeps of a call that it was in, and that one of its rows may have made fail.
type suspicion struct {
	// failed is that call, or nil if the row is settled.
	failed *failedCall
	// group, if not nil, keeps the row from sharing a call with any row of another group.
	group *group
}

type failedCall struct {
	err    error
	rows   int
	shared bool // the call had the rows of several callers
}

// group is some rows that may share a call when they run again. Only its address matters.
type group struct{ _ byte }

// recordFailure settles the rows of a call that has failed or, if a row may be the cause, leaves that to their callers.
// The callers are then divided into two groups.
func (s *Step) recordFailure(rows []*item, err error) {
	if !retry.MayBeFaultOfRow(err) || errors.Is(err, errRowCount) {
		for _, it := range rows {
			*it.answer = dag.Row{Err: err}
		}
		return
	}

	halves := [2]*group{new(group), new(group)}
	groups := map[*caller]*group{}
	failed := &failedCall{err: err, rows: len(rows)}
	for _, it := range rows {
		if groups[it.caller] == nil {
			groups[it.caller] = halves[len(groups)%2]
		}
		it.suspicion = suspicion{failed: failed, group: groups[it.caller]}
	}
	failed.shared = len(groups) > 1
	if failed.shared {
		s.limits.Budget.Charge()
	}
}

func isSuspect(it item) bool { return it.failed != nil }

// findBadRows settles those of a caller's rows that were in a failed call. They go through the queue again, so a batch
// gives up its slot when it fails.
func (s *Step) findBadRows(ctx context.Context, c *caller, items []item, answers []dag.Row, partial bool) error {
	if !slices.ContainsFunc(items, isSuspect) {
		return nil
	}
	// A caller may be innocent while its rows fail with those of others, so this part never waits for the budget.
	if err := s.runAgainWhile(ctx, c, items, func(it *item) bool { return it.failed != nil && it.failed.shared }); err != nil {
		return err
	}

	var suspects []item // those of one failed call
	search := retry.Search{
		Budget:  s.limits.Budget,
		Slots:   min(s.pool.Slots(), s.limits.Instances),
		Partial: partial,
		Try: func(ctx context.Context, from, to int) (failure, err error) {
			return s.tryApart(ctx, c, suspects[from:to])
		},
		Fail: func(from, to int, failure error) error { return failRows(suspects[from:to], answers, failure, partial) },
	}
	for _, suspects = range byFailedCall(items) {
		if err := search.Run(ctx, 0, len(suspects), suspects[0].failed.err); err != nil {
			return err
		}
	}
	return nil
}

// runAgainWhile sends the chosen rows through the queue, each in its group, until none is chosen.
func (s *Step) runAgainWhile(ctx context.Context, c *caller, items []item, chosen func(*item) bool) error {
	for {
		var again, others []item
		for _, it := range items {
			if chosen(&it) {
				it.failed = nil
				again = append(again, it)
			} else {
				others = append(others, it)
			}
		}
		if len(again) == 0 {
			return nil
		}
		if err := s.await(ctx, c, again, true); err != nil {
			return err
		}
		copy(items, append(others, again...))
	}
}

// tryApart runs the unsettled ones of some rows with no others, and returns the failure of any that still fails.
// The queue may make several calls of them, so a row that has failed alone is known to be bad, and does not run again.
func (s *Step) tryApart(ctx context.Context, c *caller, items []item) (failure, err error) {
	apart := new(group)
	for i := range items {
		items[i].group = apart
	}
	earlier := map[*failedCall]bool{}
	for _, it := range items {
		earlier[it.failed] = it.failed != nil && it.failed.rows > 1
	}
	if err := s.runAgainWhile(ctx, c, items, func(it *item) bool { return earlier[it.failed] }); err != nil {
		return nil, err
	}
	if at := slices.IndexFunc(items, isSuspect); at >= 0 {
		return items[at].failed.err, nil
	}
	return nil, nil
}

// failRows gives the unsettled ones of some rows an error or, unless the request is partial, returns that of the first.
func failRows(items []item, answers []dag.Row, failure error, partial bool) error {
	for _, it := range items {
		if !isSuspect(it) {
			continue
		}
		*it.answer = dag.Row{Err: failure}
		if partial {
			continue
		}
		for row := range answers {
			if &answers[row] == it.answer {
				return &dag.RowError{Row: row, Err: failure}
			}
		}
	}
	return nil
}

// byFailedCall returns copies of the unsettled rows, with a list for each call in which some have failed.
func byFailedCall(items []item) (lists [][]item) {
	places := map[*failedCall]int{}
	for _, it := range items {
		if !isSuspect(it) {
			continue
		}
		place, known := places[it.failed]
		if !known {
			place = len(lists)
			places[it.failed] = place
			lists = append(lists, nil)
		}
		lists[place] = append(lists[place], it)
	}
	return lists
}
