package cache

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/memory"
)

// maxJoined is the most rows of a shared call that a smaller request waits for. Beyond it, computing a row again is quicker.
const maxJoined = 256

// A sharedCall is one call of the step that several callers may wait for, so that a row is not computed twice at once.
// It runs on its own context, which ends when the last of them leaves.
type sharedCall struct {
	size, priority int
	cancel         context.CancelFunc
	waiters        int // guarded by the step's mu; at 0 nobody may join

	done chan struct{} // closed once rows or err is set
	rows []dag.Row
	err  error
}

// sharedRow is one row of a sharedCall.
type sharedRow struct {
	call *sharedCall
	row  int
}

// assignment says which shared calls answer the missing rows of a request.
type assignment struct {
	own     *sharedCall   // the call that this request starts
	ownRows []int         // the rows that own must compute
	sources []sharedRow   // by row; zero for one that needs no call
	awaited []*sharedCall // the calls to wait for, with own first if it has rows
}

// computeShared waits for the missing rows that others have under way, and starts a shared call for the rest.
func (c *call) computeShared(ctx context.Context, missing []int) error {
	sharedCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	own := &sharedCall{priority: c.req.Caller.Priority, cancel: cancel, waiters: 1, done: make(chan struct{})}
	assigned := c.assign(own, missing)
	traceCount(ctx, "tutti.cache.shared", len(missing)-len(assigned.ownRows))
	defer c.leave(assigned.awaited)

	var subset *dag.Subset
	if len(assigned.ownRows) == 0 {
		cancel()
	} else {
		var keys []key
		subset, keys = c.subset(assigned.ownRows)
		detached, stopTracing := detach(sharedCtx, &subset.Request)
		defer stopTracing()
		go c.runShared(detached, own, &subset.Request, keys)
	}

	for _, shared := range assigned.awaited {
		select {
		case <-shared.done:
		case <-ctx.Done():
			return ctx.Err()
		}
		if shared == own && own.err != nil {
			lost := slices.DeleteFunc(slices.Clone(missing), func(i int) bool { return assigned.sources[i].call != own })
			if err := c.handleFailure(ctx, subset, lost, own.err); err != nil {
				return err
			}
		}
	}
	return c.collect(ctx, &assigned, missing)
}

// collect copies the answers out of shared calls that have ended. A row that failed in another caller's call is
// computed again, since that failure may come from the call's other rows, or from their number.
func (c *call) collect(ctx context.Context, assigned *assignment, missing []int) error {
	var again []int
	for _, i := range missing {
		source := assigned.sources[i]
		if source.call == nil {
			continue
		}
		isOwn := source.call == assigned.own
		if source.call.err == nil && (isOwn || isOwnAnswer(source.call.rows[source.row])) {
			c.answers[i] = cloneRow(source.call.rows[source.row])
		} else if !isOwn {
			again = append(again, i)
		}
	}
	if len(again) == 0 {
		return nil
	}
	if c.Flow == dag.AcrossRows {
		again = missing
	}
	return c.computeAlone(ctx, again)
}

// assign gives each missing row to a call that has it under way, or else to the request's own.
func (c *call) assign(own *sharedCall, missing []int) assignment {
	assigned := assignment{own: own, sources: make([]sharedRow, len(c.keys))}
	joined := map[*sharedCall]bool{own: true}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, i := range missing {
		source, found := c.underWay[c.keys[i]]
		if !found && c.answerFromMemory(i) { // its call has ended since the lookup
			continue
		}
		if !found || !c.mayJoin(source.call) {
			source = sharedRow{call: own, row: len(assigned.ownRows)}
			assigned.ownRows = append(assigned.ownRows, i)
			c.underWay[c.keys[i]] = source
		} else if !joined[source.call] {
			joined[source.call] = true
			assigned.awaited = append(assigned.awaited, source.call)
			source.call.waiters++
		}
		assigned.sources[i] = source
	}
	own.size = len(assigned.ownRows)
	if own.size > 0 {
		assigned.awaited = slices.Insert(assigned.awaited, 0, own)
	}
	return assigned
}

// answerFromMemory fills in a row that has a fresh entry and stands by itself, and reports whether it did.
func (c *call) answerFromMemory(row int) bool {
	if c.Flow == dag.AcrossRows {
		return false
	}
	e := c.getFromMemory(c.keys[row])
	if e == nil || c.drift.freshness(e.row) != fresh {
		return false
	}
	c.answers[row] = cloneRow(e.row)
	return true
}

// mayJoin reports whether a call is still wanted, and would not keep this request waiting longer than its own would.
func (c *call) mayJoin(shared *sharedCall) bool {
	return shared.waiters > 0 && shared.priority >= c.req.Caller.Priority && shared.size <= max(maxJoined, len(c.keys))
}

func (c *call) runShared(ctx context.Context, shared *sharedCall, req *dag.Request, keys []key) {
	defer close(shared.done)
	ctx, release := memory.Detach(ctx)
	defer release()
	shared.rows, shared.err = c.compute(ctx, req, keys)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, k := range keys {
		if c.underWay[k].call == shared {
			delete(c.underWay, k)
		}
	}
}

// leave stops the calls that nobody else waits for, and sees them end, since the plan may close after that.
func (c *call) leave(awaited []*sharedCall) {
	c.mu.Lock()
	abandoned := slices.DeleteFunc(awaited, func(shared *sharedCall) bool {
		shared.waiters--
		return shared.waiters > 0
	})
	c.mu.Unlock()
	for _, shared := range abandoned {
		shared.cancel()
	}
	for _, shared := range abandoned {
		<-shared.done
	}
}

// detach lets a request outlive its caller. It copies what the caller may reuse, and returns a context whose dag.Trace
// reports to the caller's only until stopTracing is called.
func detach(ctx context.Context, req *dag.Request) (_ context.Context, stopTracing func()) {
	req.Emit = nil
	req.Parameters = maps.Clone(req.Parameters)
	req.Outputs = slices.Clone(req.Outputs)

	var mu sync.RWMutex
	stopped := false
	unlessStopped := func(observe func()) {
		mu.RLock()
		defer mu.RUnlock()
		if !stopped {
			observe()
		}
	}
	trace := dag.TraceOf(ctx)
	if stepDone := trace.StepDone; stepDone != nil {
		trace.StepDone = func(step string, took time.Duration) {
			unlessStopped(func() { stepDone(step, took) })
		}
	}
	if stepOutput := trace.StepOutput; stepOutput != nil {
		trace.StepOutput = func(step string, ports []dag.Port, rows []dag.Row) {
			unlessStopped(func() { stepOutput(step, ports, rows) })
		}
	}
	return dag.WithTrace(ctx, trace), func() {
		mu.Lock()
		defer mu.Unlock()
		stopped = true
	}
}
