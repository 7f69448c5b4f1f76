package triton

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/tutti-gateway/tutti/backends/triton/internal/servers"
	"github.com/tutti-gateway/tutti/dag"
)

// splitNote marks a row that a share of a split answered, unless that share is the first.
const splitNote dag.NoteKind = "split"

// route is one model of one pool that a step sends rows to.
type route struct {
	*servers.Target
	step      *step
	pool      *servers.Pool
	version   string  // the one that the config names, if any
	name      string  // for notes
	weight    float64 // zero for a fallback
	tokenAxes atomic.Pointer[tokenAxes]

	current     atomic.Pointer[dispatcher] // the one last used
	mu          sync.Mutex
	dispatchers map[dispatcherKey]*dispatcher
}

func (r *route) isFallback() bool { return r.weight == 0 }

// Run implements dag.Step. A row that no server could take has an error with the code Unavailable.
func (r *route) Run(ctx context.Context, req *dag.Request) (rows []dag.Row, err error) {
	d, err := r.dispatcher(req.Scope.AtMostOnce)
	if err != nil {
		return nil, err
	}
	if d.model.Decoupled {
		rows, err = d.stream(ctx, req)
	} else {
		rows, err = d.runConverted(ctx, req, d)
	}
	r.addSplitNotes(rows)
	return rows, err
}

func (r *route) addSplitNotes(rows []dag.Row) {
	if r.isFallback() || r == r.step.routes[0] {
		return
	}
	for i := range rows {
		if rows[i].Err == nil {
			rows[i].Notes = append(rows[i].Notes, dag.Note{Kind: splitNote, Message: r.name + " answered"})
		}
	}
}

// dispatcher returns the dispatcher for the servers that are there now, or an error with the code Unavailable.
func (r *route) dispatcher(atMostOnce bool) (*dispatcher, error) {
	view := r.View()
	if !view.Ready() {
		return nil, r.Unavailable()
	}
	axes := r.tokenAxes.Load()
	if axes == nil || axes.version != view.Version {
		axes = &tokenAxes{version: view.Version}
		r.tokenAxes.Store(axes)
	}

	key := dispatcherKey{
		maxRows:       max(1, min(view.MaxRows, cmp.Or(r.step.MaxBatchSize, view.MaxRows))),
		axesConfirmed: axes.confirmed(),
		atMostOnce:    atMostOnce,
	}
	if atMostOnce {
		// A failed batch is run again in halves, so that one caller's bad row does not fail the others.
		// Rows that may not run twice therefore cannot share a batch.
		key.maxRows = 1
	}
	d := r.current.Load()
	if d == nil || d.key != key {
		d = r.dispatcherFor(key, view)
		r.current.Store(d)
	}
	if d.err != nil {
		return nil, d.err
	}
	if d.sizedFor.Load() != view {
		d.resize(view)
	}
	return d, nil
}

// dispatcherFor finds or makes the dispatcher for a key. If the model does not fit the step, that is logged once and
// kept as the dispatcher's err.
func (r *route) dispatcherFor(key dispatcherKey, view *servers.View) *dispatcher {
	r.mu.Lock()
	defer r.mu.Unlock()
	if d := r.dispatchers[key]; d != nil {
		return d
	}
	d, err := newDispatcher(r, key, view)
	if err != nil {
		slog.Error("a model has come that does not fit its step, and is not used", "step", r.step.name, "model", r.Model(), "cause", err)
		d = &dispatcher{key: key, err: dag.Errorf(dag.Unavailable, "model %q does not fit the step: %w", r.Model(), err)}
	}
	r.dispatchers[key] = d
	return d
}

func (r *route) close() error {
	var errs []error
	for _, d := range r.dispatchers {
		if d.err == nil {
			errs = append(errs, d.defaultQueue.Close())
		}
	}
	return errors.Join(errs...)
}
