package s3

import (
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

var server testenv.S3Server

func TestMain(m *testing.M) {
	firstPause = time.Millisecond
	silence.Duration = time.Minute // for a busy machine
	defer server.Close()

	// A request to any place but loopback would be a mistake, and ends at this proxy.
	fence := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		log.Fatalf("a request was meant for %s", req.Host)
	}))
	defer fence.Close()
	for name, value := range map[string]string{"HTTP_PROXY": fence.URL, "HTTPS_PROXY": fence.URL, "NO_PROXY": "localhost"} {
		_ = os.Setenv(name, value) // the name is valid
	}
	m.Run()
}

// A site is a bucket on the real server, behind a proxy that records requests and injects faults, with an empty cache.
type site struct {
	testenv.Bucket
	t       *testing.T
	proxy   *httptest.Server
	forward *httputil.ReverseProxy

	mu       sync.Mutex
	requests []string
	fault    func(w http.ResponseWriter, req *http.Request) (answered bool)
}

func newSite(t *testing.T, objects map[string]string) *site {
	t.Helper()
	s := &site{Bucket: server.Bucket(t), t: t}
	for key, content := range objects {
		s.Put(t, key, content)
	}
	s.forward = httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.Address})
	s.forward.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	s.proxy = httptest.NewServer(s)
	t.Cleanup(s.proxy.Close)
	s.Setenv(t)
	t.Setenv("AWS_ENDPOINT_URL", s.proxy.URL)
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("HOME", t.TempDir())
	return s
}

func (s *site) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	request := req.Method + " " + strings.TrimPrefix(req.URL.Path, "/"+s.Name+"/")
	if req.URL.Query().Has("list-type") {
		request = "LIST " + req.URL.Query().Get("prefix")
	}
	s.mu.Lock()
	s.requests = append(s.requests, request)
	fault := s.fault
	s.mu.Unlock()
	if fault == nil || !fault(w, req) {
		s.forward.ServeHTTP(w, req)
	}
}

func (s *site) inject(fault func(w http.ResponseWriter, req *http.Request) (answered bool)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = fault
}

func unavailable(w http.ResponseWriter, _ *http.Request) bool {
	w.WriteHeader(http.StatusServiceUnavailable)
	return true
}

// expectRequests checks the requests with a prefix that have come since its last call, in any order.
func (s *site) expectRequests(prefix string, want ...string) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	got := slices.DeleteFunc(s.requests, func(request string) bool { return !strings.HasPrefix(request, prefix) })
	s.requests = nil
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		s.t.Errorf("the requests were %q, expected %q", got, want)
	}
}

func (s *site) client() *Client {
	c := New(nil)
	s.t.Cleanup(c.Close)
	return c
}

// load fetches some keys with a new client and commits them, as a config that loads does. It returns their paths.
func (s *site) load(keys ...string) (c *Client, paths []string) {
	s.t.Helper()
	c = s.client()
	for _, key := range keys {
		path, err := c.Fetch(s.t.Context(), s.Ref(key))
		if err != nil {
			s.t.Fatal(err)
		}
		paths = append(paths, path)
	}
	if err := c.Commit(s.t.Context()); err != nil {
		s.t.Fatal(err)
	}
	return c, paths
}

// failure returns the error of fetching a reference with a new client, which must have some texts and no secret.
func (s *site) failure(ref string, texts ...string) error {
	s.t.Helper()
	_, err := s.client().Fetch(s.t.Context(), ref)
	if err == nil {
		s.t.Fatalf("%s was fetched, expected an error with %q", ref, texts)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			s.t.Errorf("got %q, expected it to have %q", err, text)
		}
	}
	if strings.Contains(err.Error(), testenv.S3Secret) || strings.Contains(err.Error(), "AKIA") {
		s.t.Errorf("the error shows credentials: %v", err)
	}
	return err
}

// expectContent checks a file, or all the files of a folder as NAME=CONTENT.
func expectContent(t *testing.T, path string, want ...string) {
	t.Helper()
	var got []string
	err := filepath.WalkDir(path, func(file string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			got = append(got, strings.TrimLeft(strings.TrimPrefix(file, path)+"="+string(testenv.Read(t, file)), "/="))
		}
		return err
	})
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("%s has %q, %v, expected %q", path, got, err, want)
	}
}

// expectEntries checks how many entries a folder of the cache has.
func expectEntries(t *testing.T, folder string, want int) {
	t.Helper()
	if entries, _ := os.ReadDir(userCache().path(folder)); len(entries) != want {
		t.Errorf("%s has %d entries, expected %d", folder, len(entries), want)
	}
}
