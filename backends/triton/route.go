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
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// maxPadding is the share of a batch that may be padding, which costs little on a GPU.
const maxPadding = 0.5

// route is one model of one pool that a step sends rows to.
type route struct {
	*servers.Target
	step   *step
	weight float64 // zero for a fallback
	// misguessed says that an output's variable axis has turned out not to be that of the tokens.
	misguessed atomic.Bool

	current atomic.Pointer[lane]
	mu      sync.Mutex
	lanes   map[laneKey]*lane
}

// lane is a route's queue. There is another when the servers come to take another number of rows.
type lane struct {
	laneKey
	*fit
	err   error // why the model cannot serve the step
	queue *batch.Step
	slots *batch.Pool
	sized atomic.Pointer[servers.View] // what the slots were last set for
}

type laneKey struct {
	rows  int
	guess bool
}

// lane returns the queue for the servers that are there now, or an error with the code Unavailable.
func (r *route) lane() (*lane, error) {
	view := r.View()
	if !view.Ready() {
		return nil, r.Unavailable()
	}
	key := laneKey{rows: max(1, min(view.MaxRows, cmp.Or(r.step.MaxBatchSize, view.MaxRows))), guess: !r.misguessed.Load()}
	l := r.current.Load()
	if l == nil || l.laneKey != key {
		l = r.open(key, view.Signature)
		r.current.Store(l)
	}
	if l.err == nil && l.sized.Load() != view {
		l.sized.Store(view)
		calls := 2 * view.Instances // one runs while the next is on its way
		if key.rows == 1 || !r.step.Batch {
			calls *= 4
		}
		l.slots.Resize(cmp.Or(r.step.Concurrency*view.Servers, calls))
	}
	return l, l.err
}

func (r *route) open(key laneKey, model *servers.Signature) *lane {
	r.mu.Lock()
	defer r.mu.Unlock()
	if l := r.lanes[key]; l != nil {
		return l
	}
	l := &lane{laneKey: key, slots: batch.NewPool(1)}
	if r.lanes == nil {
		r.lanes = map[laneKey]*lane{}
	}
	r.lanes[key] = l
	var err error
	if l.fit, err = r.step.fit(model, key.guess); err != nil {
		slog.Error("a model has come that does not fit its step, and is not used", "step", r.step.name, "model", r.Model(), "cause", err)
		l.err = dag.Errorf(dag.Unavailable, "model %q does not fit the step: %w", r.Model(), err)
		return l
	}
	limits := batch.Options{MaxRows: key.rows, MaxTokens: r.step.MaxBatchTokens, MaxPadding: maxPadding, MaxQueue: r.step.MaxQueue, Direct: true}
	l.queue = batch.New(l.slots, l.layout, limits, func(ctx context.Context, b batch.Batch) ([]tensor.Tensor, error) { return r.call(ctx, l, b) })
	return l
}

func (r *route) call(ctx context.Context, l *lane, b batch.Batch) ([]tensor.Tensor, error) {
	if _, has := ctx.Deadline(); !has && !b.Deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, b.Deadline)
		defer cancel()
	}
	request := l.request(b)
	if len(request.Inputs) == 0 {
		return nil, dag.Errorf(dag.Invalid, "the row has none of the inputs of model %q", r.Model())
	}
	response, err := r.Infer(ctx, request, r.step.Hedge)
	if first := request.Inputs[0].Value; dag.CodeOf(err) == dag.TooLarge && l.model.Batched && first.Rank() > 0 && first.Dim(0) > 1 {
		return nil, dag.Errorf(dag.Invalid, "%w", err) // so that it is tried in halves
	}
	if err != nil {
		return nil, err
	}
	outputs, asGuessed := l.unpack(b, response)
	if !asGuessed {
		r.misguessed.Store(true)
	}
	return outputs, nil
}

// run answers rows through the queue. A row that no server could take has an error with the code Unavailable.
func (r *route) run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	l, err := r.lane()
	if err != nil {
		return nil, err
	}
	return r.through(ctx, l, l.queue, req)
}

// through converts rows for the model, has a step answer them, and converts the answers.
func (r *route) through(ctx context.Context, l *lane, model dag.Step, req *dag.Request) ([]dag.Row, error) {
	inner := dag.Request{Rows: dag.NewRows(len(req.Rows), len(l.inputs)), Outputs: make([]bool, len(l.outputs)), Partial: req.Partial, Admitted: req.Admitted}
	for port, wanted := range req.Outputs {
		at := slices.IndexFunc(l.outputs, func(out output) bool { return out.port == port })
		if wanted && at < 0 {
			return nil, dag.Errorf(dag.Unavailable, "model %q has no output %q", r.Model(), r.step.outputs[port].Name)
		} else if wanted {
			inner.Outputs[at] = true
		}
	}
	rows, origins := dag.NewRows(len(req.Rows), len(req.Outputs)), make([]int, 0, len(req.Rows))
	for i, row := range req.Rows {
		values := inner.Rows[len(origins)].Values
		if err := l.toModel(row.Values, values); err == nil {
			origins = append(origins, i)
		} else if rows[i].Err = err; req.Partial {
			clear(values)
		} else {
			return nil, &dag.RowError{Row: i, Err: err}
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
			answer.Err = l.fromModel(req.Rows[at].Values, answer.Values, rows[at].Values, r.step.outputs)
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
