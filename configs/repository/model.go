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
	// Endpoint is the endpoint of Plan. A model that did not compile has one too.
	Endpoint *endpoint.Endpoint

	*folder
	*history
	newest bool // this is the highest version that is to be served

	// localDir and warmupDir are the folders in which this machine has a Python model, and the files of a warm-up.
	localDir, warmupDir string

	inputs, outputs []spec
	mayAddTensors   bool           // code that was not run may add to the inputs and outputs
	unboundInputs   map[int]bool   // the inputs that the model's kind does not take
	consumers       map[int]string // by output, an ensemble that reads it

	planErr      error    // why the model has no plan
	openErr      error    // why its plan, though it can be checked, cannot be opened here
	missingFiles []string // the files that the model needs and lacks

	kind  dag.Config      // of a model that is rebound, or is ONNX
	steps []*ensembleStep // of an ensemble
	fused bool            // the model is an ensemble with a plan of rows

	graphSteps  []graphStep    // the steps that run the model, in any graph
	stepMetrics []*dag.Metrics // of graphSteps, once they are compiled
}

// graphStep names a step by the key of its graph and its own name.
type graphStep struct{ graph, step string }

// history is what is known of a model across reloads.
type history struct {
	rows        atomic.Uint64
	loadFailure atomic.Pointer[error] // of the last try to load the model
}

// ErrUnloaded is what Ready returns for a model that nobody has asked to load.
var ErrUnloaded = dag.Errorf(dag.Unavailable, "unloaded")

// Ready returns why the model cannot answer, with the code Unavailable, or nil.
// The cause of a failed load is concealed, since it may quote paths and source lines.
func (m *Model) Ready() error {
	if m.Plan != nil {
		return m.Plan.Pending()
	}
	cause := m.planErr
	if errors.Is(cause, ErrUnloaded) {
		failure := m.loadFailure.Load()
		if failure == nil {
			return cause
		}
		cause = *failure
	}
	return dag.Conceal(cause, "it did not load: the server's log has the cause")
}

// Failure returns why the model did not load, with nothing concealed. One that is unloaded or on its way has none.
func (m *Model) Failure() error {
	switch {
	case m.Plan != nil:
		return dag.Reveal(m.Plan.Failure())
	case errors.Is(m.planErr, ErrUnloaded):
		return nil
	}
	return m.planErr
}

// Whole reports whether the model's plan takes a request as one row, with the batch axis inside each tensor.
func (m *Model) Whole() bool { return !m.fused }

// key returns the key of the model's graph. The row view has the model's plain name.
func (m *Model) key() string { return m.Name + "/" + m.Version }

func (m *Model) isEnsemble() bool { return m.Config.GetEnsembleScheduling() != nil }

func (m *Model) decoupled() bool { return m.Config.GetModelTransactionPolicy().GetDecoupled() }

func (m *Model) maxBatch() int { return int(m.Config.GetMaxBatchSize()) }

// batchesRequests reports whether the config lets the rows of several requests share a call.
func (m *Model) batchesRequests() bool {
	return m.maxBatch() > 0 && m.Config.GetDynamicBatching() != nil
}

// Batch returns the size of the batch in a request's whole tensors, in any order, and refuses one that the model
// does not take. It is 1 for a model that does not batch.
func (m *Model) Batch(inputs []tensor.Tensor) (int, error) {
	size := -1
	limit := m.maxBatch()
	for _, value := range inputs {
		if limit == 0 || value.Absent() {
			continue
		}
		if value.Rank() == 0 {
			return 0, dag.Errorf(dag.Invalid,
				"model %q batches, so each input needs a first axis for the batch, but got %s", m.Name, value)
		}
		if size >= 0 && value.Dim(0) != size {
			return 0, dag.Errorf(dag.Invalid,
				"one input has a batch of %d and another of %d: the first axis is the batch, and all inputs share it", size, value.Dim(0))
		}
		size = value.Dim(0)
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
	for _, metrics := range m.stepMetrics {
		t := metrics.Totals()
		sum.Calls += t.Calls
		sum.Failures += t.Failures
		sum.Took += t.Took
		sum.Waits += t.Waits
		sum.Queue += t.Queue
		sum.Executions += t.Executions
		sum.Executed += t.Executed
		sum.Compute += t.Compute
		sum.Hits += t.Hits
		sum.Misses += t.Misses
	}
	sum.Rows = m.rows.Load()
	return sum
}
