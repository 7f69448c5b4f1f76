package e2e_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

// adding is a config whose two cached steps each add n, so a reply that mixes two configs shows.
func adding(n int) string {
	return fmt.Sprintf(`{version: 1, ensembles: {e: {inputs: {x: int64}, outputs: {a: a.output, b: b.output},
		steps: [{name: a, kind: expr, expr: x + %d, cache: true}, {name: b, kind: expr, expr: a.output + %[1]d, cache: true}]}}}`, n)
}

// added returns the n of the config that answers.
func (s *server) added(t *testing.T) int {
	t.Helper()
	got := s.post(t, "/predict", `{"x": 0}`)
	a := 0
	b := 0
	if _, err := fmt.Sscanf(got.body, `{"a":%d,"b":%d}`, &a, &b); err != nil || b != 2*a {
		t.Errorf("got %d %s", got.status, got.body)
	}
	return a
}

func TestReloadsUnderTrafficFailNoRequest(t *testing.T) {
	config := testenv.File(t, "c.yaml", adding(1))
	s := serve(t, config)
	var callers sync.WaitGroup
	var stop atomic.Bool
	defer callers.Wait()
	defer stop.Store(true)
	for range 4 {
		callers.Go(func() {
			for last := 0; !stop.Load() && !t.Failed(); {
				now := s.added(t)
				if now < last {
					t.Errorf("config %d answered after config %d", now, last)
				}
				last = now
			}
		})
	}
	for n := 2; n <= 51; n++ {
		replace(t, config, adding(n))
		if got := s.post(t, "/admin/reload", ""); got.body != fmt.Sprintf(`{"generation":%d}`, n) || s.added(t) != n {
			t.Fatalf("reload %d: %d %s", n, got.status, got.body)
		}
	}
	replace(t, config, strings.Replace(adding(99), "kind: expr", "kind: exrp", 1))
	expectParts(t, s.post(t, "/admin/reload", "").body, "still serves", "c.yaml:2", `did you mean \"expr\"`)
	if n := s.added(t); n != 51 {
		t.Errorf("config %d answers after a broken one", n)
	}
	replace(t, config, adding(52))
	if err := s.cmd.Process.Signal(syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	eventually(t, "SIGHUP has reloaded", func() bool { return s.added(t) == 52 })
	expectParts(t, s.ask(t, "GET", "/metrics", "").body, `tutti_reloads_total{tutti_outcome="refused"} 1`)
}

func TestWatchFollowsAConfigMap(t *testing.T) {
	dir := t.TempDir()
	// As the kubelet does it: the files are links through ..data, and that link is replaced.
	publish := func(n int) {
		folder := fmt.Sprint("..", n)
		if err := errors.Join(os.Mkdir(filepath.Join(dir, folder), 0o700),
			os.WriteFile(filepath.Join(dir, folder, "c.yaml"), []byte(adding(n)), 0o600),
			os.Symlink(folder, filepath.Join(dir, "..tmp")),
			os.Rename(filepath.Join(dir, "..tmp"), filepath.Join(dir, "..data"))); err != nil {
			t.Fatal(err)
		}
	}
	publish(1)
	if err := os.Symlink("..data/c.yaml", filepath.Join(dir, "c.yaml")); err != nil {
		t.Fatal(err)
	}
	s := serve(t, filepath.Join(dir, "c.yaml"), "--watch")
	publish(2)
	eventually(t, "the new config answers", func() bool { return s.added(t) == 2 })
}

func TestAReloadKeepsTheModelsThatHaveNotChanged(t *testing.T) {
	model := func(operator string) string {
		data, err := os.ReadFile(testenv.ONNX(t, "g (float[N] x) => (float[N] y) { y = "+operator+"(x) }"))
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	const text = `{version: 1, ensembles: {e: {inputs: {x: fp32}, steps: [{name: m, kind: onnx, model: m.onnx}], outputs: {%s: m.y}}}}`
	config := testenv.File(t, "c.yaml", fmt.Sprintf(text, "y"))
	file := filepath.Join(filepath.Dir(config), "m.onnx")
	replace(t, file, model("Neg"))
	s := serve(t, config, "--watch")
	expect := func(reply string, loads int) {
		t.Helper()
		eventually(t, "it answers "+reply, func() bool { return s.post(t, "/predict", `{"x": 2}`).body == reply })
		eventually(t, "the log has caught up", func() bool { return strings.Count(s.log(), "device=") >= loads })
		if got := strings.Count(s.log(), "device="); got != loads {
			t.Errorf("%d loads of the model, want %d:\n%s", got, loads, s.log())
		}
	}
	replace(t, config, fmt.Sprintf(text, "z"))
	expect(`{"z":-2}`, 1)
	replace(t, file, "not a model")
	eventually(t, "the broken model is refused", func() bool { return strings.Contains(s.log(), "the reload was refused") })
	expect(`{"z":-2}`, 1)
	replace(t, file, model("Abs"))
	expect(`{"z":2}`, 2)
}

func TestSIGTERMGoesUnreadyAndStillAnswers(t *testing.T) {
	s := serve(t, testenv.File(t, "c.yaml", adding(1)), "--drain-delay", "3s")
	succeed(t, "", "probe", s.url)
	if err := s.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	eventually(t, "it is unready", func() bool { return s.ask(t, "GET", "/v2/health/ready", "").status == http.StatusServiceUnavailable })
	if s.added(t) != 1 {
		t.Error("it does not answer")
	}
	<-s.exited
	if got := tutti(t, "", "probe", s.url); got.code != 1 {
		t.Errorf("the probe of a closed port: %+v", got)
	}
}

func TestASlowCallerLosesItsPlace(t *testing.T) {
	s := serve(t, testenv.File(t, "c.yaml", adding(1)), "--max-requests", "1", "--body-timeout", "2s")
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	// The server says Continue once the request has its place.
	_, _ = io.WriteString(conn, "POST /predict HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: 100\r\n\r\n")
	if _, err := conn.Read(make([]byte, 100)); err != nil {
		t.Fatal(err)
	}
	if got := s.post(t, "/predict", `{"x": 0}`); got.status != http.StatusTooManyRequests || got.header.Get("Retry-After") == "" {
		t.Errorf("beside the slow caller: %d %v", got.status, got.header)
	}
	rest, _ := io.ReadAll(conn)
	expectParts(t, string(rest), "400 Bad Request", "not in time")
	s.until(t, `{"x": 0}`, http.StatusOK)
}
