//go:build soak

package e2e_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

var soakFor = flag.Duration("soak", 10*time.Minute, "how long the mixed traffic lasts")

// vitals are what a server holds.
type vitals struct{ megabytes, heap, goroutines, descriptors, cpuSeconds float64 }

func (v vitals) String() string {
	return fmt.Sprintf("%.0f MB resident, %.0f MB of Go heap, %.0f goroutines, %.0f descriptors",
		v.megabytes, v.heap, v.goroutines, v.descriptors)
}

func (s *server) vitals(t *testing.T) vitals {
	t.Helper()
	page := s.ask(t, "GET", "/metrics", "").body
	read := func(name string) float64 {
		value, _ := strconv.ParseFloat(regexp.MustCompile(`(?m)^` + name + ` (\S+)`).FindStringSubmatch(page)[1], 64)
		return value
	}
	return vitals{
		megabytes:   read("process_resident_memory_bytes") / 1e6,
		heap:        read("go_memstats_heap_alloc_bytes") / 1e6,
		goroutines:  read("go_goroutines"),
		descriptors: read("process_open_fds"),
		cpuSeconds:  read("process_cpu_seconds_total"),
	}
}

// atRest returns the vitals once connections have closed and the garbage is collected.
func (s *server) atRest(t *testing.T) vitals {
	t.Helper()
	time.Sleep(3 * time.Second)
	s.ask(t, "GET", "/debug/pprof/heap?gc=1", "")
	return s.vitals(t)
}

func expectFlat(t *testing.T, before, after vitals) {
	t.Helper()
	t.Logf("before: %v", before)
	t.Logf("after:  %v", after)
	if after.megabytes > before.megabytes*1.25 || after.heap > before.heap*1.25+4 ||
		after.goroutines > before.goroutines+8 || after.descriptors > before.descriptors+8 {
		t.Error("the server has grown")
	}
}

const soakWorker = `
import os, pathlib, numpy as np, triton_python_backend_utils as pb
class TritonPythonModel:
    def initialize(self, args):
        pathlib.Path(os.environ["PIDS"], str(os.getpid())).touch()
    def execute(self, requests):
        return [pb.InferenceResponse([pb.Tensor("echo", pb.get_input_tensor_by_name(r, "text").as_numpy())]) for r in requests]
`

// soakConfig has a number that each reload changes.
const soakConfig = `
version: 1
cache: {redis: %q, ttl: 20s}
triton: {both: {servers: ["grpc://%s", "http://%s"]}}
ensembles:
  remote:
    inputs: {text: string}
    steps: [{name: m, kind: triton, pool: both, model: echo}]
    outputs: {echo: m.echo}
  cached:
    cache: true
    inputs: {text: string}
    steps: [{name: m, kind: ensemble, ensemble: remote}]
    outputs: {echo: m.echo}
  python:
    inputs: {text: string}
    steps: [{name: m, kind: python, model: %q, interpreter: %q, instances: 2, ` +
	`hang_timeout: 3s, input_types: {text: string}, output_types: {echo: string}}]
    outputs: {echo: m.echo}
  embed:` + embedder + `
    outputs: {embedding: vector.embedding}
  numbered:
    inputs: {text: string}
    steps: [{name: a, kind: constant, value: GENERATION}, {name: b, kind: expr, expr: a.output - GENERATION, cache: true}]
    outputs: {zero: b.output}
`

// signalWorker signals one of the server's Python processes.
func signalWorker(t *testing.T, s *server, folder string, signal syscall.Signal) {
	t.Helper()
	files, _ := os.ReadDir(folder)
	for _, file := range files {
		pid, _ := strconv.Atoi(file.Name())
		_ = os.Remove(filepath.Join(folder, file.Name()))
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		if strings.Contains(string(status), fmt.Sprintf("PPid:\t%d\n", s.cmd.Process.Pid)) {
			_ = syscall.Kill(pid, signal)
			return
		}
	}
	t.Error("no worker runs")
}

func expectNoCrash(t *testing.T, servers ...*testenv.TritonServer) {
	t.Helper()
	if t.Failed() {
		time.Sleep(5 * time.Second) // a server that has crashed takes a while to end
	}
	for _, server := range servers {
		if log := server.Log(); server.Crashed() {
			t.Fatalf("a Triton server has crashed by itself:\n%s", log[max(0, len(log)-2000):])
		}
	}
}

// mixedTraffic sends random requests to the ensembles of soakConfig, and counts how they end.
type mixedTraffic struct {
	server                   *server
	embeddings               []string // the right answers, by the number of words
	answered, lostWithWorker atomic.Int64
	workerHurt               atomic.Bool
}

