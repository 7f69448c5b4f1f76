package dag

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/dag/memory"
)

// stepCall is one call of one step. It covers a span of the rows of a level, which is all of them unless there are
// very many pieces. The level is that of the step's inputs, or of its outputs for a Gather step.
type stepCall struct {
	Request
	level      *node
	from, size int        // the span
	gate       *sliceGate // among the spans of many pieces, or nil
	// origins has the place in the span of each of the Request's rows, or is nil while no row has been left out.
	origins []int
	tab     memory.Tab
}

// origin returns the row of the level that one of the call's rows stands for.
func (c *stepCall) origin(i int) int {
	if c.origins == nil {
		return c.from + i
	}
	return c.from + c.origins[i]
}

// execute runs one step on the rows that reach it, and stores its result.
func (r *run) execute(ctx context.Context, n *node) (err error) {
	defer Recover(&err)
	if r.results[n.id].done {
		return nil
	}
	level := n.inputLevel
	if n.Flow == Gather {
		level = n.outputLevel
	}
	size := len(r.results[level.id].rows)
	if n.Flow == RowWise && !level.isInputs() && size > 1 && size > r.spanLength(n) {
		return r.executeInSlices(ctx, n, size)
	}
	return r.executeSpan(ctx, n, &stepCall{level: level, size: size})
}

// executeSpan makes one call of a step: it waits for the previous slice, prepares the rows, invokes the step and stores
// the answers.
func (r *run) executeSpan(ctx context.Context, n *node, c *stepCall) (err error) {
	// Side effects, and chunks that the caller has got, could not be taken back if the previous slice were to fail.
	emits := n.Traits.Streams && r.req.Emit != nil
	irreversible := n.Traits.Impure || n.Traits.Decoupled || emits
	if err := cmp.Or(r.gate.enter(ctx, n, irreversible), c.gate.enter(ctx, n, irreversible), ctx.Err()); err != nil {
		return fmt.Errorf("before step %q: %w", n.Name, err)
	}

	c.Request = r.baseRequest(n)
	c.Caller.Admitted = c.Caller.Admitted || r.first+c.from > 0
	refused := r.prepare(n, c)
	if err := r.abortErr(); err != nil {
		return err
	}
	var rows []Row
	if len(c.Rows) > 0 {
		rows, err = r.invokeCharged(ctx, n, c)
		if err != nil {
			return err
		}
	}

	// Spans of pieces add errors and notes to the same rows of the request, and must do so in order.
	if c.gate != nil && (refused != nil || slices.ContainsFunc(rows, hasErrorOrNotes)) {
		if err := c.gate.awaitPrevious(ctx); err != nil {
			return err
		}
	}
	r.store(n, c, rows, refused)
	return r.abortErr()
}

func hasErrorOrNotes(row Row) bool { return row.Err != nil || row.Notes != nil }

// baseRequest returns the request for a step, without its rows.
func (r *run) baseRequest(n *node) Request {
	req := *r.req
	req.Rows = nil
	req.Emit = nil
	req.Caller.Tokens = r.tokens
	req.ChunksOnly = false
	req.Outputs = r.demand.steps[n.id].outputs
	req.Partial = req.Partial || n.ContinueOnError
	req.Scope.AtMostOnce = req.Scope.AtMostOnce || n.hasEffects()
	req.Scope.MarksWanted = req.Scope.MarksWanted || n.marksWanted
	req.Scope.Metrics = n.metrics
	req.Scope.Siblings = r.plan.set
	return req
}

// invoke calls a step, and returns an error only to end the run. If the call fails and the caller has use for its other
// rows, the error goes in each of the call's rows instead.
func (r *run) invoke(ctx context.Context, n *node, c *stepCall) (rows []Row, err error) {
	if relay := r.newRelay(n, c); relay != nil {
		rows, err = relay.stream(ctx)
	} else {
		rows, err = n.Run(ctx, &c.Request)
	}
	if err == nil {
		return rows, nil
	}

	if follower, ok := errors.AsType[followerError](err); ok {
		return nil, follower.error
	}
	if inner, ok := errors.AsType[*RowError](err); ok && inner.Row < len(c.Rows) {
		err = inner.Err
		if !c.Partial {
			requestRow := r.first + r.sliceRow(c.origin(inner.Row), c.level)
			return nil, &RowError{Row: requestRow, Err: n.wrapError(err)}
		}
	}
	if !c.Partial || ctx.Err() != nil {
		return nil, n.wrapError(err)
	}
	return slices.Repeat([]Row{{Err: err}}, len(c.Rows)), nil
}
