package dag

import "context"

// A turn is one slice's place in line. Two slices are under way at a time, so that the second is prepared while the
// first is in a model. It follows the first from step to step, so each step still gets its slices singly and in order.
// A nil turn is that of work which is not sliced.
type turn struct {
	own, before *progress // before is nil for the first slice
	ended       chan struct{}
	err         error
}

// progress has channels that are closed on success. A slice that fails has the next one cancelled instead.
type progress struct {
	passed   map[*node]chan struct{}
	finished chan struct{}
}

// inTurns runs the slices of size rows through some steps, and returns the error of the first slice that has one.
// count gives the length of the slice that starts at a row.
func inTurns(ctx context.Context, steps []*node, size int, count func(from int) int, run func(ctx context.Context, t *turn, from, to int) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var last *turn
	for next := 0; next < size; {
		from := next
		to := next + count(next)
		t := newTurn(steps, last)
		go func() {
			defer close(t.ended)
			t.err = guarded(func() error { return run(ctx, t, from, to) })
			if t.err == nil {
				close(t.own.finished)
			}
		}()
		if last != nil {
			<-last.ended
			if last.err != nil {
				cancel()
				<-t.ended
				return last.err
			}
		}
		next = to
		last = t
	}
	<-last.ended
	return last.err
}

func newTurn(steps []*node, last *turn) *turn {
	t := &turn{own: &progress{make(map[*node]chan struct{}, len(steps)), make(chan struct{})}, ended: make(chan struct{})}
	for _, n := range steps {
		t.own.passed[n] = make(chan struct{})
	}
	if last != nil {
		t.before = last.own
	}
	return t
}

// enter waits until the slice before has passed a step or, if others would see what it does, has finished.
func (t *turn) enter(ctx context.Context, n *node, seen bool) error {
	switch {
	case t == nil || t.before == nil:
		return nil
	case seen:
		return t.lead(ctx)
	}
	return await(ctx, t.before.passed[n])
}

// lead waits until the slice before has finished.
func (t *turn) lead(ctx context.Context) error {
	if t == nil || t.before == nil {
		return nil
	}
	return await(ctx, t.before.finished)
}

// pass lets the next slice into a step.
func (t *turn) pass(n *node) {
	if t != nil {
		close(t.own.passed[n])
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
