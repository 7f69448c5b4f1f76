package modelconfig

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
)

const adapterFile = "adapter_config.json"

// A Folder is a model's local folder or hub repository.
type Folder struct {
	Files dag.Files
	Ref   string
}

// In returns a subfolder, or f itself if path is empty.
func (f Folder) In(path string) Folder {
	return Folder{Files: f.Files, Ref: f.Join(path)}
}

// Checked returns the folder for files that are read only in order to refuse them. They stay out of a step's cache keys.
func (f Folder) Checked() Folder {
	if site, ok := f.Files.(*dag.Site); ok {
		f.Files = checkedFiles{site}
	}
	return f
}

// checkedFiles gets files from a site without making them part of the step's cache keys.
type checkedFiles struct{ *dag.Site }

func (c checkedFiles) Path(ctx context.Context, ref string) (string, error) {
	return c.CheckedPath(ctx, ref)
}

// Join returns what a config calls one of the folder's files.
func (f Folder) Join(path string) string {
	if path == "" {
		return f.Ref
	}
	return strings.TrimSuffix(f.Ref, "/") + "/" + path
}

// Read decodes one of the folder's JSON files into each of targets, and reports whether the file is there.
func (f Folder) Read(ctx context.Context, name string, targets ...any) (bool, error) {
	path, err := f.Files.Path(ctx, f.Join(name))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	limit := int64(maxFileBytes)
	if name == "tokenizer.json" {
		limit = maxTokenizerBytes
	}
	for _, target := range targets {
		if err := readUpTo(limit, path, target); err != nil {
			return true, dag.EvictDamaged(f.Files, err, f.Join(name))
		}
	}
	return true, nil
}

// readChecked is Read for a file that keys must accept.
func (f Folder) readChecked(ctx context.Context, name string, keys Keys, targets ...any) (bool, error) {
	var object map[string]any
	found, err := f.Read(ctx, name, append(targets, &object)...)
	if err != nil {
		return found, err
	}
	return found, keys.Check(name, object)
}

// First returns the first of some files that the folder has, or "". It only peeks at them.
func (f Folder) First(ctx context.Context, names ...string) (string, error) {
	for _, name := range names {
		_, file, err := f.Files.Peek(ctx, f.Join(name))
		if err == nil {
			return name, file.Close()
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	return "", nil
}

// RefuseAdapter returns an error if the folder has a PEFT adapter, which transformers would apply to the weights.
func (f Folder) RefuseAdapter(ctx context.Context) error {
	found, err := f.Checked().Read(ctx, adapterFile)
	if err != nil || !found {
		return err
	}
	return fmt.Errorf("%s makes the model a PEFT adapter, and adapters are not implemented: "+
		"call merge_and_unload on the model, and write the result to a new folder with save_pretrained", adapterFile)
}
