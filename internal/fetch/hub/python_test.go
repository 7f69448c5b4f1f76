package hub_test

import (
	"bytes"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/internal/fetch/hub"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

const miniLM = "hf://Xenova/all-MiniLM-L6-v2/"

func python(t *testing.T, program string) string {
	t.Helper()
	return strings.TrimSpace(string(testenv.Python(t, nil, "-c", "import huggingface_hub as hf\n"+program)))
}

func TestPythonReadsOurCache(t *testing.T) {
	emptyCache(t)
	want := testenv.Hub(t, miniLM+"config.json")
	wantError(t, fetchError(t, miniLM+"absent.json"), fs.ErrNotExist, "no such file")
	t.Setenv("HF_HUB_OFFLINE", "1")
	got := python(t, `
repo = "Xenova/all-MiniLM-L6-v2"
assert hf.try_to_load_from_cache(repo, "absent.json") is hf._CACHED_NO_EXIST
scan = hf.scan_cache_dir()
assert not scan.warnings, scan.warnings
assert [(r.repo_id, r.nb_files, list(r.refs)) for r in scan.repos] == [(repo, 1, ["main"])], scan
print(hf.hf_hub_download(repo, "config.json"))`)
	if got != want {
		t.Errorf("Python found %s, want %s", got, want)
	}
}

func TestWeReadPythonsCache(t *testing.T) {
	emptyCache(t)
	content, err := os.ReadFile(testenv.Hub(t, miniLM+"config.json"))
	if err != nil {
		t.Fatal(err)
	}
	emptyCache(t)
	want := python(t, `print(hf.hf_hub_download("Xenova/all-MiniLM-L6-v2", "config.json"))`)
	t.Setenv("HF_HUB_OFFLINE", "1")
	if got := wantContent(t, miniLM+"config.json", string(content)); got != want {
		t.Errorf("found %s, want %s", got, want)
	}
	if removed, err := hub.New(nil).Evict(miniLM + "config.json"); removed || err != nil {
		t.Errorf("Evict gave %t and %v", removed, err)
	}
}

// Python's client also vouches for the fake: its redirects and headers are those of a hub.
func TestWeWaitForPythonsDownload(t *testing.T) {
	h := newFakeHub(t)
	said := make(lines, 2)
	fetched := make(chan error, 1)
	h.with(func() {
		h.cdnFunc = func(w http.ResponseWriter, r *http.Request) {
			h.with(func() { h.cdnFunc = nil })
			go func() {
				_, err := hub.New(said).Fetch(t.Context(), large)
				fetched <- err
			}()
			select {
			case line := <-said:
				if !strings.HasPrefix(line, "Waiting for another download") {
					t.Errorf("while Python downloads, Fetch said %q", line)
				}
			case <-r.Context().Done():
			}
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(weights))
		}
	})
	want := python(t, `
try:
    hf.hf_hub_download("acme/model", "absent.json")
except hf.errors.EntryNotFoundError:
    print(hf.hf_hub_download("acme/model", "onnx/model.bin"))`)
	if err := <-fetched; err != nil || h.served.Load() != 0 {
		t.Errorf("Fetch downloaded %d bytes, and gave %v", h.served.Load(), err)
	}
	t.Setenv("HF_HUB_OFFLINE", "1")
	if got := wantContent(t, large, string(weights)); got != want {
		t.Errorf("found %s, want %s", got, want)
	}
	wantError(t, fetchError(t, "hf://acme/model/absent.json"), fs.ErrNotExist, "no such file")
}

type lines chan string

func (l lines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

func TestPeekAtTheRealHub(t *testing.T) {
	emptyCache(t)
	want, err := os.ReadFile(testenv.Hub(t, miniLM+"tokenizer.json"))
	if err != nil {
		t.Fatal(err)
	}
	emptyCache(t)
	r, closer, err := hub.New(nil).Peek(t.Context(), miniLM+"tokenizer.json")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = closer.Close() }()
	if got, err := io.ReadAll(r); err != nil || !bytes.Equal(got, want) {
		t.Errorf("read %d bytes and %v, want the file's %d", len(got), err, len(want))
	}
}
