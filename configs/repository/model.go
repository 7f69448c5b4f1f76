// Package repository reads a Triton model repository into graphs.
//
// Triton passes whole tensors from model to model, and a Python model may change even the size of the batch. So a
// model's plan is whole: its one row has the tensors as they are on the wire. They are cut into rows only around a
// step that works on rows. An ensemble that has no other steps, and would waste its time on padding, is fused into a
// plan of rows. Every other model gets a second plan, for the callers who think in rows.
package repository

import (
	"errors"
	"sync/atomic"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

// Model is one version of a model.
type Model struct {
	// Version is empty for a model that was never loaded, or has no version to serve.
	Name, Version string
	// Config is completed and normalised, as Triton serves it. It is nil if it could not be read.
	Config *pb.ModelConfig
	// Labels has the lines of each output's label file. Without one, an ensemble's output has those of its step.
	Labels map[string][]string
	// Plan is nil unless the model compiled. If the model is Whole, its ports are the tensors of the wire. An output then
	// need not have the shape of its port, since Triton holds no Python model to its config.
	Plan *dag.Plan
	// Endpoint is that of Plan. A model that did not compile has one too.
	Endpoint *endpoint.Endpoint

	*folder
	inputs, outputs []spec
	// err says why it has no plan, and obstacle why its plan cannot be opened here.
	err, obstacle error
	missing       []string   // the files that it needs and lacks
	mayGrow       bool       // code that was not run may add to its tensors
	kind          dag.Config // of a model that is rebound, or is ONNX
	steps         []*step
	consumers     map[int]string // an ensemble that reads each output
	unread        map[int]bool   // the inputs that its kind does not take
	fused         bool
	newest        bool        // it is the highest version that is to be served
	places        [][2]string // the graphs and steps that stand for it
	counted       []*dag.Metrics
	*record
}

// record is what is known of a model across reloads.
type record struct {
	rows    atomic.Uint64
	refusal atomic.Pointer[error] // of the last try to load it
}

// ErrUnloaded is why a model is not ready that nobody has asked to load.
var ErrUnloaded = dag.Errorf(dag.Unavailable, "unloaded")

// Ready returns why the model cannot answer, with the code Unavailable, or nil.
// The cause of a failed load is concealed, since it may quote paths and source lines.
func (m *Model) Ready() error {
	if m.Plan != nil {
		return m.Plan.Pending()
	}
	cause := m.err
	if errors.Is(cause, ErrUnloaded) {
		refusal := m.refusal.Load()
		if refusal == nil {
			return cause
		}
		cause = *refusal
	}
	return dag.Conceal(cause, "it did not load: the server's log has the cause")
}

// Failure returns why the model did not load, with nothing concealed. One that is unloaded or on its way has none.
func (m *Model) Failure() error {
	switch {
	case m.Plan != nil:
		return dag.Reveal(m.Plan.Failure())
	case errors.Is(m.err, ErrUnloaded):
		return nil
	}
	return m.err
}

// Whole reports whether the model's plan takes a request as one row, with the batch axis inside each tensor.
func (m *Model) Whole() bool { return !m.fused }

// key finds the model's graph. Its row view has the model's plain name.
func (m *Model) key() string { return m.Name + "/" + m.Version }

func (m *Model) isEnsemble() bool { return m.Config.GetEnsembleScheduling() != nil }

func (m *Model) decoupled() bool { return m.Config.GetModelTransactionPolicy().GetDecoupled() }

func (m *Model) maxBatch() int { return int(m.Config.GetMaxBatchSize()) }

// Batch returns the size of the batch in a request's whole tensors, in any order, and refuses one that the model
// does not take. It is 1 for a model that does not batch.
func (m *Model) Batch(inputs []tensor.Tensor) (int, error) {
	size := -1
	limit := m.maxBatch()
	for _, value := range inputs {
		switch {
		case limit == 0 || value.Absent():
		case value.Rank() == 0:
			return 0, dag.Errorf(dag.Invalid, "model %q batches, so each input needs a first axis for the batch, but got %s", m.Name, value)
		case size >= 0 && value.Dim(0) != size:
			return 0, dag.Errorf(dag.Invalid, "one input has a batch of %d and another of %d: the first axis is the batch, and all inputs share it", size, value.Dim(0))
		default:
			size = value.Dim(0)
		}
	}
	if size == 0 || size > limit {
		return 0, dag.Errorf(dag.Invalid, "the batch has %d rows, and model %q takes from 1 to %d, its max_batch_size", size, m.Name, limit)
	}
	if size > 1 && m.Config.GetSequenceBatching() != nil {
		return 0, dag.Errorf(dag.Invalid, "the batch has %d rows, and a request of a sequence has one", size)
	}
	return max(size, 1), nil
}

// Totals returns what the model has done for all its callers, with Rows counted along the batch axis.
// For an ensemble, that covers only the calls from other ensembles.
func (m *Model) Totals() (sum dag.Totals) {
	for _, label := range m.counted {
		t := label.Totals()
		sum.Calls = sum.Calls + t.Calls
		sum.Failures = sum.Failures + t.Failures
		sum.Took = sum.Took + t.Took
		sum.Waits = sum.Waits + t.Waits
		sum.Queue = sum.Queue + t.Queue
		sum.Executions = sum.Executions + t.Executions
		sum.Executed = sum.Executed + t.Executed
		sum.Compute = sum.Compute + t.Compute
		sum.Hits = sum.Hits + t.Hits
		sum.Misses = sum.Misses + t.Misses
	}
	sum.Rows = m.rows.Load()
	return sum
}
