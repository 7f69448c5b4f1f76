package dag

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
)

const (
	// MaxPieces is the most pieces that one step may make of one row of a request.
	MaxPieces = 4096
	// maxSlicePieces bounds the pieces of all rows that run together.
	maxSlicePieces = 1 << 18
)

// call is one execution of one step, on a span of the rows of its level: for Gather, the outer one.
type call struct {
	Request
	level      *node
	from, size int
	turn       *turn // among the slices of its level's pieces
	// origins has, for each row of the request, its place in the span. It is nil while no row has been left out.
	origins []int
}

// origin returns the row of the level that a row of the request stands for.
func (c *call) origin(i int) int {
	if c.origins == nil {
		return c.from + i
	}
	return c.from + c.origins[i]
}

// execute runs one step on the rows that reach it, and stores its result.
func (r *run) execute(ctx context.Context, n *node) (err error) {
	defer Recover(&err)
	level := n.reads
	if n.Flow == Gather {
		level = n.gives
	}
	switch size := len(r.steps[level.id].rows); {
	case r.steps[n.id].done:
		return nil
	case n.Flow == RowWise && level.id != 0 && size > r.plan.sliceRows:
		return r.executeInSlices(ctx, n, size)
	default:
		return r.executeSpan(ctx, n, &call{level: level, size: size})
	}
}

func (r *run) executeSpan(ctx context.Context, n *node, c *call) (err error) {
	// What is done to the world, or sent to the caller, could not be taken back if the slice before were to fail.
	seen := n.Traits.Impure || n.Traits.Decoupled || n.Traits.Streams && r.req.Emit != nil
	if err := cmp.Or(r.turn.enter(ctx, n, seen), c.turn.enter(ctx, n, seen), ctx.Err()); err != nil {
		return fmt.Errorf("before step %q: %w", n.Name, err)
	}
	c.Request = r.request(n)
	c.Caller.Admitted = c.Caller.Admitted || r.first+c.from > 0
	refused := r.prepare(n, c)
	if err := r.stopped(); err != nil {
		return err
	}
	var rows []Row
	if len(c.Rows) > 0 {
		rows, err = r.invoke(ctx, n, c)
		if err != nil {
			return err
		}
	}
	// The slices of pieces share their rows' errors and notes, so they give those in order.
	if c.turn != nil && (refused != nil || slices.ContainsFunc(rows, func(row Row) bool { return row.Err != nil || row.Notes != nil })) {
		if err := c.turn.lead(ctx); err != nil {
			return err
		}
	}
	r.store(n, c, rows, refused)
	return r.stopped()
}

// request returns what every call of a step has, without its rows.
func (r *run) request(n *node) Request {
	req := *r.req
	req.Rows = nil
	req.Emit = nil
	req.ChunksOnly = false
	req.Scope.AtMostOnce = req.Scope.AtMostOnce || n.hasEffects()
	req.Scope.MarksWanted = req.Scope.MarksWanted || n.marksWanted
	req.Outputs = r.demand.steps[n.id].outputs
	req.Partial = req.Partial || n.ContinueOnError
	req.Scope.Metrics = n.label
	req.Scope.Siblings = r.plan.set
	return req
}

// invoke calls a step. Its error ends the run; what only costs the step's rows is put in those.
func (r *run) invoke(ctx context.Context, n *node, c *call) (rows []Row, err error) {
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
		if !c.Partial { // number the row as our own caller does
			return nil, &RowError{r.first + r.root(c.origin(inner.Row), c.level), n.blame(err)}
		}
	}
	if !c.Partial || ctx.Err() != nil {
		return nil, n.blame(err)
	}
	return slices.Repeat([]Row{{Err: err}}, len(c.Rows)), nil
}

// store files a step's rows under the rows of its level. The rows in refused failed before the step saw them.
func (r *run) store(n *node, c *call, rows []Row, refused map[int]error) {
	if c.origins != nil {
		spread := make([]Row, c.size)
		for i, row := range rows {
			spread[c.origins[i]] = row
		}
		for i, err := range refused {
			spread[i].Err = err
		}
		rows = spread
	}
	if n.Flow == FanOut {
		r.limitPieces(n, rows)
	}
	for i := range rows {
		row := &rows[i]
		if len(row.Notes) > 0 {
			r.note(r.root(c.from+i, c.level), n, row.Notes...)
		}
		switch {
		case row.Err == nil:
		case n.ContinueOnError:
			r.note(r.root(c.from+i, c.level), n, Note{Kind: Failed, Message: row.Err.Error(), Code: CodeOf(row.Err)})
			*row = Row{Values: n.fallback, Err: row.Err}
		default:
			r.fail(r.root(c.from+i, c.level), n.blame(row.Err))
			*row = Row{Err: row.Err}
		}
	}
	switch step := &r.steps[n.id]; {
	case n.Flow == FanOut:
		r.storePieces(n, c, rows)
	case c.turn == nil:
		step.rows = rows
	default:
		copy(step.rows[c.from:], rows)
	}
}

// limitPieces fails the rows that have too many pieces.
func (r *run) limitPieces(n *node, rows []Row) {
	counts := make([]int, len(r.out))
	total := 0
	for i := range rows {
		count := &counts[r.root(i, n.reads)]
		*count += len(rows[i].Pieces)
		switch {
		case *count > MaxPieces:
			rows[i] = Row{Err: Errorf(TooLarge, "it made %d pieces of one row, and the limit is %d", *count, MaxPieces)}
		case total+len(rows[i].Pieces) > maxSlicePieces:
			rows[i] = Row{Err: Errorf(TooLarge, "it made more than %d pieces at once: send fewer rows in a request", maxSlicePieces)}
		}
		total += len(rows[i].Pieces)
	}
}

func (r *run) storePieces(n *node, c *call, rows []Row) {
	step := &r.steps[n.id]
	step.ran = make([]bool, len(rows))
	for i := range c.Rows {
		step.ran[c.origin(i)] = rows[c.origin(i)].Err == nil
	}
	for i, row := range rows {
		for _, piece := range row.Pieces {
			step.rows = append(step.rows, Row{Values: piece})
			step.parents = append(step.parents, i)
		}
	}
}
