package tokenizerfile

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"weak"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
)

const vocabulary = "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ncat\n"

func folderOf(files ...string) tokenizer.Folder {
	folder := fstest.MapFS{}
	for i := 0; i < len(files); i += 2 {
		folder[files[i]] = &fstest.MapFile{Data: []byte(files[i+1])}
	}
	return tokenizer.Folder{FS: folder}
}

func mustLoad(t *testing.T, folder tokenizer.Folder) *tokenizer.Tokenizer {
	t.Helper()
	loaded, err := loadShared(folder, ".")
	if err != nil {
		t.Error(err)
	}
	return loaded
}

func TestOnlyTheSameContentSharesATokenizer(t *testing.T) {
	lowered := folderOf("vocab.txt", vocabulary)
	lowered.Lowercase = true
	named := folderOf("vocab.txt", vocabulary)
	named.HubName = "owner/name"
	folders := map[string]tokenizer.Folder{
		"a vocabulary":        folderOf("vocab.txt", vocabulary),
		"another of its size": folderOf("vocab.txt", strings.Replace(vocabulary, "cat", "dog", 1)),
		"with settings":       folderOf("vocab.txt", vocabulary, "tokenizer_config.json", `{"model_max_length": 8}`),
		"with other settings": folderOf("vocab.txt", vocabulary, "tokenizer_config.json", `{"model_max_length": 9}`),
		"lowered":             lowered,
		"from the hub":        named,
	}
	made := map[*tokenizer.Tokenizer]string{}
	for name, folder := range folders {
		made[mustLoad(t, folder)] = name
	}
	for name, folder := range folders {
		if got := made[mustLoad(t, folder)]; got != name {
			t.Errorf("%s gets the tokenizer of %q", name, got)
		}
	}
	if got := made[mustLoad(t, folderOf("vocab.txt", vocabulary, "README.md", "a copy"))]; got != "a vocabulary" {
		t.Errorf("a copy gets the tokenizer of %q", got)
	}
}

func TestLoadsAtOnceShareATokenizerThatIsFreedWithItsLastUser(t *testing.T) {
	all := make([]*tokenizer.Tokenizer, 8)
	var loads sync.WaitGroup
	for i := range all {
		loads.Go(func() { all[i] = mustLoad(t, folderOf("vocab.txt", vocabulary+"freed\n")) })
	}
	loads.Wait()
	for i := range all {
		if all[i] != all[0] {
			t.Fatalf("load %d has a copy of its own", i)
		}
	}
	if err := all[0].Encode(new(tokenizer.Encoding), "cat", tokenizer.Options{}); err != nil {
		t.Fatal(err)
	}

	first := weak.Make(all[0])
	clear(all)
	for range 3 { // its sync.Pool holds it for two collections
		runtime.GC()
	}
	if first.Value() != nil {
		t.Error("the tokenizer is kept")
	}
}

func TestAStepThatSharesATokenizerDependsOnTheSameFiles(t *testing.T) {
	folder := t.TempDir()
	err := errors.Join(
		os.WriteFile(filepath.Join(folder, "vocab.txt"), []byte(vocabulary+"keyed\n"), 0o600),
		os.WriteFile(filepath.Join(folder, "tokenizer_config.json"), []byte(`{}`), 0o600),
	)
	if err != nil {
		t.Fatal(err)
	}
	var first, second askedFiles
	made, madeErr := Load(t.Context(), &first, folder)
	shared, sharedErr := Load(t.Context(), &second, folder)
	if err := errors.Join(madeErr, sharedErr); err != nil {
		t.Fatal(err)
	}
	if made.Tokenizer != shared.Tokenizer || !maps.Equal(first.keyed, second.keyed) {
		t.Errorf("shared: %t; they ask for\n%v\nand\n%v", made.Tokenizer == shared.Tokenizer, first.keyed, second.keyed)
	}
}

// askedFiles notes each file that is asked for, and whether it would be part of a cache key.
type askedFiles struct {
	dag.Files
	keyed map[string]bool
}

func (f *askedFiles) Path(ctx context.Context, ref string) (string, error) {
	path, err := f.CheckedPath(ctx, ref)
	f.keyed[ref] = true
	return path, err
}

func (f *askedFiles) CheckedPath(_ context.Context, ref string) (string, error) {
	if f.keyed == nil {
		f.keyed = map[string]bool{}
	}
	if !f.keyed[ref] {
		f.keyed[ref] = false
	}
	_, err := os.Stat(ref)
	return ref, err
}
