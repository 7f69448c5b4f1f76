package dag

import "context"

// sliceFunc runs the slice of the rows from one number up to another.
type sliceFunc func(ctx context.Context, gate *sliceGate, from, to int) error

// runSlices runs a number of rows through some steps in slices, and returns the error of the first slice that has one.
// lengthAt gives the length of the slice that starts at a row.
//
// Two slices are under way at a time, so that the second is prepared while the first is in a model.
func runSlices(ctx context.Context, steps []*node, rows int, lengthAt func(from int) int, runSlice sliceFunc) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var previous *sliceGate
	for next := 0; next < rows; {
		from := next
		to := next + lengthAt(next)
		gate := newSliceGate(steps, previous)
		go func() {
			defer close(gate.ended)
			gate.err = recovering(func() error { return runSlice(ctx, gate, from, to) })
			if gate.err == nil {
				close(gate.own.finished)
			}
		}()
		if previous != nil {
			<-previous.ended
			if previous.err != nil {
				cancel()
				<-gate.ended
				return previous.err
			}
		}
		next = to
		previous = gate
	}
	<-previous.ended
	return previous.err
}

// A sliceGate keeps a slice behind the previous one from step to step, so that each step gets its slices singly and in
// order. Work that is not sliced has a nil gate, which never waits.
type sliceGate struct {
	own      *sliceProgress
	previous *sliceProgress // nil for the first slice
	ended    chan struct{}  // closed once err is set
	err      error
}

// sliceProgress has channels that are closed on success. A slice that fails has the next one cancelled instead.
type sliceProgress struct {
	passed   map[*node]chan struct{}
	finished chan struct{}
}

func newSliceGate(steps []*node, previous *sliceGate) *sliceGate {
	own := &sliceProgress{passed: make(map[*node]chan struct{}, len(steps)), finished: make(chan struct{})}
	for _, n := range steps {
		own.passed[n] = make(chan struct{})
	}
	gate := &sliceGate{own: own, ended: make(chan struct{})}
	if previous != nil {
		gate.previous = previous.own
	}
	return gate
}

// enter waits until the previous slice has passed a step or, if the step cannot be undone, has finished altogether.
func (g *sliceGate) enter(ctx context.Context, n *node, irreversible bool) error {
	if g == nil || g.previous == nil {
		return nil
	}
	if irreversible {
		return await(ctx, g.previous.finished)
	}
	return await(ctx, g.previous.passed[n])
}

// awaitPrevious waits until the previous slice has finished.
func (g *sliceGate) awaitPrevious(ctx context.Context) error {
	if g == nil || g.previous == nil {
		return nil
	}
	return await(ctx, g.previous.finished)
}

// pass lets the next slice into a step.
func (g *sliceGate) pass(n *node) {
	if g != nil {
		close(g.own.passed[n])
	}
}

func await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
