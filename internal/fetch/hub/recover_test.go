package hub_test

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/internal/fetch/hub"
)

// reset ends a connection as a firewall or a dying proxy does.
func reset(w http.ResponseWriter, _ *http.Request) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if tcp, ok := conn.(*net.TCPConn); ok && err == nil {
		_ = tcp.SetLinger(0)
		_ = tcp.Close()
	}
}

func cutAt(n int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { sendPart(w, n) }
}

// script has each handler answer one request in place of the hub or the CDN, which then works again.
func (h *fakeHub) script(server *http.HandlerFunc, handlers ...http.HandlerFunc) {
	h.with(func() {
		*server = nil
		if len(handlers) == 0 {
			return
		}
		*server = func(w http.ResponseWriter, r *http.Request) {
			h.script(server, handlers[1:]...)
			handlers[0](w, r)
		}
	})
}

func TestAResetOnHeadIsSurvived(t *testing.T) {
	h := newFakeHub(t)
	h.script(&h.hubFunc, reset, reset, reset)
	wantContent(t, small, "old config")
}

func TestAResetOnAResumeIsSurvived(t *testing.T) {
	h := newFakeHub(t)
	h.script(&h.cdnFunc, reset, cutAt(400_000), reset, reset, reset)
	wantContent(t, large, string(weights))
	if n := h.served.Load(); n != 550_000 {
		t.Errorf("the last request got %d bytes, want the other 550000", n)
	}
}

func TestADownloadGoesOnWhileItGetsFurther(t *testing.T) {
	h := newFakeHub(t)
	h.with(func() {
		h.cdnFunc = func(w http.ResponseWriter, r *http.Request) {
			var start int
			if _, err := fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &start); err == nil {
				w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", start, len(weights)-1, len(weights)))
				w.WriteHeader(http.StatusPartialContent)
			}
			_, _ = w.Write(weights[start : start+len(weights)/20])
		}
	})
	wantContent(t, large, string(weights))
}

func TestAServerThatIgnoresRangesStartsAgain(t *testing.T) {
	h := newFakeHub(t)
	h.script(&h.cdnFunc, cutAt(400_000), cutAt(len(weights)))
	wantContent(t, large, string(weights))
}

// expire makes the CDN refuse the addresses that the hub has given out so far.
func (h *fakeHub) expire() { h.signature.Add(1) }

func TestAnExpiredAddressIsRenewed(t *testing.T) {
	h := newFakeHub(t)
	t.Setenv("HF_TOKEN", "secret")
	r, closer, err := hub.New(nil).Peek(t.Context(), large)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = closer.Close() }()
	h.expire()
	got := make([]byte, 20)
	if _, err := r.ReadAt(got, 500_000); err != nil || !bytes.Equal(got, weights[500_000:500_020]) {
		t.Errorf("a range gave %q and %v", got, err)
	}

	h.served.Store(0)
	h.script(&h.cdnFunc, func(w http.ResponseWriter, _ *http.Request) {
		h.expire()
		// The file must still come from the commit at which its download began.
		h.with(func() { delete(h.refs, "main") })
		sendPart(w, 400_000)
	})
	wantContent(t, large, string(weights))
	if n := h.served.Load(); n != 550_000 {
		t.Errorf("the resume got %d bytes, want the other 550000", n)
	}
	h.with(func() {
		if h.tokens["hub"] != "Bearer secret" || h.tokens["cdn"] != "" {
			t.Errorf("the tokens seen were %q", h.tokens)
		}
	})
}

func TestARenewedTokenIsRead(t *testing.T) {
	h := newFakeHub(t)
	save := func(token string) {
		if err := os.WriteFile(filepath.Join(os.Getenv("HF_HOME"), "token"), []byte(token+"\n"), 0o600); err != nil {
			t.Error(err)
		}
	}
	save("first")
	h.script(&h.cdnFunc, func(w http.ResponseWriter, _ *http.Request) {
		save("second")
		sendPart(w, 400_000)
	})
	wantContent(t, large, string(weights))
	h.with(func() {
		if h.tokens["hub"] != "Bearer second" || h.tokens["cdn"] != "" {
			t.Errorf("at the resume, the tokens seen were %q", h.tokens)
		}
	})
}

func TestRetriesEnd(t *testing.T) {
	h := newFakeHub(t)
	var tries atomic.Int32
	h.with(func() {
		h.hubFunc = func(w http.ResponseWriter, _ *http.Request) {
			tries.Add(1)
			w.Header().Set("Retry-After", time.Now().Add(-time.Hour).UTC().Format(http.TimeFormat))
			w.WriteHeader(http.StatusBadGateway)
		}
	})
	wantError(t, fetchError(t, small), hub.ErrUnreachable, "answered 502")
	if n := tries.Load(); n != 6 {
		t.Errorf("the hub was asked %d times, want 6", n)
	}
}

func TestAMachineWithNoNetworkIsToldAtOnce(t *testing.T) {
	emptyCache(t)
	gone := httptest.NewServer(nil)
	gone.Close()
	t.Setenv("HF_ENDPOINT", gone.URL)
	var said strings.Builder
	_, err := hub.New(&said).Fetch(t.Context(), small)
	wantError(t, err, hub.ErrUnreachable, "cannot be reached")
	if said.Len() > 0 {
		t.Errorf("the client said %q", &said)
	}
}

// onRetry calls a function for each line of progress that announces a retry.
type onRetry func()

func (f onRetry) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("Trying again")) {
		f()
	}
	return len(line), nil
}

func TestAHubThatIsStillStartingIsAwaited(t *testing.T) {
	newFakeHub(t)
	target, err := url.Parse(os.Getenv("HF_ENDPOINT"))
	if err != nil {
		t.Fatal(err)
	}
	late := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(target))
	defer late.Close()
	address := late.Listener.Addr().String()
	_ = late.Listener.Close()
	t.Setenv("HF_ENDPOINT", "http://"+address)
	client := hub.New(onRetry(sync.OnceFunc(func() {
		late.Listener, err = net.Listen("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		late.Start()
	})))
	client.AwaitNetwork()
	path, err := client.Fetch(t.Context(), small)
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := os.ReadFile(path); string(got) != "old config" {
		t.Errorf("the file holds %q", got)
	}
}

func TestADeadHubCostsItsRetriesOnce(t *testing.T) {
	h := newFakeHub(t)
	h.with(func() { h.hubFunc = reset })
	retries := 0
	client := hub.New(onRetry(func() { retries++ }))
	for _, ref := range []string{small, large} {
		_, err := client.Fetch(t.Context(), ref)
		wantError(t, err, hub.ErrUnreachable, "cannot be reached")
	}
	if retries != 5 {
		t.Errorf("two files cost %d retries, want 5", retries)
	}

	h.script(&h.hubFunc)
	h.script(&h.cdnFunc, reset, reset)
	if _, err := client.Fetch(t.Context(), large); err != nil {
		t.Errorf("once the hub is back, a reset gives %v", err)
	}
}
