// Package tokenize has the kinds that turn text into token ids and back. Package tokenizer does the work.
package tokenize

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/hub"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
)

// source is the key that all three kinds have.
type source struct {
	Tokenizer string `key:"tokenizer,required" file:"true" doc:"A tokenizer.json, a vocab.txt, or a model's folder or hf://OWNER/NAME that has one of them."`
}

func (s source) load(ctx context.Context, site *dag.Site) (*tokenizer.Tokenizer, error) {
	t, err := read(ctx, site.Files, s.Tokenizer)
	if err != nil {
		return nil, dag.KeyErrorf("tokenizer", "%w", err)
	}
	return t, nil
}

// read loads the tokenizer that a config names. Of a model on the hub it fetches only the files that are needed.
func read(ctx context.Context, files dag.Files, ref string) (*tokenizer.Tokenizer, error) {
	if !hub.IsRef(ref) {
		local, err := files.Path(ctx, ref)
		if err != nil {
			return nil, err
		}
		return readLocal(ctx, files, ref, local)
	}
	folder, name := strings.TrimSuffix(ref, "/"), "."
	if ext := path.Ext(folder); (ext == ".json" || ext == ".txt") && strings.Count(folder, "/") > strings.Count("hf://OWNER/NAME", "/") {
		folder, name = path.Split(folder)
	} else {
		folder += "/"
	}
	var opened []string
	fsys := openFunc(func(file string) (fs.File, error) {
		local, err := files.Path(ctx, folder+file)
		if err != nil {
			return nil, err
		}
		opened = append(opened, folder+file)
		return os.Open(local)
	})
	t, err := tokenizer.LoadFS(fsys, name)
	if err != nil && evict(files, opened) {
		return tokenizer.LoadFS(fsys, name)
	}
	return t, err
}

// readLocal tells files of each file that it reads, so that a reload and the cache notice when one changes.
func readLocal(ctx context.Context, files dag.Files, ref, local string) (*tokenizer.Tokenizer, error) {
	folder, name := strings.TrimSuffix(ref, "/")+"/", "."
	if info, err := os.Stat(local); err != nil || !info.IsDir() {
		folder, name = filepath.Split(ref)
		local = filepath.Dir(local)
	}
	t, err := tokenizer.LoadFS(openFunc(func(file string) (fs.File, error) {
		_, _ = files.Path(ctx, folder+file) // Open says what is wrong
		return os.DirFS(local).Open(file)
	}), name)
	if err != nil {
		return nil, fmt.Errorf("in %s: %w", local, err)
	}
	return t, nil
}

// evict removes the downloads that are damaged, and reports whether there were any.
func evict(files dag.Files, refs []string) (some bool) {
	for _, ref := range refs {
		removed, _ := files.Evict(ref) // If this fails too, the error of loading says more.
		some = some || removed
	}
	return some
}

type openFunc func(name string) (fs.File, error)

func (f openFunc) Open(name string) (fs.File, error) { return f(name) }
