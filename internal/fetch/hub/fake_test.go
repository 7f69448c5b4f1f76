package hub_test

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	oldCommit = "1111111111111111111111111111111111111111"
	newCommit = "2222222222222222222222222222222222222222"
	small     = "hf://acme/model/config.json"
	large     = "hf://acme/model/onnx/model.bin"
)

var weights = bytes.Repeat([]byte("0123456789abcdefghi"), 50_000)

// A fakeHub serves acme/model as the public hub does, so that faults can be injected: it redirects
// small files to another of its paths, and *.bin files to a CDN on another port.
type fakeHub struct {
	cache            string
	requests, served atomic.Int64 // served counts the CDN's bytes
	signature        atomic.Int64 // the CDN refuses an address with another

	mu      sync.Mutex
	commits map[string]map[string][]byte
	refs    map[string]string
	mirror  bool             // a 404 has no headers
	hubFunc http.HandlerFunc // replaces the hub
	cdnFunc http.HandlerFunc // replaces the CDN
	tokens  map[string]string
	cdn     string
}

// newFakeHub also points the environment at the hub, with an empty cache.
func newFakeHub(t *testing.T) *fakeHub {
	t.Helper()
	h := &fakeHub{
		cache: emptyCache(t),
		commits: map[string]map[string][]byte{
			oldCommit: {
				"config.json": []byte("old config"), "vocab.txt": []byte("old vocab"), "onnx/model.bin": weights,
				"empty": {}, "a b#?%.txt": []byte("odd"),
			},
			newCommit: {"config.json": []byte("new config"), "vocab.txt": []byte("new vocab"), "onnx/model.bin": weights},
		},
		refs:   map[string]string{"main": oldCommit, "v2": newCommit, "refs/pr/7": newCommit, "fix/typo": newCommit},
		tokens: map[string]string{},
	}
	cdn := httptest.NewServer(http.HandlerFunc(h.serveCDN))
	t.Cleanup(cdn.Close)
	h.cdn = cdn.URL
	mux := http.NewServeMux()
	mux.HandleFunc("/acme/model/resolve/{revision}/{path...}", h.resolve)
	mux.HandleFunc("/stored/{revision}/{path...}", h.resolve)
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	t.Setenv("HF_ENDPOINT", server.URL+"/")
	return h
}

func emptyCache(t *testing.T) string {
	t.Helper()
	for _, name := range []string{"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE",
		"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH",
		"TRANSFORMERS_OFFLINE", "HF_HUB_DISABLE_IMPLICIT_TOKEN"} {
		t.Setenv(name, "")
		if err := os.Unsetenv(name); err != nil {
			t.Fatal(err)
		}
	}
	home := t.TempDir()
	t.Setenv("HF_HOME", home)
	return filepath.Join(home, "hub")
}

func (h *fakeHub) with(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
}

func (h *fakeHub) resolve(w http.ResponseWriter, r *http.Request) {
	h.requests.Add(1)
	commit := r.PathValue("revision")
	path := r.PathValue("path")
	h.mu.Lock()
	h.tokens["hub"] = r.Header.Get("Authorization")
	if named, ok := h.refs[commit]; ok {
		commit = named
	}
	files := h.commits[commit]
	mirror := h.mirror
	replaced := h.hubFunc
	h.mu.Unlock()
	content, found := files[path]
	header := w.Header()
	switch {
	case replaced != nil:
		replaced(w, r)
	case !found && mirror:
		w.WriteHeader(http.StatusNotFound)
	case files == nil:
		header.Set("X-Error-Code", "RevisionNotFound")
		w.WriteHeader(http.StatusNotFound)
	case !found:
		header.Set("X-Error-Code", "EntryNotFound")
		header.Set("X-Repo-Commit", commit)
		w.WriteHeader(http.StatusNotFound)
	case strings.HasSuffix(path, ".bin"):
		header.Set("X-Repo-Commit", commit)
		header.Set("X-Linked-Etag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
		header.Set("X-Linked-Size", strconv.Itoa(len(content)))
		http.Redirect(w, r, h.cdn+"/weights?"+h.query(), http.StatusFound)
	case !strings.HasPrefix(r.URL.Path, "/stored/"):
		header.Set("X-Repo-Commit", commit)
		http.Redirect(w, r, strings.Replace(r.URL.EscapedPath(), "/acme/model/resolve/", "/stored/", 1), http.StatusTemporaryRedirect)
	default:
		header.Set("X-Repo-Commit", commit)
		header.Set("ETag", fmt.Sprintf(`W/"%x"`, sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content))))
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}
}

func (h *fakeHub) query() string { return fmt.Sprint("signature=secret", h.signature.Load()) }

func (h *fakeHub) serveCDN(w http.ResponseWriter, r *http.Request) {
	h.requests.Add(1)
	h.mu.Lock()
	h.tokens["cdn"] = r.Header.Get("Authorization")
	replaced := h.cdnFunc
	h.mu.Unlock()
	if replaced != nil {
		replaced(w, r)
		return
	}
	if r.URL.RawQuery != h.query() {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	w.Header().Set("ETag", `"the-cdn-has-its-own"`)
	http.ServeContent(countingWriter{w, &h.served}, r, "", time.Time{}, bytes.NewReader(weights))
}

type countingWriter struct {
	http.ResponseWriter
	n *atomic.Int64
}

func (w countingWriter) Write(p []byte) (int, error) {
	w.n.Add(int64(len(p)))
	return w.ResponseWriter.Write(p)
}

// sendPart announces all the weights, and sends only the first n bytes.
func sendPart(w http.ResponseWriter, n int) {
	w.Header().Set("Content-Length", strconv.Itoa(len(weights)))
	_, _ = w.Write(weights[:n])
	_ = http.NewResponseController(w).Flush()
}

// stored lists what a cache holds, apart from locks and refs.
func stored(cache string) []string {
	var paths []string
	_ = fs.WalkDir(os.DirFS(cache), ".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() && !strings.HasPrefix(path, ".locks/") && !strings.Contains(path, "/refs/") {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}
