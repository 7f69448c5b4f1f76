package dag

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/tensor"
)

// relay takes the chunks of one call of a streaming step through the step's followers, to the outputs of the plan.
//
// A follower is one of two sorts. One with Hooks.NewFollower turns chunks into chunks, and is later run on the whole as
// usual. One that runsPerResponse is called for each response of a decoupled step, and its answers are joined.
type relay struct {
	*run
	source    *node
	call      *stepCall
	followers []*node // the source's followers that this run needs

	followerStates map[followerRow]Follower
	collectors     map[*node]*Collector // for the followers that run per response
	pendingChunk   []tensor.Tensor      // what the chunk under way has given the plan's outputs so far
	emitErr        error                // why the plan's own caller takes no more chunks
}

type followerRow struct {
	follower *node
	row      int
}

// chunkValues is what each step has made of one chunk so far.
type chunkValues map[*node][]tensor.Tensor

// chunkFunc takes the next chunk of one step and one row.
type chunkFunc func(values []tensor.Tensor) error

// followerError is a follower's error on its way out through the step that emitted.
type followerError struct{ error }

func (e followerError) Unwrap() error { return e.error }

// newRelay returns nil if nobody has use for a step's chunks. Otherwise it also sets the call's ChunksOnly.
func (r *run) newRelay(n *node, c *stepCall) *relay {
	callerStreams := r.req.Emit != nil
	isSource := n.endedBefore != nil
	if !isSource || !callerStreams && !n.Traits.Decoupled {
		return nil
	}
	y := &relay{
		run:            r,
		source:         n,
		call:           c,
		followerStates: map[followerRow]Follower{},
		collectors:     map[*node]*Collector{},
	}
	for _, follower := range n.followers {
		wanted := r.demand.steps[follower.id].outputs
		if wanted == nil {
			continue
		}
		if follower.runsPerResponse {
			y.collectors[follower] = NewCollector(&Request{Outputs: wanted, ChunksOnly: y.onlyChunksAreRead(follower), ctx: c.ctx})
		}
		if follower.runsPerResponse || callerStreams {
			y.followers = append(y.followers, follower)
		}
	}
	if !callerStreams && len(y.followers) == 0 {
		return nil
	}
	c.ChunksOnly = n.Traits.Decoupled && y.onlyChunksAreRead(n)
	return y
}

// onlyChunksAreRead reports whether nothing needs a step's joined answer: not the caller, no output that chooses among
// several tensors, and no later step.
func (y *relay) onlyChunksAreRead(n *node) bool {
	choosesWithStep := func(l link) bool { return len(l.from) > 1 && l.indexOf(n) >= 0 }
	readsWhole := func(reader *node) bool { return !reader.runsPerResponse }
	return y.req.ChunksOnly &&
		!slices.ContainsFunc(y.plan.links, choosesWithStep) &&
		!slices.ContainsFunc(y.demand.steps[n.id].readers, readsWhole)
}

// stream runs the step, and stores the results of the followers that ran per response.
func (y *relay) stream(ctx context.Context) ([]Row, error) {
	y.call.Emit = func(i int, values []tensor.Tensor) error { return y.relayChunk(ctx, y.call.origin(i), values) }
	rows, err := Stream(ctx, y.source, &y.call.Request)

	for follower, collector := range y.collectors {
		result := &y.results[follower.id]
		result.rows = make([]Row, y.call.size)
		result.done = true
		for row := range result.rows {
			result.rows[row] = collector.Row(row)
			if result.rows[row].Err != nil && err == nil {
				y.failRow(row, follower.wrapError(result.rows[row].Err))
			}
		}
	}
	return rows, err
}

// relayChunk passes on one chunk of the source. Its error ends the source's call.
func (y *relay) relayChunk(ctx context.Context, row int, values []tensor.Tensor) error {
	if y.hasFailed(row) {
		return nil
	}
	y.addToChunk(y.source, row, values)
	err := y.feed(ctx, y.followers, row, chunkValues{y.source: values})
	if err == nil {
		return y.flush(row)
	}
	if y.emitErr != nil {
		return y.emitErr
	}
	failure, isFollowers := errors.AsType[followerError](err)
	if !isFollowers || ctx.Err() != nil {
		return err
	}
	// A follower's error costs only its row, if the caller has use for the others.
	y.pendingChunk = nil
	y.failRow(row, failure.error)
	return y.abortErr()
}

