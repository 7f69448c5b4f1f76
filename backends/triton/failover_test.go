package triton_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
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

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/client"
	"github.com/tutti-gateway/tutti/tensor"
)

// faulty is a proxy to a real server. A fault takes the requests whose path has some ending, and reports whether it
// has answered.
func faulty(t *testing.T, server *testenv.TritonServer, ending string,
	fault func(http.ResponseWriter, *http.Request) bool) *httptest.Server {
	t.Helper()
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: server.HTTP})
	forward.Transport = &http.Transport{DisableKeepAlives: true}
	forward.ErrorLog = log.New(io.Discard, "", 0)
	proxy := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, ending) || !fault(w, r) {
			forward.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(proxy.Close)
	return proxy
}

func started(proxy *httptest.Server) string {
	proxy.Start()
	return proxy.URL
}

// underLoad runs a fault while callers keep asking, and for a while after. None of them may fail.
func underLoad(t *testing.T, plan *dag.Plan, fault func()) {
	t.Helper()
	var (
		callers sync.WaitGroup
		answers atomic.Int64
		stop    atomic.Bool
	)
	defer callers.Wait()
	defer stop.Store(true)
	for i := range 16 {
		callers.Go(func() {
			for ; !stop.Load() && !t.Failed(); answers.Add(1) {
				dagtest.Expect(t, plan, fmt.Sprintf(`{"text": "%d"}`, i), fmt.Sprintf(`{"echo": "%d"}`, i))
			}
		})
	}
	more := func() {
		goal := answers.Load() + 400
		eventually(t, "more calls are answered", func() bool { return t.Failed() || answers.Load() > goal })
	}
	more()
	fault()
	more()
}

func TestFrozenAndUnloaded(t *testing.T) {
	a := first.Get(t)
	b := second.Get(t)
	c := direct(t, b)
	for protocol, address := range b.URLs() {
		t.Run(protocol, func(t *testing.T) {
			defer b.Thaw()
			awaitCalls := func() {
				eventually(t, "the second server is ready", func() bool { ready, _ := c.ModelReady(t.Context(), "echo", ""); return ready })
				before, _ := counts(t, c, "echo")
				eventually(t, "the second server has calls", func() bool {
					after, _ := counts(t, c, "echo")
					return t.Failed() || after > before+32
				})
			}
			plan := open(t, echo(strings.Replace(on("grpc://"+a.GRPC, address), "20s", "2s", 1), ""))
			alone := open(t, echo(`servers: "`+address+`"`, ""))
			underLoad(t, plan, b.Freeze)
			_, err := dagtest.Ask(t, alone, `{"text": ""}`)
			expectCode(t, err, dag.Unavailable, `model "echo"`)
			b.Restart(t) // Triton's Python backend may abort when it is thawed in the middle of a call
			underLoad(t, plan, func() {
				awaitCalls()
				if err := c.Unload(t.Context(), "echo", false); err != nil {
					t.Fatal(err)
				}
			})
			_, err = dagtest.Ask(t, alone, `{"text": ""}`)
			expectCode(t, err, dag.Unavailable, `model "echo"`)
			if err := c.Load(t.Context(), "echo", client.Override{}); err != nil {
				t.Fatal(err)
			}
			underLoad(t, plan, awaitCalls)
		})
	}
}

func TestCutConnection(t *testing.T) {
	var calls, cut atomic.Int64
	address := started(faulty(t, first.Get(t), "/infer", func(http.ResponseWriter, *http.Request) bool {
		if calls.Add(1) == cut.Load() {
			panic(http.ErrAbortHandler)
		}
		return false
	}))
	cut.Store(1)
	dagtest.Expect(t, open(t, echo(on(address), "")), `{"text": "a"}`, `{"echo": "a"}`)
	cut.Store(3)
	_, err := dagtest.Ask(t, open(t, config(on(address), "x: int32", "model: total", "t: m.total")),
		`{"x": 1, "_parameters": {"sequence_id": "cut", "sequence_start": true}}`)
	expectCode(t, err, dag.Unavailable, "start the sequence again")
	if calls.Load() != 3 {
		t.Errorf("%d calls, want one retry for the plain call and none for the sequence", calls.Load())
	}
}

