package repository

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/backends/worker"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/internal/fetch/scratch"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// override is the config, and perhaps the files, that a Python model gives load_model in place of the repository's.
// The zero value stands for none.
type override struct {
	identity string // a digest of the name, the config and the files
	config   *pb.ModelConfig
	// root is empty unless there are files. It is a folder in the user's cache that holds the model's folder.
	root string
}

func newOverride(name, config string, files map[string][]byte) (override, error) {
	switch {
	case config == "" && len(files) > 0:
		return override{}, dag.Errorf(dag.Invalid, "files need a config beside them")
	case config == "":
		return override{}, nil
	}
	o := override{config: &pb.ModelConfig{}}
	if err := v2codec.UnmarshalJSON([]byte(config), o.config); err != nil {
		return o, dag.Errorf(dag.Invalid, "config: %w", err)
	}
	sum := sha256.New()
	sum.Write(fmt.Appendf(nil, "%q %q", name, config))
	for _, key := range slices.Sorted(maps.Keys(files)) {
		sum.Write(fmt.Appendf(nil, " %q %d ", key, len(files[key])))
		sum.Write(files[key])
	}
	o.identity = fmt.Sprintf("%.16x", sum.Sum(nil))
	if len(files) == 0 {
		return o, nil
	}
	cache, err := worker.CacheFolder("overrides")
	if err != nil {
		return o, err
	}
	o.root = filepath.Join(cache, o.identity)
	return o, o.save(name, files)
}

// save writes the files into the model's folder under root.
func (o override) save(name string, files map[string][]byte) error {
	if !filepath.IsLocal(name) || filepath.Base(name) != name {
		return dag.Errorf(dag.Invalid, "its name must be fit for a folder")
	}
	for key, content := range files {
		inside, ok := strings.CutPrefix(key, "file:")
		if !ok || !filepath.IsLocal(inside) {
			return dag.Errorf(dag.Invalid, "files: expected a key such as file:1/model.onnx, within the model's folder, but got %q", key)
		}
		if err := saveOnce(filepath.Join(o.root, name, inside), content); err != nil {
			return err
		}
	}
	return nil
}

// saveOnce writes a file atomically. It leaves a file alone that has the content already, since another instance or
// process may be reading it.
func saveOnce(path string, content []byte) error {
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, content) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	partial, err := scratch.Reserve(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer func() { _ = partial.Remove() }() // the file is gone unless something failed
	if err := os.WriteFile(partial.Path, content, 0o600); err != nil {
		return err
	}
	return os.Rename(partial.Path, path)
}

// applyOverrides puts the overrides in place of what the folders hold.
func (r *Repository) applyOverrides(ctx context.Context) {
	for name, o := range r.Control.overrides {
		f := r.folders[name]
		if o.root != "" {
			f = readFolder(ctx, storage{}, o.root, name)
		}
		if f == nil || o.config == nil {
			continue
		}
		f.written = o.config
		f.source = source{path: f.dir}
		f.faults = nil
		r.folders[name] = f
	}
}
