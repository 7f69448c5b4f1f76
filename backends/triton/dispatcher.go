package triton

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/tutti-gateway/tutti/backends/internal/pool"
	"github.com/tutti-gateway/tutti/backends/triton/internal/servers"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/dag/retry"
	"github.com/tutti-gateway/tutti/dag/waitlist"
	"github.com/tutti-gateway/tutti/tensor"
)

const (
	// maxPadding is the share of a batch that may be padding, which costs little on a GPU.
	maxPadding = 0.5
	// streamsPerServer is high, since the server of a language model batches between tokens.
	streamsPerServer = 256
	// streamCapacity is the size of the semaphore of streams. Each stream takes a part of it that depends on the
	// number of servers, so the semaphore needs no resizing when servers come and go.
	streamCapacity = 1 << 40
)

// dispatcher gets a route's rows to its model: it queues them, batches them, and limits the calls under way.
type dispatcher struct {
	*binding
	key   dispatcherKey
	route *route
	err   error // why the model cannot serve the step, in which case only key is set too

	budget   *retry.Budget
	slots    *batch.Pool                  // the calls under way, which all queues share
	sizedFor atomic.Pointer[servers.View] // what slots and streamCost were last set for

	// Rows share a call only if they have the same parameters, so there is a queue for each set of those.
	defaultQueue *batch.Step // for requests that add no parameters to the step's
	mu           sync.Mutex
	otherQueues  map[string]*sharedQueue // by their parameters, as JSON

	// The rows of a decoupled model wait for this semaphore, and not in a queue.
	streams    *semaphore.Weighted
	streamCost atomic.Int64

	// backlog counts the rows that are in otherQueues or wait for streams, against the step's max_queue.
	backlog waitlist.Counter
}

// dispatcherKey is what a dispatcher's queues are built for. When that changes, the route uses another dispatcher.
type dispatcherKey struct {
	maxRows       int
	axesConfirmed bool // see tokenAxes
	atMostOnce    bool // see dag.Scope
}

// sharedQueue is a queue that exists for as long as some request uses it.
type sharedQueue struct {
	*batch.Step
	users int
}

func newDispatcher(r *route, key dispatcherKey, view *servers.View) (*dispatcher, error) {
	bound, err := newBinding(r.step, view.Signature, key.axesConfirmed)
	if err != nil {
		return nil, err
	}
	d := &dispatcher{
		binding:     bound,
		key:         key,
		route:       r,
		budget:      view.Budget,
		slots:       batch.NewPool(1),
		otherQueues: map[string]*sharedQueue{},
		streams:     semaphore.NewWeighted(streamCapacity),
	}
	d.defaultQueue = d.newQueue(bound.defaults)
	return d, nil
}

// resize sets the number of calls under way for the servers that are there now.
func (d *dispatcher) resize(view *servers.View) {
	calls := 2 * view.Instances // one runs while the next is on its way
	switch s := d.route.step; {
	case s.Concurrency > 0:
		calls = s.Concurrency * view.Servers
	case d.model.Decoupled:
		calls = streamsPerServer * view.Servers
	case d.key.maxRows == 1 || !s.Batch:
		calls *= 4
	}
	d.slots.Resize(calls)
	d.streamCost.Store(streamCapacity / int64(calls))
	d.sizedFor.Store(view)
}

func (d *dispatcher) newQueue(parameters callParameters) *batch.Step {
	options := batch.Options{
		MaxRows:    d.key.maxRows,
		MaxTokens:  d.route.step.MaxBatchTokens,
		MaxPadding: maxPadding,
		MaxQueue:   d.route.step.MaxQueue,
		Direct:     true,
		Budget:     d.budget,
	}
	return batch.New(d.slots, d.layout, options, func(ctx context.Context, b batch.Batch) ([]tensor.Tensor, error) {
		return d.runBatch(ctx, b, parameters)
	})
}

