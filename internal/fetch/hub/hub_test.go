package hub_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/tutti-gateway/tutti/internal/fetch/hub"
)

// wantContent fetches with a new client, as a new process would.
func wantContent(t *testing.T, ref, want string) string {
	t.Helper()
	path, err := hub.New(nil).Fetch(t.Context(), ref)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Fatalf("%s has %.20q (%v), want %.20q", ref, got, err, want)
	}
	return path
}

// wantError checks an error's words, and that it is kind and neither of the other kinds that callers act on.
func wantError(t *testing.T, err, kind error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "secret") {
		t.Fatalf("got %v, want an error with %q and no secret", err, words)
	}
	for _, k := range []error{fs.ErrNotExist, hub.ErrUnreachable, context.Canceled} {
		if errors.Is(err, k) != errors.Is(kind, k) {
			t.Fatalf("errors.Is(%q, %q) = %t", err, k, errors.Is(err, k))
		}
	}
}

func fetchError(t *testing.T, ref string) error {
	t.Helper()
	_, err := hub.New(nil).Fetch(t.Context(), ref)
	return err
}

func TestReferences(t *testing.T) {
	newFakeHub(t)
	for ref, want := range map[string]string{
		small:                                           "old config",
		large:                                           string(weights),
		"hf://models/acme/model/config.json":            "old config",
		"hf://acme/model/empty":                         "",
		"hf://acme/model/a b#?%.txt":                    "odd",
		"hf://acme/model@v2/config.json":                "new config",
		"hf://acme/model@refs/pr/7/config.json":         "new config",
		"hf://acme/model@fix%2Ftypo/config.json":        "new config",
		"hf://acme/model@" + newCommit + "/config.json": "new config",
	} {
		wantContent(t, ref, want)
	}
}

func TestBadReferencesTouchNothing(t *testing.T) {
	h := newFakeHub(t)
	for ref, words := range map[string]string{
		"acme/model/config.json":        "expected hf://",
		"hf://acme/model":               "expected hf://",
		"hf://acme/model@/config.json":  "expected hf://",
		"hf://models/acme/model":        "expected hf://",
		"hf://datasets/acme/rows/a.csv": "only models are read from the hub, not datasets",
		"hf://../model/config.json":     "OWNER and NAME",
		"hf://a--b/model/config.json":   "OWNER and NAME",
		"hf://acme/model@../x":          "REVISION",
		"hf://acme/model@..%2F..%2Fa/x": "REVISION",
		"hf://acme/model@%2Fa/x":        "REVISION",
		"hf://acme/model/../../x":       "PATH",
		"hf://acme/model//x":            "PATH",
		"hf://acme/model/.":             "PATH",
		"hf://acme/model/onnx/":         "PATH",
		`hf://acme/model/..\..\x`:       "PATH",
		"hf://acme/model/x\r":           "PATH",
	} {
		wantError(t, fetchError(t, ref), nil, words)
	}
	if _, err := os.Stat(h.cache); err == nil || h.requests.Load() != 0 {
		t.Errorf("the cache was made, or the hub got %d requests", h.requests.Load())
	}
}

func TestSecondRunNeedsNoNetwork(t *testing.T) {
	for name, mirror := range map[string]bool{"hub": false, "mirror": true} {
		t.Run(name, func(t *testing.T) {
			h := newFakeHub(t)
			h.with(func() { h.mirror = mirror })
			run := func() string {
				var said bytes.Buffer
				c := hub.New(&said)
				_, err := c.Fetch(t.Context(), "hf://acme/model/asked-first.json")
				wantError(t, err, fs.ErrNotExist, "asked-first.json: the repository has no such file")
				if _, err := c.Fetch(t.Context(), large); err != nil {
					t.Fatal(err)
				}
				_, err = c.Fetch(t.Context(), "hf://acme/model/asked/last.json")
				wantError(t, err, fs.ErrNotExist, "no such file")
				return said.String()
			}
			if said := run(); said != "Downloading "+large+" (950 kB)\n" {
				t.Errorf("the first run said %q", said)
			}
			h.requests.Store(0)
			if said := run(); said != "" || h.requests.Load() != 0 {
				t.Errorf("the second run said %q and made %d requests", said, h.requests.Load())
			}
		})
	}
}

