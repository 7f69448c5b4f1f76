package triton_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/backends/triton"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/kserve/client"
	"github.com/tutti-gateway/tutti/preprocess/text"
	"github.com/tutti-gateway/tutti/preprocess/tokenize"
)

var (
	// first has every model. second is there to fail, and a test leaves it as it found it.
	first = testenv.ShareTriton(testenv.TritonModels(), slices.Concat(tracing,
		testenv.Load("echo", "double", "total", "image", "types", "count", "words", "fixed", "letters", "scores", "masked",
			"version", "outer", "picky"),
		[]string{"--model-repository=" + filepath.Join(testenv.Root(), "backends", "triton", "testdata", "models")})...)
	second = testenv.ShareTriton(testenv.TritonModels(), testenv.Load("echo", "total")...)

	// The binary's tests cover a fallback on ONNX Runtime.
	kind  = triton.Kind(dag.Kind{})
	kinds = []dag.Kind{kind, dag.EnsembleKind, tokenize.Kind, text.TemplateKind}
)

func TestMain(m *testing.M) {
	code := m.Run()
	first.Close()
	second.Close()
	os.Exit(code)
}

// config returns a file whose ensemble ends in a triton step named m, on the pool p.
func config(pool, inputs, keys, outputs string, before ...string) string {
	steps := strings.Join(append(before, "{name: m, kind: triton, pool: p, "+keys+"}"), ", ")
	return fmt.Sprintf("version: 1\ndefault: e\ntriton:\n  p: {%s}\nensembles:\n  e: {inputs: {%s}, steps: [%s], outputs: {%s}}\n",
		pool, inputs, steps, outputs)
}

// on returns the keys of a pool. A busy machine must not pass for a frozen server.
func on(addresses ...string) string {
	return `health_timeout: 20s, refresh: 200ms, slow_start: 1ms, servers: ["` + strings.Join(addresses, `", "`) + `"]`
}

func echo(pool, keys string) string {
	return config(pool, "text: string", "model: echo, "+keys, "echo: m.echo")
}

func open(t *testing.T, config string) *dag.Plan {
	t.Helper()
	return dagtest.Open(t, config, kinds...)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

func direct(t *testing.T, server *testenv.TritonServer) *client.Client {
	t.Helper()
	c, err := client.New("grpc://"+server.GRPC, client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// counts returns the rows and the calls that a server's model has run.
func counts(t *testing.T, c *client.Client, model string) (rows, calls uint64) {
	t.Helper()
	all, err := c.Statistics(t.Context(), model, "")
	if err != nil {
		t.Fatal(err)
	}
	return all[0].GetInferenceCount(), all[0].GetExecutionCount()
}

// settledCalls waits for those of earlier tests, which Triton counts only after it has answered them.
func settledCalls(t *testing.T, c *client.Client, model string) (calls uint64) {
	t.Helper()
	for earlier := ^uint64(0); ; time.Sleep(200 * time.Millisecond) {
		_, calls = counts(t, c, model)
		if calls == earlier {
			return calls
		}
		earlier = calls
	}
}

func expectCode(t *testing.T, err error, code dag.Code, parts ...string) {
	t.Helper()
	dagtest.ExpectError(t, err, parts...)
	if err != nil && (dag.CodeOf(err) != code || strings.Contains(err.Error(), "127.0.0.1")) {
		t.Errorf("want code %d and no address, got %d: %v", code, dag.CodeOf(err), err)
	}
}
