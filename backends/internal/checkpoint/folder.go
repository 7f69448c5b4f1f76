// Package checkpoint turns a model that transformers saved into graphs for backends/internal/engine: Folder finds its files,
// and Builder puts its weights into a graph.
package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/backends/internal/onnxgraph"
	"github.com/tutti-gateway/tutti/backends/internal/safetensors"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/fetch/filestamp"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// A Folder is a model's local folder or hub repository.
type Folder struct {
	Files dag.Files
	Ref   string
}

func (f Folder) ref(name string) string { return modelconfig.Folder(f).Join(name) }

// Path returns the local path of one of the model's files, as dag.Files does.
func (f Folder) Path(ctx context.Context, name string) (string, error) {
	return f.Files.Path(ctx, f.ref(name))
}

// Read passes the path of one of the model's files to read. If that fails, a damaged download is discarded.
func (f Folder) Read(ctx context.Context, name string, read func(path string) error) error {
	path, err := f.Path(ctx, name)
	if err != nil {
		return err
	}
	if err := read(path); err != nil {
		return dag.EvictDamaged(f.Files, err, f.ref(name))
	}
	return nil
}

// ReadConfig is Read for config.json. It refuses a folder with an adapter.
func (f Folder) ReadConfig(ctx context.Context, read func(path string) error) error {
	err := f.Read(ctx, modelconfig.File, read)
	if err == nil || errors.Is(err, fs.ErrNotExist) { // an adapter's folder often has no config.json
		err = cmp.Or(modelconfig.Folder(f).RefuseAdapter(ctx), err)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: expected hf://OWNER/NAME, or a folder that transformers saved", err)
	}
	return err
}

// Source downloads the weights if need be, and returns the graph that write makes of them at a precision: fp16,
// int8, or else fp32. identity is the same only for calls whose write does the same.
func (f Folder) Source(ctx context.Context, identity, precision string, write func(*Builder)) (engine.Source, error) {
	source := engine.Source{Key: fmt.Sprintln(identity, precision), Tuning: engine.TuningFor(precision)}
	names, err := f.weightNames(ctx)
	if err != nil {
		return source, err
	}
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i], err = f.Path(ctx, name)
		if err != nil {
			return source, err
		}
		info, err := os.Stat(paths[i])
		if err != nil {
			return source, err
		}
		source.Key += fmt.Sprintln(paths[i], filestamp.Of(info))
	}
	source.Build = func(out func(engine.Graph) error) error {
		err := build(paths, precision, write, out)
		if errors.Is(err, safetensors.ErrDamaged) {
			for _, name := range names {
				err = dag.EvictDamaged(f.Files, err, f.ref(name))
			}
		}
		if err != nil {
			return fmt.Errorf("%s: %w", f.Ref, err)
		}
		return nil
	}
	return source, nil
}

func build(paths []string, precision string, write func(*Builder), out func(engine.Graph) error) (err error) {
	b := &Builder{Type: onnxgraph.Float32, Quantized: precision == "int8"}
	if precision == "fp16" {
		b.Type = onnxgraph.Float16
	}
	b.weights, err = safetensors.Open(paths...)
	if err != nil {
		return err
	}
	write(b)
	if b.err == nil {
		b.err = out(&b.Graph)
	}
	return errors.Join(b.err, b.weights.Close())
}
