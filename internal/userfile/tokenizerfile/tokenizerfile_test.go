package tokenizerfile

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

// faultyHub has some files in its cache, and cannot be reached for any other.
type faultyHub struct {
	dag.Files
	cached, fresh map[string]string // paths by name; fresh ones replace those that are evicted
}

func (h faultyHub) Path(_ context.Context, ref string) (string, error) {
	if local, ok := h.cached[path.Base(ref)]; ok {
		return local, nil
	}
	return "", dag.Errorf(dag.Unavailable, "the hub cannot be reached")
}

func (h faultyHub) CheckedPath(ctx context.Context, ref string) (string, error) {
	return h.Path(ctx, ref)
}

func (h faultyHub) Evict(ref string) (bool, error) {
	local, damaged := h.fresh[path.Base(ref)]
	if damaged {
		h.cached[path.Base(ref)] = local
	}
	return damaged, nil
}

func TestFaultsOfTheHub(t *testing.T) {
	const model = "hf://Xenova/all-MiniLM-L6-v2/"
	files := map[string]string{"tokenizer.json": testenv.Hub(t, model+"tokenizer.json"), "vocab.txt": testenv.Hub(t, model+"vocab.txt")}
	if _, err := Load(t.Context(), faultyHub{cached: files}, model+"tokenizer.json"); err != nil {
		t.Errorf("a tokenizer.json without its settings: %v", err)
	}
	if _, err := Load(t.Context(), faultyHub{cached: files}, model+"vocab.txt"); dag.CodeOf(err) != dag.Unavailable {
		t.Errorf("a vocab.txt must not be used without its settings: got %v", err)
	}
	damaged := map[string]string{"tokenizer.json": testenv.File(t, "tokenizer.json", `{"model": `)}
	if _, err := Load(t.Context(), faultyHub{cached: damaged, fresh: files}, model+"tokenizer.json"); err != nil {
		t.Errorf("a damaged download was not fetched again: %v", err)
	}
}

// keyedFiles notes the names of the files that would be part of a cache key.
type keyedFiles struct {
	dag.Files
	keyed []string
}

func (k *keyedFiles) CheckedPath(_ context.Context, ref string) (string, error) {
	_, err := os.Stat(ref)
	return ref, err
}

func (k *keyedFiles) Path(ctx context.Context, ref string) (string, error) {
	local, err := k.CheckedPath(ctx, ref)
	if err == nil {
		k.keyed = append(k.keyed, filepath.Base(ref))
	}
	return local, err
}

func TestSettingsAreInCacheKeysWhereTheyShapeAnswers(t *testing.T) {
	dir := filepath.Dir(testenv.File(t, "tokenizer.json", `{"model": {"type": "WordLevel", "unk_token": "?", "vocab": {"?": 0}}}`))
	if err := os.WriteFile(filepath.Join(dir, "added_tokens.json"), []byte(`{"new": 1}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, shapes := range []bool{false, true} {
		files := &keyedFiles{}
		loaded, err := Load(t.Context(), files, dir)
		if err != nil {
			t.Fatal(err)
		}
		salted := loaded.Salt(t.Context(), shapes) != ""
		if salted != shapes || slices.Contains(files.keyed, "added_tokens.json") != shapes ||
			!slices.Contains(files.keyed, "tokenizer.json") {
			t.Errorf("if they shape answers is %v: salted is %v, and the keys cover %v", shapes, salted, files.keyed)
		}
	}
}