// feed runs the first of some followers on a chunk, and the others on each chunk that this gives.
func (y *relay) feed(ctx context.Context, followers []*node, row int, chunk chunkValues) error {
	if len(followers) == 0 {
		return y.flush(row)
	}
	follower := followers[0]
	inputs, ready := y.followerInputs(follower, row, chunk)
	if !ready {
		return y.feed(ctx, followers[1:], row, chunk)
	}
	feedRest := func(values []tensor.Tensor) error {
		y.addToChunk(follower, row, values)
		extended := maps.Clone(chunk)
		extended[follower] = values
		return y.feed(ctx, followers[1:], row, extended)
	}

	if follower.runsPerResponse {
		return asFollowerError(follower, y.runOnResponse(ctx, follower, row, inputs, feedRest))
	}
	key := followerRow{follower, row}
	if y.followerStates[key] == nil {
		y.followerStates[key] = follower.Hooks.NewFollower()
	}
	values, err := y.followerStates[key](inputs)
	if err != nil {
		return asFollowerError(follower, err)
	}
	return feedRest(values)
}

// asFollowerError marks an error as a follower's, unless it is nil or a later follower has already marked it.
func asFollowerError(follower *node, err error) error {
	if _, marked := errors.AsType[followerError](err); err == nil || marked {
		return err
	}
	return followerError{follower.wrapError(err)}
}

// runOnResponse calls a follower with one response. It collects each chunk of the answer, and then gives it to emit.
func (y *relay) runOnResponse(ctx context.Context, follower *node, row int, inputs []tensor.Tensor, emit chunkFunc) error {
	req := y.baseRequest(follower)
	req.Rows = []Row{{Values: inputs}}
	req.Partial = false
	req.Caller.Admitted = true
	req.ChunksOnly = follower.Traits.Decoupled
	req.Emit = func(_ int, values []tensor.Tensor) error {
		if err := y.collectors[follower].Add(row, values); err != nil {
			return err
		}
		return emit(values)
	}
	// A stream may have any number of responses, so what the follower charges for one must not stay.
	var tab memory.Tab
	tab.Open(ctx, memory.From(ctx))
	defer tab.Close()
	req.ctx = &tab
	rows, err := Stream(&tab, follower, &req)
	if failed, ok := errors.AsType[*RowError](err); ok {
		return failed.Err
	}
	if err != nil {
		return err
	}
	return rows[0].Err
}

// followerInputs returns a follower's inputs for a chunk. It reports whether the follower has all that it needs, and
// something new among that.
func (y *relay) followerInputs(follower *node, row int, chunk chunkValues) (inputs []tensor.Tensor, ready bool) {
	// An error of the condition is reported when the step itself runs.
	if holds, _ := y.conditionHolds(follower, follower.inputLevel, row); !holds {
		return nil, false
	}
	inputs = make([]tensor.Tensor, len(follower.links))
	for port, l := range follower.links {
		if len(l.from) == 0 {
			continue
		}
		source := l.from[0]
		if y.source.endedBefore[source.node] {
			inputs[port] = y.value(&l, follower.inputLevel, row)
		} else if values := chunk[source.node]; values != nil {
			inputs[port] = values[source.port]
			ready = ready || !inputs[port].Absent()
		}
		if inputs[port].Absent() && !follower.Inputs[port].Optional {
			return nil, false
		}
	}
	return inputs, ready
}

// addToChunk puts a step's chunk in the pending chunk, for the outputs of the plan that take it.
func (y *relay) addToChunk(n *node, row int, values []tensor.Tensor) {
	if y.req.Emit == nil {
		return
	}
	for port, l := range y.plan.links {
		at := l.indexOf(n)
		if at < 0 || !y.demand.outputs[port] {
			continue
		}
		value := values[l.from[at].port]
		if value.Absent() || !y.knownAbsent(l.from[:at], n.outputLevel, row) {
			continue
		}
		if y.pendingChunk == nil {
			y.pendingChunk = make([]tensor.Tensor, len(y.plan.outputs))
		}
		y.pendingChunk[port] = value
	}
}

// knownAbsent reports whether an output's earlier choices come from steps that have ended and left them absent.
func (y *relay) knownAbsent(choices []outputRef, level *node, row int) bool {
	for _, choice := range choices {
		if !y.source.endedBefore[choice.node] {
			return false
		}
	}
	return y.value(&link{from: choices}, level, row).Absent()
}

// flush sends the pending chunk, if there is one, to the plan's caller.
func (y *relay) flush(row int) error {
	chunk := y.pendingChunk
	if chunk == nil {
		return nil
	}
	y.pendingChunk = nil
	y.emitErr = y.req.Emit(y.first+row, chunk)
	return y.emitErr
}
