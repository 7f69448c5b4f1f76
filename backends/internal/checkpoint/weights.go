package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/safetensors"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/fetch/filestamp"
)

// Weights are the local files that hold a model's tensors.
type Weights struct {
	// Version changes when any of the files does.
	Version string

	folder       Folder
	names, paths []string
}

// WeightList is the dag.WeightList of the files that Locate gets.
func (f Folder) WeightList(ctx context.Context) ([]string, error) {
	names, err := f.weightNames(ctx)
	refs := make([]string, len(names))
	for i, name := range names {
		refs[i] = f.ref(name)
	}
	return refs, err
}

// Locate returns the model's weights, which it downloads if need be.
func (f Folder) Locate(ctx context.Context) (*Weights, error) {
	names, err := f.weightNames(ctx)
	if err != nil {
		return nil, err
	}
	w := &Weights{folder: f, names: names}
	for _, name := range names {
		path, err := f.path(ctx, name)
		if err != nil {
			return nil, err
		}
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		w.paths = append(w.paths, path)
		w.Version += fmt.Sprintln(path, filestamp.Of(info))
	}
	return w, nil
}

// weightNames returns the one file of weights, or the shards that their index lists.
func (f Folder) weightNames(ctx context.Context) ([]string, error) {
	names, err := safetensors.Files(func(name string) (string, error) {
		if name == safetensors.IndexFile {
			return f.path(ctx, name)
		}
		// Of the weights themselves, only their presence counts here.
		_, file, err := f.Files.Peek(ctx, f.ref(name))
		if err != nil {
			return "", err
		}
		return name, file.Close()
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: load the model in transformers and write it out with save_pretrained", err)
	}
	return names, err
}

// Builder returns an engine.Source's Build. Each call of it opens the files, has build make a graph of their tensors,
// and keeps them open while the graph is written out. A damaged download is discarded.
func (w *Weights) Builder(naming Naming, build func(*Tensors) *onnxir.Graph) func(write func(*onnxir.Graph) error) error {
	return JointBuilder([]*Weights{w}, naming, func(tensors []*Tensors) *onnxir.Graph { return build(tensors[0]) })
}

// JointBuilder is Builder for one graph of any number of checkpoints. build gets their tensors in the same order.
func JointBuilder(all []*Weights, naming Naming, build func([]*Tensors) *onnxir.Graph) func(write func(*onnxir.Graph) error) error {
	return func(write func(*onnxir.Graph) error) (err error) {
		var opened []*Tensors
		defer func() {
			for _, tensors := range opened {
				err = errors.Join(err, tensors.weights.Close())
			}
		}()
		for _, w := range all {
			files, err := safetensors.Open(w.paths...)
			if err != nil {
				return blame(err, w)
			}
			opened = append(opened, &Tensors{naming: naming, weights: files})
		}

		graph := build(opened)
		for i, tensors := range opened {
			if tensors.err != nil {
				return blame(tensors.err, all[i])
			}
		}
		return blame(write(graph), all...)
	}
}

// blame adds to an error the checkpoints that may have caused it, and discards their damaged downloads.
func blame(err error, suspects ...*Weights) error {
	if err == nil || len(suspects) == 0 {
		return err
	}
	var refs []string
	for _, w := range suspects {
		refs = append(refs, w.folder.Ref)
		for _, name := range w.names {
			if errors.Is(err, safetensors.ErrDamaged) {
				err = dag.EvictDamaged(w.folder.Files, err, w.folder.ref(name))
			}
		}
	}
	return fmt.Errorf("%s: %w", strings.Join(refs, ", "), err)
}
