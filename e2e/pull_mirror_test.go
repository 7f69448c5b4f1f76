package e2e_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/fetch/hub"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

const (
	mirrorCommit = "1111111111111111111111111111111111111111"
	// maxSent is the size above which a mirror spares the test a copy.
	maxSent = 16 << 20
)

// A mirror is a hub on loopback. It serves acme/NAME from a folder, and other repositories from the cache that all tests share.
// Like the mirrors that companies run, it names no commit with a 404.
type mirror struct {
	*httptest.Server
	t     *testing.T
	acme  string
	real  *hub.Client
	cache string
}

// newMirror also points the environment at the mirror, with an empty cache.
func newMirror(t *testing.T) *mirror {
	t.Helper()
	m := &mirror{t: t, acme: t.TempDir(), real: hub.New(nil), cache: t.TempDir()}
	routes := http.NewServeMux()
	routes.HandleFunc("/{owner}/{name}/resolve/{revision}/{path...}", m.resolve)
	m.Server = httptest.NewServer(routes)
	t.Cleanup(m.Close)
	t.Setenv("HF_ENDPOINT", m.URL)
	t.Setenv("HF_HUB_CACHE", m.cache)
	t.Setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
	t.Setenv("HF_HUB_ETAG_TIMEOUT", "600") // the shared cache may have to download the file first
	return m
}

// put gives acme a file, as NAME/PATH.
func (m *mirror) put(name string, content []byte) {
	m.t.Helper()
	path := filepath.Join(m.acme, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600)); err != nil {
		m.t.Fatal(err)
	}
}

// copy gives acme a repository with some files of a folder.
func (m *mirror) copy(name, folder string, files ...string) {
	m.t.Helper()
	for _, file := range files {
		m.put(name+"/"+file, testenv.Read(m.t, filepath.Join(folder, file)))
	}
}

// goOffline leaves tutti nothing but what it has downloaded.
func (m *mirror) goOffline() {
	m.Close()
	m.t.Setenv("HF_HUB_OFFLINE", "1")
}

func (m *mirror) locate(r *http.Request) (string, error) {
	if r.PathValue("owner") == "acme" {
		return filepath.Join(m.acme, r.PathValue("name"), r.PathValue("path")), nil
	}
	return m.real.Fetch(r.Context(), "hf://"+r.PathValue("owner")+"/"+r.PathValue("name")+"/"+r.PathValue("path"))
}

func (m *mirror) resolve(w http.ResponseWriter, r *http.Request) {
	path, err := m.locate(r)
	var info os.FileInfo
	if err == nil {
		info, err = os.Stat(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		http.NotFound(w, r)
		return
	}
	// This ETag is no digest, so tutti does not hash the file.
	etag := fmt.Sprintf("file-%x", sha256.Sum256([]byte(path)))
	if err == nil && info.Size() > maxSent {
		err = m.shareBlob(r, etag, path)
	}
	if err != nil {
		m.t.Errorf("the mirror: %v", err)
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	w.Header().Set("X-Repo-Commit", strings.Replace(r.PathValue("revision"), "main", mirrorCommit, 1))
	w.Header().Set("ETag", `"`+etag+`"`)
	http.ServeFile(w, r, path)
}

// shareBlob puts a file's content into tutti's cache, as if another revision had brought it. The examples have over a
// gigabyte of weights. A start finds a blob only through the link that a fetch makes, so pull must still ask for each.
func (m *mirror) shareBlob(r *http.Request, etag, path string) error {
	blobs := filepath.Join(m.cache, "models--"+r.PathValue("owner")+"--"+r.PathValue("name"), "blobs")
	if err := os.MkdirAll(blobs, 0o700); err != nil {
		return err
	}
	if err := os.Symlink(path, filepath.Join(blobs, etag)); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
