package triton

import (
	"context"
	"encoding/json"
	"reflect"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/tutti-gateway/tutti/backends/triton/internal/servers"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

const (
	// maxPadding is the share of a batch that may be padding, which costs little on a GPU.
	maxPadding = 0.5
	// streamsPerServer is high, since the server of a language model batches between tokens.
	streamsPerServer = 256
	// wholeGate is shared out among the streams, so that the gate needs no resizing when servers come and go.
	wholeGate = 1 << 40
)

// lane is a route's queue. There is another when the servers come to take another number of rows.
type lane struct {
	laneKey
	*fit
	route *route
	err   error  // why the model cannot serve the step
	usual extras // of a request that has no parameters of its own
	queue *batch.Step
	slots *batch.Pool
	sized atomic.Pointer[servers.View] // what the slots were last set for

	// A decoupled model has a gate in place of the queue. Each of its rows takes a share.
	gate  *semaphore.Weighted
	share atomic.Int64

	aside  atomic.Int64 // the rows at the gate, or in one of the others
	mu     sync.Mutex
	others map[string]*queue // by the parameters that their rows have in common
}

type laneKey struct {
	rows int
	// padded says that the variable axes of the outputs are known to be those of the tokens.
	padded bool
	// once is as dag.Request has it.
	once bool
}

type queue struct {
	*batch.Step
	users int
}

func (r *route) newLane(key laneKey, model *servers.Signature) (l *lane, err error) {
	l = &lane{laneKey: key, route: r, slots: batch.NewPool(1), gate: semaphore.NewWeighted(wholeGate), others: map[string]*queue{}}
	l.fit, err = r.step.fit(model, key.padded)
	if err == nil {
		l.usual, err = l.extras(r.step.defaults)
	}
	if err == nil {
		l.queue = l.newQueue(l.usual)
	}
	return l, err
}

// resize sets the number of calls under way for the servers that are there now.
func (l *lane) resize(view *servers.View) {
	calls := 2 * view.Instances // one runs while the next is on its way
	switch s := l.route.step; {
	case s.Concurrency > 0:
		calls = s.Concurrency * view.Servers
	case l.model.Decoupled:
		calls = streamsPerServer * view.Servers
	case l.rows == 1 || !s.Batch:
		calls *= 4
	}
	l.slots.Resize(calls)
	l.share.Store(wholeGate / int64(calls))
	l.sized.Store(view)
}

func (l *lane) newQueue(e extras) *batch.Step {
	s := l.route.step
	limits := batch.Options{MaxRows: l.rows, MaxTokens: s.MaxBatchTokens, MaxPadding: maxPadding, MaxQueue: s.MaxQueue, Direct: true}
	return batch.New(l.slots, l.layout, limits, func(ctx context.Context, b batch.Batch) ([]tensor.Tensor, error) { return l.call(ctx, b, e) })
}

// extrasOf returns those of a request. Their key is empty if they are the usual.
func (l *lane) extrasOf(req *dag.Request) (_ extras, key string, _ error) {
	s := l.route.step
	given := withScheduling(req)
	all := s.parameters(given)
	if len(given) == 0 || reflect.DeepEqual(all, s.defaults) {
		return l.usual, "", nil
	}
	text, err := json.Marshal(all) // which sorts the keys
	if err != nil {
		return extras{}, "", dag.Errorf(dag.Invalid, "parameters: %w", err)
	}
	e, err := l.extras(all)
	return e, string(text), err
}

// setAside counts rows that wait outside the usual queue, against the same limit.
func (l *lane) setAside(req *dag.Request) error {
	if before := l.aside.Add(int64(len(req.Rows))) - int64(len(req.Rows)); before >= int64(l.route.step.MaxQueue) && !req.Caller.Admitted {
		l.aside.Add(-int64(len(req.Rows)))
		return dag.Errorf(dag.Overloaded, "its queue is full, with %d rows waiting: try again later", before)
	}
	return nil
}

// Run answers rows that are in the model's order. They share calls only with rows that have the same parameters.
func (l *lane) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	e, key, err := l.extrasOf(req)
	switch {
	case err != nil:
		return nil, err
	case key == "":
		return l.queue.Run(ctx, req)
	}
	if err := l.setAside(req); err != nil {
		return nil, err
	}
	defer l.aside.Add(-int64(len(req.Rows)))
	l.mu.Lock()
	q := l.others[key]
	if q == nil {
		q = &queue{Step: l.newQueue(e)}
		l.others[key] = q
	}
	q.users++
	l.mu.Unlock()
	defer l.leave(key, q)
	return q.Run(ctx, req)
}

func (l *lane) leave(key string, q *queue) {
	l.mu.Lock()
	q.users--
	last := q.users == 0
	if last {
		delete(l.others, key)
	}
	l.mu.Unlock()
	if last {
		_ = q.Close() // it only waits for calls that have been cancelled
	}
}

func (l *lane) call(ctx context.Context, b batch.Batch, e extras) ([]tensor.Tensor, error) {
	if _, has := ctx.Deadline(); !has && !b.Deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, b.Deadline)
		defer cancel()
	}
	axes := l.route.axes.Load()
	b.Outputs = axes.ask(l.fit, b)
	request, err := l.request(b, e)
	if err != nil {
		return nil, err
	}
	call := servers.Call{Request: request, Once: l.once, Report: b.Report}
	if !l.once {
		call.Hedge = l.route.step.Hedge
	}
	response, err := l.route.Infer(ctx, call)
	if first := request.Inputs[0].Value; dag.CodeOf(err) == dag.TooLarge && l.model.Batched && first.Rank() > 0 && first.Dim(0) > 1 {
		return nil, dag.Errorf(dag.Invalid, "%w", err) // so that it is tried in halves
	}
	if err != nil {
		return nil, err
	}
	outputs := l.unpack(response)
	axes.observe(l.fit, b, outputs)
	return outputs, nil
}