func (m *mixedTraffic) callUntil(t *testing.T, stop *atomic.Bool, ensemble string, random *rand.Rand) {
	for !stop.Load() && !t.Failed() {
		m.call(t.Context(), t, ensemble, random)
		time.Sleep(20 * time.Millisecond)
	}
}

func (m *mixedTraffic) call(ctx context.Context, t *testing.T, ensemble string, random *rand.Rand) {
	words := random.IntN(len(m.embeddings))
	sent := strconv.Itoa(random.IntN(2000))
	want := `{"echo":"` + sent + `"}`
	switch ensemble {
	case "embed":
		sent = strings.Repeat("parcel ", words)
		want = m.embeddings[words]
	case "numbered":
		want = `{"zero":0}`
	}
	timeout := time.Minute
	if random.IntN(50) == 0 && ensemble != "python" { // a caller who vanishes
		timeout = time.Duration(random.IntN(3000)) * time.Microsecond
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	switch got, err := m.server.send(limited, "POST", "/predict/"+ensemble, `{"text": "`+sent+`"}`); {
	case err != nil && timeout < time.Minute:
	case got.status == http.StatusOK && dagtest.Similar(got.body, want, 1e-4):
		m.answered.Add(1)
	case ensemble == "python" && got.status >= 500 && m.workerHurt.Load():
		m.lostWithWorker.Add(1)
	default:
		t.Errorf("%s got %d %.200s, %v", ensemble, got.status, got.body, err)
	}
}

func TestSoakMixedTrafficThroughFaults(t *testing.T) {
	needMiniLM(t)
	redis := testenv.Redis(t)
	pids := t.TempDir()
	a := testenv.Triton(t, testenv.TritonModels(), testenv.Load("echo")...)
	b := testenv.Triton(t, testenv.TritonModels(), testenv.Load("echo")...)
	t.Setenv("PIDS", pids)
	text := fmt.Sprintf(soakConfig, redis.URL, a.GRPC, b.HTTP,
		testenv.File(t, "echo.py", soakWorker), filepath.Join(testenv.Root(), ".venv"))
	config := testenv.File(t, "c.yaml", strings.ReplaceAll(text, "GENERATION", "0"))
	s := serve(t, config)
	var embeddings []string
	for words := range 16 {
		embeddings = append(embeddings, s.post(t, "/predict/embed", `{"text": "`+strings.Repeat("parcel ", words)+`"}`).body)
	}

	traffic := &mixedTraffic{server: s, embeddings: embeddings}
	var reloads atomic.Int64

	const hurt, recovery = 4 * time.Second, 3 * time.Second
	var faults []func()
	for _, victim := range []interface {
		Kill()
		Restart(testing.TB)
		Freeze()
		Thaw()
	}{a, redis, b} {
		faults = append(faults, func() {
			victim.Kill()
			time.Sleep(hurt)
			victim.Restart(t)
		}, func() {
			victim.Freeze()
			time.Sleep(hurt)
			victim.Thaw()
		})
	}
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		faults = append(faults, func() {
			traffic.workerHurt.Store(true)
			defer traffic.workerHurt.Store(false)
			signalWorker(t, s, pids, signal)
			time.Sleep(hurt + time.Second)
		})
	}
	ensembles := []string{"remote", "cached", "python", "embed", "numbered"}
	round := func(seed int) {
		var callers sync.WaitGroup
		var stop atomic.Bool
		defer callers.Wait()
		defer stop.Store(true)
		for i, ensemble := range slices.Repeat(ensembles, 3) {
			random := rand.New(rand.NewPCG(uint64(seed), uint64(i)))
			callers.Go(func() { traffic.callUntil(t, &stop, ensemble, random) })
		}
		callers.Go(func() {
			for ; !stop.Load(); time.Sleep(3 * time.Second) {
				replace(t, config, strings.ReplaceAll(text, "GENERATION", fmt.Sprint(reloads.Add(1))))
				if got := s.post(t, "/admin/reload", ""); got.status != http.StatusOK {
					t.Errorf("a reload got %d %s", got.status, got.body)
				}
			}
		})
		for _, fault := range faults {
			fault()
			time.Sleep(recovery)
			expectNoCrash(t, a, b)
		}
	}

	end := time.Now().Add(*soakFor)
	rounds := 1
	round(0)
	before := s.atRest(t)
	for ; (rounds == 1 || time.Now().Before(end)) && !t.Failed(); rounds++ {
		round(rounds)
	}
	expectFlat(t, before, s.atRest(t))
	t.Logf("%d right answers through %d faults and %d reloads; %d requests were lost with the %d workers that ran them",
		traffic.answered.Load(), rounds*len(faults), reloads.Load(), traffic.lostWithWorker.Load(), 2*rounds)
	if traffic.lostWithWorker.Load() > int64(2*rounds) {
		t.Error("a worker took more than its own request with it")
	}
}
