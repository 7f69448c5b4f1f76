// Package tensorflow holds the Python model that runs TensorFlow models in a worker, and reads the signatures of a SavedModel.
package tensorflow

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/backends/worker/internal/tensorflow/internal/savedmodelpb"
	"github.com/tutti-gateway/tutti/internal/suggest"
)

// Source is the text of the Python model.
//
//go:embed model.py
var Source string

// Signature is one way to call a SavedModel. Its tensors are sorted by name.
type Signature struct{ Inputs, Outputs []Tensor }

// Tensor is an input or an output.
type Tensor struct {
	Name string
	// DType is tutti's name for the element type, or a description of a type that tutti lacks.
	DType string
	// Shape is nil if the number of axes is open.
	Shape []int
}

// Named is signatures by name.
type Named map[string]Signature

// Choose returns the signature of that name. An empty name stands for the only signature, or else for serving_default.
func (n Named) Choose(name string) (Signature, error) {
	names := slices.Sorted(maps.Keys(n))
	if name == "" && len(names) == 1 {
		name = names[0]
	}
	name = cmp.Or(name, "serving_default")
	signature, ok := n[name]
	if !ok {
		return signature, errors.New(suggest.Unknown("signature", name, names))
	}
	return signature, nil
}

// dtypes are by TensorFlow's number.
var dtypes = map[uint64]string{
	1: "fp32", 2: "fp64", 3: "int32", 4: "uint8", 5: "int16", 6: "int8", 7: "string", 8: "complex64", 9: "int64", 10: "bool",
	14: "bf16", 17: "uint16", 18: "complex128", 19: "fp16", 20: "resource", 21: "variant", 22: "uint32", 23: "uint64",
}

// Signatures reads the signatures in a saved_model.pb: those of its only graph, or else of the graph tagged serve.
func Signatures(data []byte) (Named, error) {
	var model savedmodelpb.SavedModel
	err := proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, &model)
	if err != nil || len(model.GetGraphs()) == 0 {
		return nil, errors.New("its saved_model.pb is cut short or is no SavedModel: export or download it again")
	}
	graph := servingGraph(model.GetGraphs())
	if graph == nil {
		return nil, errors.New("none of its graphs has just the tag serve")
	}

	named := Named{}
	for name, signature := range graph.GetSignatures() {
		named[name] = Signature{Inputs: sortedTensors(signature.GetInputs()), Outputs: sortedTensors(signature.GetOutputs())}
	}
	// TensorFlow keeps two operations of its own among the signatures.
	delete(named, "__saved_model_init_op")
	delete(named, "__saved_model_train_op")
	return named, nil
}

func servingGraph(graphs []*savedmodelpb.Graph) *savedmodelpb.Graph {
	for _, graph := range graphs {
		if len(graphs) == 1 || slices.Equal(graph.GetInfo().GetTags(), []string{"serve"}) {
			return graph
		}
	}
	return nil
}

func sortedTensors(byName map[string]*savedmodelpb.Tensor) []Tensor {
	var tensors []Tensor
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		message := byName[name]
		tensors = append(tensors, Tensor{Name: name, DType: dtypeOf(message), Shape: shapeOf(message.GetShape())})
	}
	return tensors
}

func dtypeOf(message *savedmodelpb.Tensor) string {
	if message.GetNode() == "" {
		return "SparseTensor or RaggedTensor"
	}
	return cmp.Or(dtypes[message.GetDtype()], fmt.Sprint("number ", message.GetDtype()))
}

func shapeOf(message *savedmodelpb.Shape) []int {
	if message == nil || message.GetAnyRank() {
		return nil
	}
	shape := make([]int, len(message.GetAxes()))
	for i, axis := range message.GetAxes() {
		shape[i] = int(axis.GetSize())
	}
	return shape
}
