package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/passes"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// readDefaults returns, by name, the initializers of those wired inputs that have one. A session takes the same inputs
// in each call, so one that a row leaves out must be given its initializer.
//
// It runs a model that has only those initializers, since ONNX Runtime knows every way to store a tensor.
func (rt *Runtime) readDefaults(ctx context.Context, source Source, wired []batch.Tensor) (map[string]tensor.Tensor, error) {
	var outputs []batch.Tensor
	for _, input := range wired {
		if slices.Contains(source.File.Initialized, input.Name) {
			outputs = append(outputs, batch.Tensor{Name: input.Name, DType: input.DType, AnyRank: true})
		}
	}
	defaults := map[string]tensor.Tensor{}
	if len(outputs) == 0 {
		return defaults, nil
	}
	if _, err := rt.LoadLibrary(ctx); err != nil {
		return nil, err
	}

	file := source.File
	file.Passes = slices.Concat([]passes.Pass{passes.KeepInitializers(namesOf(outputs))}, file.Passes)
	spec := modelSpec{
		Source:   Source{File: file, Verbatim: true, Failed: source.Failed},
		inputs:   []string{passes.UnusedInput},
		declared: outputs,
		device:   "cpu",
		threads:  1,
	}
	m, err := spec.load()
	if err != nil {
		return nil, err
	}
	values, err := m.runAll(ctx, []tensor.Tensor{tensor.Scalar(false)})
	if err := errors.Join(err, m.close()); err != nil {
		return nil, fmt.Errorf("reading the initializers of the model's inputs: %w", err)
	}
	for i, output := range outputs {
		defaults[output.Name] = values[i]
	}
	return defaults, nil
}