func TestACallThatKillsItsServersReachesOnlyTwo(t *testing.T) {
	var calls atomic.Int64
	var addresses []string
	for range 4 {
		addresses = append(addresses, started(faulty(t, first.Get(t), "/infer", func(http.ResponseWriter, *http.Request) bool {
			calls.Add(1)
			panic(http.ErrAbortHandler)
		})))
	}
	_, err := dagtest.Ask(t, open(t, echo(on(addresses...), "")), `{"text": "a"}`)
	expectCode(t, err, dag.Unavailable)
	if calls.Load() != 2 {
		t.Errorf("it reached %d", calls.Load())
	}
}

func TestAServerWhoseModelIsStuckIsEjected(t *testing.T) {
	var hung atomic.Int64
	stuck := started(faulty(t, first.Get(t), "/infer", func(_ http.ResponseWriter, r *http.Request) bool {
		hung.Add(1)
		_, _ = io.Copy(io.Discard, r.Body) // only then is the caller's leaving noticed
		<-r.Context().Done()
		return true
	}))
	pool := strings.Replace(on(stuck, "grpc://"+first.Get(t).GRPC), "20s", "1s", 1) + ", eject_for: 1h"
	plan := open(t, echo(pool, "timeout: 1100ms"))
	eventually(t, "two calls have hung", func() bool { _, _ = dagtest.Ask(t, plan, `{"text": "a"}`); return hung.Load() >= 2 })
	for range 50 {
		dagtest.Expect(t, plan, `{"text": "a"}`, `{"echo": "a"}`)
	}
}

func TestOneSilentConnectionIsNoDeadServer(t *testing.T) {
	var silent atomic.Bool
	address := started(faulty(t, first.Get(t), "/live", func(_ http.ResponseWriter, r *http.Request) bool {
		if !silent.CompareAndSwap(false, true) {
			return false
		}
		<-r.Context().Done()
		return true
	}))
	dagtest.Expect(t, open(t, echo(strings.Replace(on(address), "20s", "3s", 1), "")), `{"text": "a"}`, `{"echo": "a"}`)
}

func TestBadServers(t *testing.T) {
	server := first.Get(t)
	const upToDatatype = `{"model_name": "echo", "outputs": [{"name": "echo", "datatype": `
	for want, reply := range map[string]string{
		"lacks output":            `{"model_name": "echo", "outputs": []}`,
		"the model declares":      upToDatatype + `"INT32", "shape": [1, 1], "data": [1]}]}`,
		"malformed":               upToDatatype + `"BYTES", "shape": [9, 1], "data": ["a"]}]}`,
		"2 rows for a batch of 1": upToDatatype + `"BYTES", "shape": [2, 1], "data": ["a", "b"]}]}`,
		"broke at (the server)":   `{"error": "broke at 127.0.0.1:8001\nAt: /models/echo"}`,
	} {
		var calls atomic.Int64
		bad := started(faulty(t, server, "/infer", func(w http.ResponseWriter, _ *http.Request) bool {
			calls.Add(1)
			if strings.Contains(reply, "error") {
				w.WriteHeader(http.StatusInternalServerError)
			}
			_, _ = io.WriteString(w, reply)
			return true
		}))
		plan := open(t, echo(on(bad, "grpc://"+server.GRPC)+", eject_for: 1h", ""))
		for range 100 {
			dagtest.Expect(t, plan, `{"text": "a"}`, `{"echo": "a"}`)
		}
		if calls.Load() != 5 {
			t.Errorf("%s: the bad server had %d calls, and is to be ejected after 5", want, calls.Load())
		}
		_, err := dagtest.Ask(t, open(t, echo(on(bad), "")), `{"text": "a"}`)
		expectCode(t, err, dag.Internal, want)
	}
}

func TestOtherSignatureIsNotUsed(t *testing.T) {
	server := first.Get(t)
	other := started(faulty(t, server, "", func(_ http.ResponseWriter, r *http.Request) bool {
		r.URL.Path = strings.Replace(r.URL.Path, "echo", "double", 1)
		if strings.HasSuffix(r.URL.Path, "/infer") {
			t.Error("the server with another signature was called")
		}
		return false
	}))
	underLoad(t, open(t, echo(on(other, "grpc://"+server.GRPC, "http://"+server.HTTP), "")), func() {})
}

