package dag

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/step/sketch"
	"github.com/tutti-gateway/tutti/tensor"
)

// sliceBytes bounds the input of one slice, for rows so long that a few of them make much work.
const sliceBytes = 1 << 20

// sliceUnpackedBytes bounds what that input unpacks to.
const sliceUnpackedBytes = 128 << 20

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
	whole := *req
	whole.Scope.Metrics = p.label
	if whole.Outputs == nil {
		whole.Outputs = p.usual.outputs
	}
	return p.cached.Run(ctx, &whole)
}

func (p *Plan) compute(ctx context.Context, req *Request) ([]Row, error) {
	d := p.usual
	if req.Outputs != nil && !slices.Equal(req.Outputs, d.outputs) {
		d = p.demand(req.Outputs)
	}
	out := NewRows(len(req.Rows), len(p.outputs))
	var err error
	if p.slice(req.Rows) < len(out) {
		count := func(from int) int { return p.slice(req.Rows[from:]) }
		err = inTurns(ctx, p.order, len(out), count, func(ctx context.Context, t *turn, from, to int) error {
			return p.newRun(d, req, t, from, out[from:to]).all(ctx, req.Rows[from:to])
		})
	} else if len(out) > 0 {
		err = p.newRun(d, req, nil, 0, out).all(ctx, req.Rows)
	}
	if err != nil {
		return nil, err
	}
	return out, nil
}

// slice returns how many of the rows to run together.
func (p *Plan) slice(rows []Row) int {
	if p.together || len(rows) == 1 {
		return len(rows)
	}
	count := 0
	size := 0
	unpacked := 0
	for ; count < min(len(rows), p.sliceRows) && size < sliceBytes && unpacked < sliceUnpackedBytes; count++ {
		for _, value := range rows[count].Values {
			size += value.Size()
			if p.traits.UnpackedSize != nil {
				unpacked += p.traits.UnpackedSize(value)
			}
		}
	}
	return count
}

// run is one slice of a request on its way through a plan.
type run struct {
	plan   *Plan
	demand *demand
	req    *Request
	turn   *turn
	first  int      // the index in the request of the slice's first row
	steps  []result // by node id; each is written by its step, before those that read it start

	branches sync.WaitGroup
	cancel   context.CancelFunc // nil if there are no branches to stop

	mu  sync.Mutex
	out []Row // Err and Notes are guarded
	err error
}

func (p *Plan) newRun(d *demand, req *Request, t *turn, first int, out []Row) *run {
	return &run{plan: p, demand: d, req: req, turn: t, first: first, out: out, steps: make([]result, len(p.nodes))}
}

type result struct {
	// rows has a row for each row of the level that the step gives. One that was skipped has no values.
	rows []Row
	// For a FanOut step: the row that each piece came from, and the rows that it ran on.
	parents []int
	ran     []bool
	done    bool         // it has been run along with an earlier step
	arrived atomic.Int32 // how many of the steps that it reads have ended
}

func (r *run) all(ctx context.Context, rows []Row) error {
	if r.demand.forks {
		ctx, r.cancel = context.WithCancel(ctx)
		defer r.cancel()
	}
	r.admit(rows)
	if r.err != nil {
		return r.err
	}
	for i, n := range r.demand.roots {
		if i < len(r.demand.roots)-1 {
			r.branch(ctx, n)
		} else {
			r.follow(ctx, n)
		}
	}
	r.branches.Wait()
	if r.err == nil {
		r.collect()
	}
	return r.err
}

// admit checks the inputs and fills in their defaults.
func (r *run) admit(rows []Row) {
	shared := true
	for i, row := range rows {
		if len(row.Values) != len(r.plan.inputs) {
			r.fail(i, fmt.Errorf("ensemble %q has %d inputs, and the row has %d", r.plan.name, len(r.plan.inputs), len(row.Values)))
			continue
		}
		for port, value := range row.Values {
			switch in := &r.plan.inputs[port]; {
			case value.Absent() && !r.plan.defaults[port].Absent():
				if shared {
					rows = slices.Clone(rows)
					shared = false
				}
				rows[i].Values = slices.Clone(rows[i].Values)
				rows[i].Values[port] = r.plan.defaults[port]
			case value.Absent() && in.Optional:
			case value.Absent():
				r.fail(i, Errorf(Invalid, "input %q is missing or null: expected %s", in.Name, in.Type))
			case !in.Type.Holds(value):
				r.fail(i, Errorf(Invalid, "input %q: expected %s, but got %s", in.Name, in.Type, value))
			}
		}
	}
	r.steps[0].rows = rows
}

