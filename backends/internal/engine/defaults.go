package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/onnxheader"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// unusedInput is there because the binding runs no model without an input.
const unusedInput = "tutti/unused"

// readDefaults returns, by name, the initializers of those wired inputs that have one. A session takes the same inputs
// in each call, so one that a row leaves out must be given its initializer.
//
// It runs a model that has only those initializers, since ONNX Runtime knows every way to store a tensor.
func (rt *Runtime) readDefaults(ctx context.Context, source Source, wired []batch.Tensor) (map[string]tensor.Tensor, error) {
	inputs := slices.DeleteFunc(slices.Clone(wired), func(in batch.Tensor) bool { return !slices.Contains(source.initialized, in.Name) })
	if len(inputs) == 0 {
		return map[string]tensor.Tensor{}, nil
	}
	if _, err := rt.library(ctx); err != nil {
		return nil, err
	}
	spec := modelSpec{
		Source: Source{Path: source.Path, Verbatim: true, Failed: source.Failed, weights: source.weights},
		inputs: []string{unusedInput}, device: "cpu", threads: 1,
	}
	for _, in := range inputs {
		spec.declared = append(spec.declared, batch.Tensor{Name: in.Name, DType: in.DType, AnyRank: true})
	}
	err := spec.rewrite(func(model *io.SectionReader) ([]byte, error) {
		graph, err := onnxheader.Initializers(model, namesOf(inputs))
		return modelAround(graph), err
	})
	if err != nil {
		return nil, err
	}
	m, err := spec.load()
	if err != nil {
		return nil, err
	}
	call := batch.Batch{Inputs: []tensor.Tensor{tensor.Scalar(false)}, Outputs: slices.Repeat([]bool{true}, len(inputs))}
	values, err := m.run(ctx, call)
	if err := errors.Join(err, m.close()); err != nil {
		return nil, fmt.Errorf("reading the initializers of the model's inputs: %w", err)
	}
	defaults := map[string]tensor.Tensor{}
	for i, in := range inputs {
		defaults[in.Name] = values[i]
	}
	return defaults, nil
}

// modelAround returns a ModelProto with a graph, to which it adds a name and unusedInput.
func modelAround(graph message) message {
	const irVersion = 9
	graph = graph.text(2, "defaults").bytes(11, valueInfo(unusedInput, tensor.Bool))
	opset := message(nil).number(2, onnxir.Opset)
	return message(nil).number(1, irVersion).bytes(8, opset).bytes(7, graph)
}
