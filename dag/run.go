package dag

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tutti-gateway/tutti/dag/memory"
)

// Run implements Step. Each step starts when the steps that it reads have ended, and only if a wanted output needs
// it. Unless the request is Partial, the first row that fails ends the run with a *RowError.
func (p *Plan) Run(ctx context.Context, req *Request) ([]Row, error) {
	if p.halted {
		return nil, p.pending
	}
	if !p.opened {
		return nil, fmt.Errorf("ensemble %q has not been opened", p.name)
	}
	if req.Outputs != nil && len(req.Outputs) != len(p.outputs) {
		return nil, fmt.Errorf("ensemble %q has %d outputs, and the request speaks of %d", p.name, len(p.outputs), len(req.Outputs))
	}
	if p.cached == nil {
		return p.compute(ctx, req)
	}

	forCache := *req
	forCache.Scope.Metrics = p.metrics
	if forCache.Outputs == nil {
		forCache.Outputs = p.defaultDemand.outputs
	}
	return p.cached.Run(ctx, &forCache)
}

// compute is Run behind the plan's own cache. It takes a large request through the steps a slice at a time.
func (p *Plan) compute(ctx context.Context, req *Request) ([]Row, error) {
	needed := p.defaultDemand
	if req.Outputs != nil && !slices.Equal(req.Outputs, needed.outputs) {
		needed = p.demandFor(req.Outputs)
	}

	answers := NewRows(len(req.Rows), len(p.outputs))
	tab := memory.From(ctx)
	if tab == nil {
		account := ownBudget().NewPatientAccount(ctx)
		defer account.Close()
		tab = &account.Tab
		ctx = tab
	}

	var err error
	if len(answers) > 1 {
		err = p.runInSlices(ctx, needed, req, answers)
	} else if len(answers) == 1 {
		r := p.newRun(needed, req, nil, 0, answers)
		r.tab.Open(ctx, tab)
		_, _, err = r.runCharged(req.Rows)
	}
	if err != nil {
		return nil, err
	}
	return answers, nil
}

// run is one slice of a request on its way through a plan. Most requests are one slice.
type run struct {
	plan    *Plan
	demand  *demand
	req     *Request
	gate    *sliceGate   // nil if the request is one slice
	first   int          // the number in the request of the slice's first row
	results []stepResult // by node id; each is written by its step, before those that read it start
	tab     memory.Tab
	tokens  *atomic.Int64 // stands in for the request's Caller.Tokens

	ctx      context.Context // for conditions; steps are handed their own
	branches sync.WaitGroup
	cancel   context.CancelFunc // nil if there are no branches to stop

	mu      sync.Mutex
	answers []Row // mu guards only their Err and Notes
	err     error // the first error that has ended the run
}

func (p *Plan) newRun(needed *demand, req *Request, gate *sliceGate, first int, answers []Row) *run {
	return &run{
		plan:    p,
		demand:  needed,
		req:     req,
		gate:    gate,
		first:   first,
		results: make([]stepResult, len(p.nodes)),
		answers: answers,
		tokens:  req.Caller.Tokens,
	}
}

// stepResult is the state of one step in one run.
type stepResult struct {
	// rows has a row for each row of the step's output level. A row that the step skipped has no values.
	rows []Row
	// For a FanOut step, parents has the row that each piece came from, and ran says which rows the step answered.
	parents []int
	ran     []bool
	// done says that the step has already been run along with an earlier one.
	done bool
	// endedDependencies counts the steps that this one reads and that have ended. The step starts when all have.
	endedDependencies atomic.Int32
}

// runPlan takes the slice's rows through the steps, and fills in r.answers.
func (r *run) runPlan(ctx context.Context, rows []Row) error {
	if r.demand.forks {
		ctx, r.cancel = context.WithCancel(ctx)
		defer r.cancel()
	}
	r.ctx = ctx
	r.checkInputs(rows)
	if r.err != nil {
		return r.err
	}
	r.runChain(ctx, r.forkAllButLast(ctx, r.demand.roots))
	r.branches.Wait()
	if r.err == nil {
		r.collectOutputs()
	}
	return r.err
}

// runChain runs a step and then, on the same goroutine, one of the steps that this makes ready, and so on.
// So a chain of steps costs no hand-off, and only a real fork starts a goroutine.
func (r *run) runChain(ctx context.Context, n *node) {
	for n != nil {
		if err := r.execute(ctx, n); err != nil {
			r.abort(err)
			return
		}
		r.gate.pass(n)

		// Every reader is told before any starts, so that the first to start sees what the others still wait for.
		ready := make([]*node, 0, 4)
		for _, reader := range r.demand.steps[n.id].readers {
			if int(r.results[reader.id].endedDependencies.Add(1)) == len(reader.dependencies) {
				ready = append(ready, reader)
			}
		}
		n = r.forkAllButLast(ctx, ready)
	}
}

// forkAllButLast starts a goroutine for each step but the last, which it returns. With no steps it returns nil.
func (r *run) forkAllButLast(ctx context.Context, ready []*node) *node {
	if len(ready) == 0 {
		return nil
	}
	last := len(ready) - 1
	for _, n := range ready[:last] {
		r.branches.Go(func() { r.runChain(ctx, n) })
	}
	return ready[last]
}

// abort ends the run with an error, unless an earlier one has.
func (r *run) abort(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err == nil {
		r.err = err
	}
	if r.cancel != nil {
		r.cancel()
	}
}

// abortErr returns the error that has ended the run, if any.
func (r *run) abortErr() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

// failRow ends one row of the slice or, unless the request is Partial, the whole run.
func (r *run) failRow(row int, err error) {
	if !r.req.Partial {
		r.abort(&RowError{Row: r.first + row, Err: err})
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.answers[row].Err == nil {
		r.answers[row].Err = err
	}
}

// hasFailed reports whether a row of the slice has failed while the others go on.
func (r *run) hasFailed(row int) bool {
	if !r.req.Partial {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.answers[row].Err != nil
}
