package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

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
	return func(write func(*onnxir.Graph) error) error {
		err := w.writeGraph(naming, build, write)
		if errors.Is(err, safetensors.ErrDamaged) {
			for _, name := range w.names {
				err = dag.EvictDamaged(w.folder.Files, err, w.folder.ref(name))
			}
		}
		if err != nil {
			return fmt.Errorf("%s: %w", w.folder.Ref, err)
		}
		return nil
	}
}

func (w *Weights) writeGraph(naming Naming, build func(*Tensors) *onnxir.Graph, write func(*onnxir.Graph) error) error {
	files, err := safetensors.Open(w.paths...)
	if err != nil {
		return err
	}
	tensors := &Tensors{naming: naming, weights: files}
	graph := build(tensors)
	if tensors.err != nil {
		return errors.Join(tensors.err, files.Close())
	}
	return errors.Join(write(graph), files.Close())
}
