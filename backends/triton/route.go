package triton

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tutti-gateway/tutti/backends/triton/internal/servers"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// splitOff is the note on a row that a share of a split answered, unless that is the first.
const splitOff dag.NoteKind = "split"

// route is one model of one pool that a step sends rows to.
type route struct {
	*servers.Target
	step    *step
	pool    *servers.Pool
	version string // the one that the config names, if any
	name    string
	weight  float64 // zero for a fallback
	axes    atomic.Pointer[tokenAxes]

	current atomic.Pointer[lane]
	mu      sync.Mutex
	lanes   map[laneKey]*lane
}

// lane returns the queue for the servers that are there now, or an error with the code Unavailable.
func (r *route) lane(once bool) (*lane, error) {
	view := r.View()
	if !view.Ready() {
		return nil, r.Unavailable()
	}
	axes := r.axes.Load()
	if axes == nil || axes.version != view.Version {
		axes = &tokenAxes{version: view.Version}
		r.axes.Store(axes)
	}
	key := laneKey{rows: max(1, min(view.MaxRows, cmp.Or(r.step.MaxBatchSize, view.MaxRows))), padded: axes.confirmed(), once: once}
	if once { // a batch that fails is tried again in halves, or else one caller's bad row would fail the others
		key.rows = 1
	}
	l := r.current.Load()
	if l == nil || l.laneKey != key {
		l = r.open(key, view.Signature)
		r.current.Store(l)
	}
	if l.err == nil && l.sized.Load() != view {
		l.resize(view)
	}
	return l, l.err
}

func (r *route) open(key laneKey, model *servers.Signature) *lane {
	r.mu.Lock()
	defer r.mu.Unlock()
	if l := r.lanes[key]; l != nil {
		return l
	}
	l, err := r.newLane(key, model)
	if err != nil {
		slog.Error("a model has come that does not fit its step, and is not used", "step", r.step.name, "model", r.Model(), "cause", err)
		l.err = dag.Errorf(dag.Unavailable, "model %q does not fit the step: %w", r.Model(), err)
	}
	if r.lanes == nil {
		r.lanes = map[laneKey]*lane{}
	}
	r.lanes[key] = l
	return l
}

// run answers rows through the queue. A row that no server could take has an error with the code Unavailable.
func (r *route) run(ctx context.Context, req *dag.Request) (rows []dag.Row, err error) {
	l, err := r.lane(req.Scope.AtMostOnce)
	if err != nil {
		return nil, err
	}
	defer func() { r.sign(rows) }()
	if l.model.Decoupled {
		return l.stream(ctx, req)
	}
	return l.through(ctx, l, req)
}

// sign notes on answers that they are this route's, if it is a later share of a split.
func (r *route) sign(rows []dag.Row) {
	if r.weight == 0 || r == r.step.routes[0] {
		return
	}
	for i := range rows {
		if rows[i].Err == nil {
			rows[i].Notes = append(rows[i].Notes, dag.Note{Kind: splitOff, Message: r.name + " answered"})
		}
	}
}

// wants returns which of the model's outputs stand for the wanted ones of the step.
func (l *lane) wants(ports []bool) ([]bool, error) {
	outputs := make([]bool, len(l.outputs))
	for port, wanted := range ports {
		at := slices.IndexFunc(l.outputs, func(out output) bool { return out.port == port })
		if wanted && at < 0 {
			return nil, dag.Errorf(dag.Unavailable, "model %q has no output %q", l.route.Model(), l.route.step.outputs[port].Name)
		} else if wanted {
			outputs[at] = true
		}
	}
	return outputs, nil
}

// through converts rows for the model, has a step answer them, and converts the answers.
func (l *lane) through(ctx context.Context, model dag.Step, req *dag.Request) (_ []dag.Row, err error) {
	inner := *req
	inner.Rows = dag.NewRows(len(req.Rows), len(l.inputs))
	inner.Outputs, err = l.wants(req.Outputs)
	if err != nil {
		return nil, err
	}
	rows := dag.NewRows(len(req.Rows), len(req.Outputs))
	origins := make([]int, 0, len(req.Rows))
	for i, row := range req.Rows {
		values := inner.Rows[len(origins)].Values
		if err := l.toModel(row.Values, values); err == nil {
			origins = append(origins, i)
		} else {
			rows[i].Err = err
			if req.Partial {
				clear(values)
			} else {
				return nil, &dag.RowError{Row: i, Err: err}
			}
		}
	}
	inner.Rows = inner.Rows[:len(origins)]
	answers, err := model.Run(ctx, &inner)
	if err != nil {
		return nil, err
	}
	for i, answer := range answers {
		at := origins[i]
		if answer.Err == nil {
			for port, wanted := range inner.Outputs {
				if !wanted { // another caller in the batch asked for it
					answer.Values[port] = tensor.Tensor{}
				}
			}
			answer.Err = l.fromModel(req.Rows[at].Values, answer.Values, rows[at].Values, l.route.step.outputs)
		}
		if answer.Err != nil {
			rows[at] = dag.Row{Err: answer.Err}
		}
	}
	return rows, nil
}

func (r *route) close() error {
	var errs []error
	for _, l := range r.lanes {
		if l.queue != nil {
			errs = append(errs, l.queue.Close())
		}
	}
	return errors.Join(errs...)
}