// runConverted converts the step's rows to the model's, has inner answer those, and converts the answers back.
func (d *dispatcher) runConverted(ctx context.Context, req *dag.Request, inner dag.Step) ([]dag.Row, error) {
	wanted, err := d.wantedOutputs(req.Outputs)
	if err != nil {
		return nil, err
	}
	rows := dag.NewRows(len(req.Rows), len(req.Outputs))
	subset, err := req.Convert(rows, len(d.inputs), d.toModel)
	if err != nil {
		return nil, err
	}
	subset.Outputs = wanted
	answers, err := subset.Run(ctx, inner)
	if err != nil {
		return nil, err
	}

	for i, answer := range answers {
		at := subset.Origin(i)
		if answer.Err == nil {
			answer.Err = d.fromModel(req.Rows[at].Values, answer.Values, wanted, rows[at].Values, d.route.step.outputs)
		}
		if answer.Err != nil {
			rows[at] = dag.Row{Err: answer.Err}
		}
	}
	return rows, nil
}

// wantedOutputs says for each output of the model whether it stands for one of the step's wanted ports.
func (d *dispatcher) wantedOutputs(ports []bool) ([]bool, error) {
	outputs := make([]bool, len(d.outputs))
	for port, wanted := range ports {
		if !wanted {
			continue
		}
		at := slices.IndexFunc(d.outputs, func(output boundOutput) bool { return output.port == port })
		if at < 0 {
			return nil, dag.Errorf(dag.Unavailable, "model %q has no output %q", d.route.Model(), d.route.step.outputs[port].Name)
		}
		outputs[at] = true
	}
	return outputs, nil
}

// Run implements dag.Step for rows that are converted already. They go through the queue for their parameters.
func (d *dispatcher) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	parameters, key, err := d.parametersOf(req)
	if err != nil {
		return nil, err
	}
	if key == "" {
		return d.defaultQueue.Run(ctx, req)
	}

	if err := d.addToBacklog(req); err != nil {
		return nil, err
	}
	defer d.backlog.Leave(len(req.Rows))
	queue := d.acquireQueue(key, parameters)
	defer d.releaseQueue(key, queue)
	return queue.Run(ctx, req)
}

// parametersOf returns the parameters for a request's calls, and a key that is equal for equal parameters.
// The key is empty for the step's defaults.
func (d *dispatcher) parametersOf(req *dag.Request) (_ callParameters, key string, _ error) {
	s := d.route.step
	given := withScheduling(req)
	merged := s.mergeParameters(given)
	if len(given) == 0 || reflect.DeepEqual(merged, s.defaults) {
		return d.defaults, "", nil
	}
	text, err := json.Marshal(merged) // which sorts the keys
	if err != nil {
		return callParameters{}, "", dag.Errorf(dag.Invalid, "parameters: %w", err)
	}
	parameters, err := d.convertParameters(merged)
	return parameters, string(text), err
}

func (d *dispatcher) addToBacklog(req *dag.Request) error {
	return d.backlog.Enter(len(req.Rows), d.route.step.MaxQueue, req.Caller.Admitted)
}

func (d *dispatcher) acquireQueue(key string, parameters callParameters) *sharedQueue {
	d.mu.Lock()
	defer d.mu.Unlock()
	queue := d.otherQueues[key]
	if queue == nil {
		queue = &sharedQueue{Step: d.newQueue(parameters)}
		d.otherQueues[key] = queue
	}
	queue.users++
	return queue
}

func (d *dispatcher) releaseQueue(key string, queue *sharedQueue) {
	d.mu.Lock()
	queue.users--
	unused := queue.users == 0
	if unused {
		delete(d.otherQueues, key)
	}
	d.mu.Unlock()
	if unused {
		_ = queue.Close() // Close only waits for calls that have been cancelled
	}
}

// runBatch makes the call for one batch.
func (d *dispatcher) runBatch(ctx context.Context, b batch.Batch, parameters callParameters) ([]tensor.Tensor, error) {
	if _, has := ctx.Deadline(); !has && !b.Deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, b.Deadline)
		defer cancel()
	}
	axes := d.route.tokenAxes.Load()
	b.Outputs = axes.outputsToRequest(d.binding, b)
	request, err := d.newRequest(b, parameters)
	if err != nil {
		return nil, err
	}

	policy := pool.Policy{AtMostOnce: d.key.atMostOnce, Hedge: d.route.step.Hedge}
	response, err := d.route.Infer(ctx, servers.Call{Request: request, Policy: policy, Report: b.Report})
	if err != nil {
		return nil, err
	}

	outputs := d.outputsOf(response)
	axes.observe(d.binding, b, outputs)
	return outputs, nil
}