func (r *run) branch(ctx context.Context, n *node) { r.branches.Go(func() { r.follow(ctx, n) }) }

// follow runs a step and then, on the same goroutine, one of the steps that this makes ready.
// So a chain of steps costs no hand-off, and only a real fork starts a goroutine.
func (r *run) follow(ctx context.Context, n *node) {
	for n != nil {
		if err := r.execute(ctx, n); err != nil {
			r.abort(err)
			return
		}
		r.turn.pass(n)
		// Every reader is told before any starts, so that the first to start sees what the others still wait for.
		ready := make([]*node, 0, 4)
		for _, reader := range r.demand.steps[n.id].readers {
			if int(r.steps[reader.id].arrived.Add(1)) == len(reader.after) {
				ready = append(ready, reader)
			}
		}
		n = nil
		for _, reader := range ready {
			if n != nil {
				r.branch(ctx, n)
			}
			n = reader
		}
	}
}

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

// fail ends one row of the request or, unless that is Partial, the run.
func (r *run) fail(row int, err error) {
	if !r.req.Partial {
		r.abort(&RowError{r.first + row, err})
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.out[row].Err == nil {
		r.out[row].Err = err
	}
}

// stopped returns the error that has ended the run, if any.
func (r *run) stopped() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

func (r *run) failed(row int) bool {
	if !r.req.Partial {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.out[row].Err != nil
}

func (r *run) note(row int, n *node, notes ...Note) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, note := range notes {
		if note.Step == "" {
			note.Step = n.Name
		} else {
			note.Step = n.Name + "." + note.Step
		}
		// The pieces of a row could otherwise make thousands of notes.
		kept := r.out[row].Notes
		switch at := slices.IndexFunc(kept, func(old Note) bool { return old.Step == note.Step && old.Kind == note.Kind }); {
		case at < 0:
			r.out[row].Notes = append(r.out[row].Notes, note)
		case note.IsSketch():
			kept[at].Message = string(sketch.Merge(sketch.Sketch(kept[at].Message), sketch.Sketch(note.Message)))
		}
	}
}

// lift returns the row of an outer level that a row of an inner one belongs to.
func (r *run) lift(row int, inner, outer *node) int {
	for ; inner != outer; inner = inner.reads {
		row = r.steps[inner.id].parents[row]
	}
	return row
}

// root returns the row of the slice that a row of some level belongs to.
func (r *run) root(row int, level *node) int { return r.lift(row, level, r.plan.nodes[0]) }

// value returns the first tensor of a link that is there, for one row of a level.
func (r *run) value(l *link, level *node, row int) tensor.Tensor {
	for _, s := range l.from {
		values := r.steps[s.node.id].rows[r.lift(row, level, s.node.gives)].Values
		if s.port < len(values) && !values[s.port].Absent() {
			return values[s.port]
		}
	}
	return tensor.Tensor{}
}

func (r *run) collect() {
	for port, wanted := range r.demand.outputs {
		if !wanted {
			continue
		}
		l := &r.plan.links[port]
		if level := l.from[0].node.gives; level.id != 0 {
			r.collectPieces(port, level)
			continue
		}
		for i := range r.out {
			if r.out[i].Err == nil {
				r.out[i].Values[port] = r.value(l, r.plan.nodes[0], i)
			}
		}
	}
}

// collectPieces gives a hidden output as a JSON list, with an item for each piece of the row.
func (r *run) collectPieces(port int, level *node) {
	lists := make([][]byte, len(r.out))
	for piece := range r.steps[level.id].rows {
		list := &lists[r.root(piece, level)]
		if len(*list) > 0 {
			*list = append(*list, ',')
		}
		*list = tensorjson.Append(*list, r.value(&r.plan.links[port], level, piece))
	}
	for i, list := range lists {
		if r.out[i].Err == nil {
			r.out[i].Values[port] = tensor.Scalar("[" + string(list) + "]").As(tensor.JSON)
		}
	}
}
