package dag

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/tutti-gateway/tutti/tensor"
)

// planRelay finds the steps that take a streaming step's pieces as they come. Any other waits for the whole.
// A step that may be passed over on an error streams nothing, since what was sent could not be taken back.
func (b *builder) planRelay(source *node) {
	if !source.Traits.Streams || source.ContinueOnError || source.gives.id != 0 || source.follows {
		return
	}
	source.settled = map[*node]bool{b.nodes[0]: true}
	for queue := slices.Clone(source.after); len(queue) > 0; queue = queue[1:] {
		if n := queue[0]; !source.settled[n] {
			source.settled[n] = true
			queue = append(queue, n.after...)
		}
	}
	flowing := map[*node]bool{source: true}
	for _, n := range b.order {
		if !slices.ContainsFunc(n.after, func(earlier *node) bool { return flowing[earlier] }) {
			continue
		}
		waits := slices.ContainsFunc(n.after, func(earlier *node) bool { return !flowing[earlier] && !source.settled[earlier] })
		chooses := slices.ContainsFunc(n.links, func(l link) bool { return len(l.from) > 1 })
		judges := slices.ContainsFunc(n.tests, func(l link) bool { return flowing[l.from[0].node] })
		able := !waits && !chooses && !judges && !n.ContinueOnError && n.gives.id == 0 && n.reads.id == 0
		switch each := n.EachChunk && source.Traits.Decoupled; {
		case able && (each || n.Hooks.NewFollower != nil):
			flowing[n], n.follows, source.followers = true, each, append(source.followers, n)
		case each:
			b.faults.Addf(n.At, "step %q runs on each response of %q, so its other inputs must come from steps that %[2]q waits for", n.Name, source.Name)
		}
	}
}

// relay takes the pieces of one call through the step's followers, to the outputs of the plan.
type relay struct {
	*run
	source    *node
	call      *call
	followers []*node
	states    map[[2]int]Follower  // by node and row
	kept      map[*node]*Collector // for the followers that run on each response
	out       []tensor.Tensor      // what the piece under way has given so far
	unheard   error                // why the plan's own caller takes no more pieces
}

// newRelay returns nil if nobody has use for a step's pieces. Otherwise it sets the call's PiecesOnly.
func (r *run) newRelay(n *node, c *call) *relay {
	if n.settled == nil || r.req.Emit == nil && !n.Traits.Decoupled {
		return nil
	}
	y := &relay{run: r, source: n, call: c, states: map[[2]int]Follower{}, kept: map[*node]*Collector{}}
	for _, f := range n.followers {
		if wanted := r.demand.steps[f.id].outputs; wanted != nil && (f.follows || r.req.Emit != nil) {
			y.followers = append(y.followers, f)
			if f.follows {
				y.kept[f] = NewCollector(&Request{Outputs: wanted, ChunksOnly: y.needsNoWhole(f)})
			}
		}
	}
	if r.req.Emit == nil && len(y.followers) == 0 {
		return nil
	}
	c.ChunksOnly = n.Traits.Decoupled && y.needsNoWhole(n)
	return y
}

func (y *relay) needsNoWhole(n *node) bool {
	chosen := func(l link) bool {
		return len(l.from) > 1 && slices.ContainsFunc(l.from, func(s slot) bool { return s.node == n })
	}
	return y.req.ChunksOnly && !slices.ContainsFunc(y.plan.links, chosen) &&
		!slices.ContainsFunc(y.demand.steps[n.id].readers, func(reader *node) bool { return !reader.follows })
}

// followerError is a follower's fault on its way out through the step that emitted.
type followerError struct{ error }

func (e followerError) Unwrap() error { return e.error }