func TestHedgingAndCancellation(t *testing.T) {
	server := first.Get(t)
	var calls, ended atomic.Int64
	slow := started(faulty(t, server, "/infer", func(_ http.ResponseWriter, r *http.Request) bool {
		calls.Add(1)
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
		ended.Add(1)
		return true
	}))
	plan := open(t, echo(on(slow, "grpc://"+server.GRPC), "hedge: 10ms"))
	for calls.Load() < 3 && !t.Failed() {
		dagtest.Expect(t, plan, `{"text": "a"}`, `{"echo": "a"}`)
	}
	plan = open(t, echo(on(slow), ""))
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := plan.Run(ctx, &dag.Request{Rows: []dag.Row{{Values: []tensor.Tensor{tensor.Scalar("a")}}}})
	expectCode(t, err, dag.Timeout)
	eventually(t, "each abandoned call has ended on the server", func() bool { return ended.Load() == calls.Load() })
}

func TestFallbacks(t *testing.T) {
	server := first.Get(t)
	var up atomic.Bool
	pool := on(started(faulty(t, server, "", func(http.ResponseWriter, *http.Request) bool {
		if !up.Load() {
			panic(http.ErrAbortHandler)
		}
		return false
	})))
	const spare = `  spare: {inputs: {text: string}, steps: [{name: t, kind: template, template: "spare"}], outputs: {echo: t.text}}`
	const noted = `, "_rows": [{"row": 0, "step": "m", "note": "fallback", ` +
		`"message": "the fallback answered: no server has model \"echo\" ready"}]}`
	plans := map[string]*dag.Plan{
		"spare": open(t, echo(pool, "fallback: {ensemble: spare}")+spare),
		"a": open(t,
			strings.Replace(echo(pool, "fallback: {pool: q}"), "triton:\n", "triton:\n  q: {"+on("grpc://"+server.GRPC)+"}\n", 1)),
	}
	for range 2 {
		for answer, plan := range plans {
			dagtest.Expect(t, plan, `{"text": "a"}`, `{"echo": "`+answer+`"`+noted)
		}
		up.Store(true)
		for _, plan := range plans {
			eventually(t, "the server answers", func() bool {
				reply, _ := dagtest.Ask(t, plan, `{"text": "a"}`)
				return reply == `{"echo":"a"}`
			})
		}
		up.Store(false)
	}
}

func TestMutualTLSAndHeaders(t *testing.T) {
	proxy := faulty(t, first.Get(t), "", func(w http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("Authorization") == "Bearer word" {
			return false
		}
		w.WriteHeader(http.StatusUnauthorized)
		return true
	})
	proxy.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	proxy.StartTLS()
	key, err := x509.MarshalPKCS8PrivateKey(proxy.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	both := filepath.Join(t.TempDir(), "both.pem")
	content := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	if err := os.WriteFile(both, content, 0o600); err != nil {
		t.Fatal(err)
	}
	pool := on(proxy.URL) + fmt.Sprintf(", tls: {ca: %q, cert: %[1]q, key: %[1]q}", both)
	dagtest.Expect(t, open(t, echo(pool+", headers: {authorization: Bearer word}", "")), `{"text": "a"}`, `{"echo": "a"}`)
	expectCode(t, open(t, echo(pool, "")).Pending(), dag.Unavailable, `model "echo"`)
}

func TestSharedMemoryRefused(t *testing.T) {
	var asked atomic.Int64
	address := started(faulty(t, first.Get(t), "/register", func(w http.ResponseWriter, _ *http.Request) bool {
		asked.Add(1)
		w.WriteHeader(http.StatusNotImplemented)
		return true
	}))
	plan := open(t, echo(on(address)+", shared_memory: true", ""))
	long := strings.Repeat("a", 100_000)
	for range 3 {
		dagtest.Expect(t, plan, `{"text": "`+long+`"}`, `{"echo": "`+long+`"}`)
	}
	if asked.Load() != 1 {
		t.Errorf("the server was asked for a region %d times, want once", asked.Load())
	}
}

func TestTensorsTravelInTheMessageWhereTheGPUIsMissing(t *testing.T) {
	server := first.Get(t)
	plan := open(t, echo(on(server.URLs()["grpc"])+", shared_memory_device_id: 1023", ""))
	long := strings.Repeat("a", 100_000)
	dagtest.Expect(t, plan, `{"text": "`+long+`"}`, `{"echo": "`+long+`"}`)
	if regions, err := direct(t, server).SystemMemory(t.Context()); len(regions) > 0 || err != nil {
		t.Errorf("the server has the regions %v (%v), and the pool asked for none in the system's memory", regions, err)
	}
	if _, err := direct(t, server).NewCUDARegion(t.Context(), 1, 1023); kserve.CodeOf(err) != kserve.Unsupported {
		t.Errorf("got %v, want Unsupported", err)
	}
}
