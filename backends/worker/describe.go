package worker

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/internal/fetch/filestamp"
	"github.com/tutti-gateway/tutti/tensor"
)

// description is what a framework's worker answers to actionDescribe.
type description struct {
	Inputs, Outputs []tensorSpec
	// Rows says that each first axis is for rows, and that no row's answer depends on another.
	Rows bool
}

// tensorSpec describes one input or output of a framework's model.
type tensorSpec struct {
	Name, DType string
	// Shape is nil if even the number of axes is open.
	Shape []int
	// Unflattened, if not nil, is another shape that an input may have.
	Unflattened []int
}

// batchTensor returns the tensor as the batcher takes it. The role is "input" or "output".
func (d tensorSpec) batchTensor(role string) (batch.Tensor, error) {
	dtype, err := tensor.ParseDType(d.DType)
	switch {
	case err != nil || dtype == tensor.BF16:
		return batch.Tensor{}, dag.KeyErrorf("model", "%s %q is of the type %s, which is supported only inside a model",
			role, d.Name, d.DType)
	case len(d.Shape) > tensor.MaxRank:
		return batch.Tensor{}, dag.KeyErrorf("model", "%s %q has %d axes, and the limit is %d", role, d.Name, len(d.Shape), tensor.MaxRank)
	case dtype == tensor.String && role == "input":
		dtype = tensor.Bytes
	}
	return batch.Tensor{Name: d.Name, DType: dtype, Axes: axes(d.Shape), AnyRank: d.Shape == nil}, nil
}

func axes(shape []int) (all []batch.Axis) {
	for _, size := range shape {
		all = append(all, batch.Axis{Size: max(size, tensor.Variable)})
	}
	return all
}

func namesOf(all []tensorSpec) (names []string) {
	for _, d := range all {
		names = append(names, d.Name)
	}
	return names
}

// specsOfPorts describes ports, with no shapes.
func specsOfPorts(ports []dag.Port) (all []tensorSpec) {
	for _, port := range ports {
		d := tensorSpec{Name: port.Name, DType: port.Type.DType.String()}
		if port.Type.DType.IsText() {
			d.DType = tensor.String.String()
		}
		all = append(all, d)
	}
	return all
}

// describe has a worker load the model and report its inputs and outputs. That takes as long as a start, so the answer
// is kept in the user's cache for as long as the model and the worker are the same.
func describe(ctx context.Context, m *Model) (*description, error) {
	info, err := os.Stat(m.file)
	if err != nil {
		return nil, err
	}
	factory, err := newProcessFactory(ctx, m)
	if err != nil {
		return nil, err
	}

	sum := sha256.Sum256(fmt.Appendln(nil, m.file, filestamp.Of(info), m.args, m.Source, factory.command("").Args))
	cache, err := CacheFolder("ports")
	if err != nil {
		return nil, err
	}
	cacheFile := filepath.Join(cache, fmt.Sprintf("%x.json", sum[:16]))
	d := &description{}
	if text, err := os.ReadFile(cacheFile); err == nil && json.Unmarshal(text, d) == nil {
		return d, nil
	}

	text, err := factory.runAction(ctx, actionDescribe)
	if err != nil {
		return nil, err
	}
	if os.MkdirAll(cache, 0o700) == nil {
		_ = os.WriteFile(cacheFile, text, 0o600) // otherwise a worker is asked again
	}
	return d, json.Unmarshal(text, d)
}
