package transformer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"sync"

	"github.com/tutti-gateway/tutti/backends/internal/onnxgraph"
	"github.com/tutti-gateway/tutti/backends/internal/safetensors"
	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/dag"
)

// loadedModels counts the open steps of each model. The runtime shares a loaded model, so nothing is written for a second step.
type loadedModels struct {
	mu    sync.Mutex
	users map[string]int
}

// add changes a model's count, and returns it.
func (l *loadedModels) add(key string, change int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	count := l.users[key] + change
	if l.users[key] = count; count == 0 {
		delete(l.users, key)
	}
	return count
}

// open loads the model through the runtime's Open, which calls source.
func (s *step) open(ctx context.Context, load func(context.Context) (dag.Step, error)) (dag.Step, error) {
	var err error
	s.model, err = load(ctx)
	if s.scratch != "" { // ONNX Runtime has mapped what it still needs
		if err := os.RemoveAll(s.scratch); err != nil {
			slog.Warn("a temporary folder could not be removed", "cause", err)
		}
	}
	if err != nil {
		return nil, err
	}
	s.loaded.add(s.key, 1)
	return s, nil
}

// source writes the model into a temporary folder. Loading it from there takes far less memory than from bytes,
// and unlike the user's own files, these cannot be overwritten while they are mapped.
func (s *step) source(ctx context.Context) (onnx.Source, error) {
	names, paths, err := s.findWeights(ctx)
	if err != nil {
		return onnx.Source{}, err
	}
	write := func(out func(*onnxgraph.Graph) error) error {
		err := s.withGraph(paths, out)
		if errors.Is(err, safetensors.ErrDamaged) {
			for _, name := range names {
				err = dag.Discard(s.files, err, s.file(name))
			}
		}
		if err != nil {
			return fmt.Errorf("%s: %w", s.Model, err)
		}
		return nil
	}
	source := onnx.Source{Key: s.key, Build: func() (model []byte, err error) {
		err = write(func(g *onnxgraph.Graph) (err error) {
			model, err = g.Encode()
			return err
		})
		return model, err
	}}
	if s.loaded.add(s.key, 0) > 0 {
		return source, nil
	}
	err = write(func(g *onnxgraph.Graph) (err error) {
		if s.scratch, err = os.MkdirTemp("", "tutti-model-"); err == nil {
			source.Path, err = g.Save(s.scratch)
		}
		if fault, ok := errors.AsType[*fs.PathError](err); ok && fault.Op != "read" {
			slog.Warn("the temporary folder is full or read-only, so the model is loaded from memory, which takes more of it: set TMPDIR", "cause", err)
			source.Path, err = "", nil
		}
		return err
	})
	return source, err
}

// findWeights downloads the model's safetensors if need be, and sets the step's key.
func (s *step) findWeights(ctx context.Context) (names, paths []string, err error) {
	locate := func(name string) (string, error) { return s.files.Path(ctx, s.file(name)) }
	if names, err = safetensors.Files(locate); errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("%w: load the model in transformers and write it out with save_pretrained, "+
			"or run its ONNX file in a step of kind onnx", err)
	}
	s.key = fmt.Sprintln(s.architecture.identity(), s.Precision)
	for _, name := range names {
		path, err := locate(name)
		if err != nil {
			return nil, nil, err
		}
		info, err := os.Stat(path)
		if err != nil {
			return nil, nil, err
		}
		paths, s.key = append(paths, path), s.key+fmt.Sprintln(path, info.Size(), info.ModTime())
	}
	return names, paths, err
}

func (s *step) withGraph(paths []string, use func(*onnxgraph.Graph) error) error {
	weights, err := safetensors.Open(paths...)
	if err != nil {
		return err
	}
	graph, err := writeGraph(s.architecture, weights, s.Precision)
	if err == nil {
		err = use(graph)
	}
	return errors.Join(err, weights.Close())
}