func TestFilesComeFromOneCommit(t *testing.T) {
	h := newFakeHub(t)
	wantContent(t, small, "old config")
	h.with(func() { h.refs["main"] = newCommit })
	wantContent(t, "hf://acme/model/vocab.txt", "old vocab")

	ref := filepath.Join(h.cache, "models--acme--model", "refs", "main")
	for _, mirror := range []bool{false, true} {
		h.with(func() { delete(h.commits, oldCommit); h.mirror = mirror })
		wantError(t, fetchError(t, large), nil, "delete "+ref)
	}
	if err := os.Remove(ref); err != nil {
		t.Fatal(err)
	}
	wantContent(t, small, "new config")
}

func TestRevisionsShareABlob(t *testing.T) {
	h := newFakeHub(t)
	wantContent(t, large, string(weights))
	wantContent(t, "hf://acme/model@v2/onnx/model.bin", string(weights))
	if n := h.served.Load(); n != int64(len(weights)) {
		t.Errorf("%d bytes were downloaded, want %d", n, len(weights))
	}
}

func TestOffline(t *testing.T) {
	h := newFakeHub(t)
	wantContent(t, small, "old config")
	h.requests.Store(0)
	t.Setenv("HF_HUB_OFFLINE", "true")
	wantContent(t, small, "old config")
	wantError(t, fetchError(t, large), hub.ErrUnreachable, "HF_HUB_OFFLINE is set")
	_, _, err := hub.New(nil).Peek(t.Context(), large)
	wantError(t, err, hub.ErrUnreachable, "HF_HUB_OFFLINE is set")
	t.Setenv("HF_HUB_OFFLINE", "")
	t.Setenv("TRANSFORMERS_OFFLINE", "1")
	wantError(t, fetchError(t, large), hub.ErrUnreachable, "TRANSFORMERS_OFFLINE")
	if n := h.requests.Load(); n != 0 {
		t.Errorf("%d requests were made", n)
	}
}

func TestCacheLocation(t *testing.T) {
	newFakeHub(t)
	dir := t.TempDir()
	t.Setenv("HF_HOME", "")
	t.Setenv("XDG_CACHE_HOME", "")
	for _, c := range [][3]string{ // each overrides those before it
		{"HOME", dir, ".cache/huggingface/hub"},
		{"XDG_CACHE_HOME", dir + "/xdg", "xdg/huggingface/hub"},
		{"HF_HOME", "~/home", "home/hub"},
		{"HF_HUB_CACHE", "$HOME/models", "models"},
	} {
		t.Setenv(c[0], c[1])
		want := filepath.Join(dir, c[2], "models--acme--model", "snapshots", oldCommit, "config.json")
		if got := wantContent(t, small, "old config"); got != want {
			t.Errorf("with %s: got %s, want %s", c[0], got, want)
		}
	}
	t.Setenv("HF_HUB_CACHE", filepath.Join(wantContent(t, small, "old config"), "below-a-file"))
	wantError(t, fetchError(t, small), nil, "cannot write to the cache")
}