// stream runs the step, and files the answers of the followers that ran on each response.
func (y *relay) stream(ctx context.Context) ([]Row, error) {
	y.call.Emit = func(i int, values []tensor.Tensor) error {
		row := y.call.origin(i)
		if y.failed(row) {
			return nil
		}
		y.give(y.source, row, values)
		err := y.feed(ctx, y.followers, row, map[*node][]tensor.Tensor{y.source: values})
		switch fault, ok := errors.AsType[followerError](err); {
		case err == nil:
			return y.flush(row)
		case y.unheard != nil:
			return y.unheard
		case ok && ctx.Err() == nil: // it costs only its row, if the caller has use for the others
			y.out = nil
			y.fail(row, fault.error)
			return y.stopped()
		}
		return err
	}
	rows, err := Stream(ctx, y.source, &y.call.Request)
	for f, kept := range y.kept {
		step := &y.steps[f.id]
		step.rows = make([]Row, y.call.size)
		step.done = true
		for row := range step.rows {
			step.rows[row] = kept.Row(row)
			if step.rows[row].Err != nil && err == nil {
				y.fail(row, f.blame(step.rows[row].Err))
			}
		}
	}
	return rows, err
}

// feed runs the first of some followers on a piece, and the others on each piece that this gives.
func (y *relay) feed(ctx context.Context, followers []*node, row int, piece map[*node][]tensor.Tensor) error {
	if len(followers) == 0 {
		return y.flush(row)
	}
	f := followers[0]
	in, ready := y.inputs(f, row, piece)
	if !ready {
		return y.feed(ctx, followers[1:], row, piece)
	}
	next := func(_ int, values []tensor.Tensor) error {
		if f.follows {
			if err := y.kept[f].Add(row, values); err != nil {
				return err
			}
		}
		y.give(f, row, values)
		further := maps.Clone(piece)
		further[f] = values
		return y.feed(ctx, followers[1:], row, further)
	}
	var err error
	if f.follows {
		err = y.runOn(ctx, f, in, next)
	} else {
		key := [2]int{f.id, row}
		if y.states[key] == nil {
			y.states[key] = f.Hooks.NewFollower()
		}
		var values []tensor.Tensor
		values, err = y.states[key](in)
		if err == nil {
			return next(0, values)
		}
	}
	if _, blamed := errors.AsType[followerError](err); err != nil && !blamed {
		err = followerError{f.blame(err)}
	}
	return err
}

func (y *relay) runOn(ctx context.Context, f *node, in []tensor.Tensor, emit func(int, []tensor.Tensor) error) error {
	req := y.request(f)
	req.Rows = []Row{{Values: in}}
	req.Partial = false
	req.Caller.Admitted = true
	req.Emit = emit
	req.ChunksOnly = f.Traits.Decoupled
	rows, err := Stream(ctx, f, &req)
	if inner, ok := errors.AsType[*RowError](err); ok {
		return inner.Err
	} else if err != nil {
		return err
	}
	return rows[0].Err
}

// inputs returns a follower's, and reports whether the piece has what it needs.
func (y *relay) inputs(f *node, row int, piece map[*node][]tensor.Tensor) ([]tensor.Tensor, bool) {
	if holds, _ := y.holds(f, f.reads, row); !holds { // the step itself reports a fault of its condition
		return nil, false
	}
	in := make([]tensor.Tensor, len(f.links))
	fresh := false
	for port, l := range f.links {
		if len(l.from) == 0 {
			continue
		}
		if s := l.from[0]; y.source.settled[s.node] {
			in[port] = y.value(&l, f.reads, row)
		} else if values := piece[s.node]; values != nil {
			in[port] = values[s.port]
			fresh = fresh || !in[port].Absent()
		}
		if in[port].Absent() && !f.Inputs[port].Optional {
			return nil, false
		}
	}
	return in, fresh
}

// give notes a step's piece for the outputs that take it. Where an output chooses, the earlier choices must be
// known to be absent.
func (y *relay) give(n *node, row int, values []tensor.Tensor) {
	for port, l := range y.plan.links {
		at := slices.IndexFunc(l.from, func(s slot) bool { return s.node == n })
		if at < 0 || !y.demand.outputs[port] || y.req.Emit == nil || values[l.from[at].port].Absent() ||
			slices.ContainsFunc(l.from[:at], func(s slot) bool { return !y.source.settled[s.node] }) ||
			!y.value(&link{from: l.from[:at]}, n.gives, row).Absent() {
			continue
		}
		if y.out == nil {
			y.out = make([]tensor.Tensor, len(y.plan.outputs))
		}
		y.out[port] = values[l.from[at].port]
	}
}

func (y *relay) flush(row int) error {
	out := y.out
	y.out = nil
	if out == nil {
		return nil
	}
	y.unheard = y.req.Emit(y.first+row, out)
	return y.unheard
}
