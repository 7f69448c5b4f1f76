package engine

import (
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/operators"
	"github.com/tutti-gateway/tutti/backends/internal/passes"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// Source is a model that is ready to be loaded: a file, or a function that builds one.
type Source struct {
	// Key is the same for steps that may share one loaded copy, and differs otherwise.
	Key string
	// File is the model's file, unless Build makes the model.
	File File
	// Build passes a new graph to write, which may add to it. Build is not called if the model is already loaded.
	Build func(write func(*onnxir.Graph) error) error
	// Host is the work that the graph leaves to Go.
	Host Host
	// Packed says that the graph computes padding only in attention.
	Packed bool
	// WidestLayer, if not 0, is the largest sum of the inputs and the outputs of a linear layer, in a model whose first
	// input is a row of tokens. The memory of a long row follows from it.
	WidestLayer int
	// Verbatim has the model loaded with no change for speed or memory.
	Verbatim bool
	// Failed, if not nil, may add to the error of a model that ONNX Runtime refuses.
	Failed  func(error) error
	Kernels Kernels
	Tuning
}

// Kernels say how a model may run on tutti's kernels. The zero value keeps it off them.
type Kernels struct {
	Precision
	// Form and Probes are for a built model. Form returns its graph under a plan, and Probes are the inputs on which that
	// must answer as the plain graph does.
	Form   func(operators.Plan) Form
	Probes []map[string]tensor.Tensor
	// Outputs, if not nil, are the first of a Session's outputs, and all that Form has.
	Outputs []string
}

// A File is a user's ONNX file.
type File struct {
	Path string
	// Passes are those that the file needs to load at all, and to be safe.
	Passes []passes.Pass
	// HasExternalWeights says that some of the weights are in other files.
	HasExternalWeights bool
	// Initialized names the inputs for which the file has an initializer.
	Initialized []string
}

// Host is the work around a call that a graph leaves to Go, where it would make a GPU wait for the host.
// The zero value does nothing.
type Host struct {
	// Inputs are those that the graph takes after the step's own.
	Inputs []batch.Tensor
	// Feed computes Inputs, or refuses a batch that the graph would get wrong.
	Feed func(batch.Batch) ([]tensor.Tensor, error)
	// Check, if not nil, may refuse a batch's outputs.
	Check func(outputs []tensor.Tensor) error
}

// Tuning is what a model adds to its Source for a GPU.
type Tuning struct {
	// Half says that the model computes in fp16.
	Half bool
	// TF32 lets CUDA round the operands of fp32 products to TF32, which keeps 10 bits of their 23.
	TF32 bool
	// Probes are inputs by name. A GPU is used only if it answers them as the CPU does.
	Probes []map[string]tensor.Tensor
	// Forms, by device, are tried before the plain model.
	Forms map[string]Form
}

// TuningFor returns the tuning of a model that is built at a precision.
func TuningFor(precision string) Tuning {
	return Tuning{Half: precision == "fp16", TF32: precision != "fp32"}
}

// A Form is another graph with the inputs, outputs and answers of the plain one.
type Form struct {
	Name  string
	Build func(write func(*onnxir.Graph) error) error
	Host  Host
	// Pools says that the graph's outputs are already the summaries that the step asks for.
	Pools bool
	// Ragged says that the graph computes no padding, and that Host takes rows that are joined end to end.
	Ragged bool
}