func TestTokenGoesToTheHubAlone(t *testing.T) {
	for name, set := range map[string]func(*testing.T){
		"variable": func(t *testing.T) { t.Setenv("HF_TOKEN", "secret") },
		"file": func(t *testing.T) {
			if err := os.WriteFile(filepath.Join(os.Getenv("HF_HOME"), "token"), []byte("\ufeffsecret\r\n"), 0o600); err != nil {
				t.Fatal(err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newFakeHub(t)
			set(t)
			wantContent(t, large, string(weights))
			h.with(func() {
				if h.tokens["hub"] != "Bearer secret" || h.tokens["cdn"] != "" {
					t.Errorf("the tokens seen were %q", h.tokens)
				}
				// The same holds where a redirect is followed.
				delete(h.tokens, "cdn")
				h.hubFunc = func(w http.ResponseWriter, r *http.Request) {
					http.Redirect(w, r, h.cdn+"?"+h.query(), http.StatusFound)
				}
			})
			wantError(t, fetchError(t, small), nil, "check HF_ENDPOINT")
			h.with(func() {
				if token, asked := h.tokens["cdn"]; !asked || token != "" {
					t.Errorf("after a redirect, the tokens seen were %q", h.tokens)
				}
			})
		})
	}
}

func TestRefusals(t *testing.T) {
	h := newFakeHub(t)
	wantError(t, fetchError(t, "hf://acme/private/config.json"), nil, "set HF_TOKEN")
	wantError(t, fetchError(t, "hf://acme/model@v9/config.json"), nil, "no such branch")
	for _, c := range []struct {
		status int
		header http.Header
		kind   error
		words  string
	}{
		{403, http.Header{"X-Error-Code": {"GatedRepo"}}, nil, "accept its terms"},
		{404, http.Header{"X-Error-Code": {"RepoNotFound"}}, nil, "check its name"},
		{403, http.Header{"X-Error-Code": {"EgressLimitReached"}}, nil, "limit on downloads"},
		{403, http.Header{"X-Error-Message": {"Access to this resource is disabled."}}, nil, "has disabled"},
		{429, http.Header{"Ratelimit": {`"resolvers";r=0;t=3600`}}, hub.ErrUnreachable, "answered 429"},
		{503, http.Header{"Retry-After": {"0"}}, hub.ErrUnreachable, "answered 503"},
		{200, nil, nil, "check HF_ENDPOINT"},
		{200, http.Header{"X-Repo-Commit": {"../../x"}, "Etag": {"abc"}}, nil, "check HF_ENDPOINT"},
		{200, http.Header{"X-Repo-Commit": {oldCommit}, "Etag": {"../../x"}}, nil, "check HF_ENDPOINT"},
		{0, nil, hub.ErrUnreachable, "cannot be reached"},
	} {
		h.with(func() {
			h.hubFunc = func(w http.ResponseWriter, _ *http.Request) {
				if c.status == 0 {
					panic(http.ErrAbortHandler)
				}
				for name, value := range c.header {
					w.Header()[name] = value
				}
				w.WriteHeader(c.status)
			}
		})
		wantError(t, fetchError(t, small), c.kind, c.words)
	}
	h.with(func() { h.hubFunc = func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() } })
	t.Setenv("HF_HUB_ETAG_TIMEOUT", "0.05")
	wantError(t, fetchError(t, small), hub.ErrUnreachable, "HF_HUB_ETAG_TIMEOUT")
	if left := stored(h.cache); left != nil {
		t.Errorf("the cache holds %q", left)
	}
}

func TestABusyHubIsAskedAgain(t *testing.T) {
	h := newFakeHub(t)
	once := func(handler *http.HandlerFunc, status int, name, value string) {
		*handler = func(w http.ResponseWriter, _ *http.Request) {
			h.with(func() { *handler = nil })
			w.Header().Set(name, value)
			w.WriteHeader(status)
		}
	}
	h.with(func() {
		once(&h.hubFunc, http.StatusTooManyRequests, "Ratelimit", `"resolvers";r=0;t=0`)
		once(&h.cdnFunc, http.StatusServiceUnavailable, "Retry-After", "0")
	})
	var said strings.Builder
	path, err := hub.New(&said).Fetch(t.Context(), large)
	if got, _ := os.ReadFile(path); err != nil || !bytes.Equal(got, weights) || strings.Count(said.String(), "Trying again") != 2 {
		t.Errorf("got %d bytes and %v, after: %s", len(got), err, &said)
	}
}

func TestBrokenDownloadLeavesNothing(t *testing.T) {
	var cancel context.CancelFunc
	for name, c := range map[string]struct {
		cdn   http.HandlerFunc
		kind  error
		words string
	}{
		"cut": {func(w http.ResponseWriter, _ *http.Request) { sendPart(w, 1000) }, hub.ErrUnreachable, "broke off after 1000 bytes"},
		"short": {func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(weights[:9]) },
			hub.ErrUnreachable, "broke off after 9 bytes"},
		"long": {func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(bytes.Repeat(weights, 2)) },
			nil, "more than the 950000 bytes"},
		"corrupt": {func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(bytes.ToUpper(weights)) },
			nil, "corrupt and was discarded"},
		"dropped": {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, hub.ErrUnreachable, "cannot be reached"},
		"gone":    {http.NotFound, nil, "answered 404"},
		"stalled": {func(w http.ResponseWriter, r *http.Request) {
			sendPart(w, 1000)
			<-r.Context().Done()
		}, hub.ErrUnreachable, "HF_HUB_DOWNLOAD_TIMEOUT"},
		"interrupted": {func(w http.ResponseWriter, r *http.Request) {
			sendPart(w, 1000)
			cancel()
			<-r.Context().Done()
		}, context.Canceled, "canceled"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newFakeHub(t)
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			h.with(func() {
				h.cdnFunc = c.cdn
				cancel = stop
			})
			if name == "stalled" {
				t.Setenv("HF_HUB_DOWNLOAD_TIMEOUT", "0.2")
			}
			_, err := hub.New(nil).Fetch(ctx, large)
			wantError(t, err, c.kind, c.words)
			if left := stored(h.cache); left != nil {
				t.Errorf("the cache holds %q", left)
			}
			h.with(func() { h.cdnFunc = nil })
			t.Setenv("HF_HUB_DOWNLOAD_TIMEOUT", "")
			wantContent(t, large, string(weights))
		})
	}
}

