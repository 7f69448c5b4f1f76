// Package checkpoint reads a model that transformers saved. A Folder finds its files, Weights are those that hold its
// tensors, and Tensors looks each up by name while backends/internal/nn writes a graph.
package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// A Folder is a model's local folder or hub repository.
type Folder struct {
	Files dag.Files
	Ref   string
}

// ref returns what a config calls one of the model's files.
func (f Folder) ref(name string) string { return modelconfig.Folder(f).Join(name) }

// path returns the local path of one of the model's files, as dag.Files does.
func (f Folder) path(ctx context.Context, name string) (string, error) {
	return f.Files.Path(ctx, f.ref(name))
}

// Read passes the path of one of the model's files to read. If that fails, a damaged download is discarded.
func (f Folder) Read(ctx context.Context, name string, read func(path string) error) error {
	path, err := f.path(ctx, name)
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
