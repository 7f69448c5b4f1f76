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

// description is what a framework's worker answers to the action describe.
type description struct {
	Inputs, Outputs []described
	// Rows says that each first axis is for rows, and that no row's answer depends on another.
	Rows bool
}

type described struct {
	Name, DType string
	// Shape is nil if even the number of axes is open.
	Shape []int
	// Unflattened, if not nil, is another shape that an input may have.
	Unflattened []int
}

func (d described) tensor(role string) (batch.Tensor, error) {
	dtype, err := tensor.ParseDType(d.DType)
	switch {
	case err != nil || dtype == tensor.BF16:
		return batch.Tensor{}, dag.KeyErrorf("model", "%s %q is of the type %s, which is supported only inside a model", role, d.Name, d.DType)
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

func namesOf(all []described) (names []string) {
	for _, d := range all {
		names = append(names, d.Name)
	}
	return names
}

func describePorts(ports []dag.Port) (all []described) {
	for _, port := range ports {
		d := described{Name: port.Name, DType: port.Type.DType.String()}
		if port.Type.DType.IsText() {
			d.DType = tensor.String.String()
		}
		all = append(all, d)
	}
	return all
}

// describe has a worker load the model and say what it takes and gives. That takes as long as a start, so the answer
// is kept in the user's cache for as long as the model and the worker are the same.
func describe(ctx context.Context, m *Model) (*description, error) {
	info, err := os.Stat(m.file)
	if err != nil {
		return nil, err
	}
	l, err := newLauncher(ctx, m)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(fmt.Appendln(nil, m.file, filestamp.Of(info), m.args, m.Source, l.command("").Args))
	cache, err := CacheFolder("ports")
	if err != nil {
		return nil, err
	}
	kept := filepath.Join(cache, fmt.Sprintf("%x.json", sum[:16]))
	d := &description{}
	if text, err := os.ReadFile(kept); err == nil && json.Unmarshal(text, d) == nil {
		return d, nil
	}
	text, err := l.once(ctx, "describe")
	if err != nil {
		return nil, err
	}
	if os.MkdirAll(cache, 0o700) == nil {
		_ = os.WriteFile(kept, text, 0o600) // otherwise a worker is asked again
	}
	return d, json.Unmarshal(text, d)
}

// CacheFolder returns the path of one of tutti's folders in the user's cache. Programs are run from there, so a folder
// that all users share cannot stand in for it.
func CacheFolder(name string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("there is no folder for a cache: %w", err)
	}
	return filepath.Join(cache, "tutti", name), nil
}