func TestCutDownloadResumes(t *testing.T) {
	h := newFakeHub(t)
	h.with(func() {
		h.cdnFunc = func(w http.ResponseWriter, _ *http.Request) {
			h.with(func() { h.cdnFunc = nil })
			sendPart(w, 400_000)
		}
	})
	wantContent(t, large, string(weights))
	if n := h.served.Load(); n != 550_000 {
		t.Errorf("the second request got %d bytes, want the other 550000", n)
	}
}

func TestConcurrentClientsDownloadOnce(t *testing.T) {
	h := newFakeHub(t)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			path, err := hub.New(nil).Fetch(t.Context(), large)
			if got, _ := os.ReadFile(path); err != nil || !bytes.Equal(got, weights) {
				t.Errorf("got %d bytes and %v", len(got), err)
			}
		})
	}
	wg.Wait()
	if n := h.served.Load(); n != int64(len(weights)) {
		t.Errorf("%d bytes were downloaded, want %d", n, len(weights))
	}
}

func TestEvict(t *testing.T) {
	for ref, content := range map[string]string{small: "old config", large: string(weights)} {
		h := newFakeHub(t)
		var said bytes.Buffer
		evict := func(want bool) {
			t.Helper()
			if got, err := hub.New(&said).Evict(ref); got != want || err != nil || strings.Contains(said.String(), "Removed "+ref) != want {
				t.Fatalf("Evict gave %t and %v, and said %q; want %t", got, err, &said, want)
			}
		}
		evict(false)
		blob, err := filepath.EvalSymlinks(wantContent(t, ref, content))
		evict(false)
		if err := errors.Join(err, os.Truncate(blob, 4)); err != nil {
			t.Fatal(err)
		}
		evict(true)
		if left := stored(h.cache); left != nil {
			t.Errorf("the cache holds %q", left)
		}
		// What a killed process leaves is cleared by the next download.
		if err := os.WriteFile(blob+".1234.incomplete", nil, 0o600); err != nil {
			t.Fatal(err)
		}
		wantContent(t, ref, content)
		if left := stored(h.cache); len(left) != 2 {
			t.Errorf("the cache holds %q, want a blob and its link", left)
		}
	}
}

func TestPeek(t *testing.T) {
	h := newFakeHub(t)
	peek := func() error {
		r, closer, err := hub.New(nil).Peek(t.Context(), large)
		if err != nil {
			return err
		}
		defer func() { _ = closer.Close() }()
		for _, off := range []int{0, 10, 500_000, len(weights) - 7} {
			got := make([]byte, 20)
			n, err := r.ReadAt(got, int64(off))
			if err != nil && !errors.Is(err, io.EOF) {
				return err
			}
			if want := weights[off:min(off+20, len(weights))]; !bytes.Equal(got[:n], want) {
				t.Errorf("at %d: got %q, want %q", off, got[:n], want)
			}
		}
		return nil
	}
	if err := peek(); err != nil || h.requests.Load() != 4 || h.served.Load() > 140_000 {
		t.Errorf("%d requests for %d bytes, and %v", h.requests.Load(), h.served.Load(), err)
	}
	_, _, err := hub.New(nil).Peek(t.Context(), "hf://acme/model/absent")
	wantError(t, err, fs.ErrNotExist, "no such file")
	if _, err := os.Stat(h.cache); err == nil {
		t.Error("Peek made the cache")
	}

	h.with(func() { h.cdnFunc = func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(weights) } })
	wantError(t, peek(), hub.ErrUnreachable, "does not serve parts")

	wantContent(t, large, string(weights))
	h.requests.Store(0)
	if err := peek(); err != nil || h.requests.Load() != 0 {
		t.Errorf("a cached file took %d requests, and %v", h.requests.Load(), err)
	}
}
