package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

type reference struct {
	Embeddings   [][]float64
	Starts, Ends []int
}

func askPython(t *testing.T, job string, input any) string {
	t.Helper()
	return string(testenv.Python(t, []byte(toJSON(t, input)), "testdata/minilm.py",
		testenv.Hub(t, minilm+"tokenizer.json"), testenv.Hub(t, minilm+"onnx/model.onnx"), job))
}

func near(a, b float64) bool { return math.Abs(a-b) <= 1e-4 }

func expectEmbeddings(t *testing.T, how string, got, want [][]float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Errorf("%d embeddings %s, want %d", len(got), how, len(want))
		return
	}
	for i := range want {
		if !slices.EqualFunc(got[i], want[i], near) {
			t.Errorf("embedding %d %s differs from Python's", i, how)
		}
	}
}

func TestTheEmbeddedExample(t *testing.T) {
	needMiniLM(t)
	s := serve(t)
	for text, label := range map[string]string{ // none of these is among its examples
		"I was charged twice": "billing", "I can't log in to my account": "login", "My parcel never came": "delivery",
		"The app keeps crashing": "bug", "I really like the new design": "feedback",
	} {
		if got := s.post(t, "/predict", text); got.status != http.StatusOK || got.body != label {
			t.Errorf("%q: %d %s, want %s", text, got.status, got.body, label)
		}
	}
	expectParts(t, s.post(t, "/predict", `{"text": "I was charged twice"}`).body, `{"label":"billing","score":0.`)
	expectParts(t, s.post(t, "/predict", `{"text": ["hi", "`+strings.Repeat("long ", 300)+`"]}`).body,
		`"_rows":[{"row":1,"step":"query.tokens","note":"truncated","message":"cut from 302 tokens to 256"}]}`)
	if log := s.log(); !strings.Contains(log, "device=") || strings.Contains(log, "charged") {
		t.Errorf("the log must name the device, and no text:\n%s", log)
	}
}

func TestEmbeddingsEqualPythonsAloneAndInAnyBatch(t *testing.T) {
	texts := []string{"hi", "", "café Rome 🙂", "[SEP] 你好\r\n", strings.Repeat("a very long text ", 100)}
	for words := range 40 {
		texts = append(texts, fmt.Sprint(strings.Repeat("the parcel ", words/2), words))
	}
	want := fromJSON[reference](t, askPython(t, "texts", texts)).Embeddings
	s := serve(t)
	ask := func(how string, from, to int) {
		body := s.post(t, "/predict/embed", toJSON(t, map[string]any{"text": texts[from:to]})).body
		expectEmbeddings(t, how, fromJSON[struct{ Embedding [][]float64 }](t, body).Embedding, want[from:to])
	}
	for i := range texts {
		ask("alone", i, i+1)
	}
	ask("in one request", 0, len(texts))
	var callers sync.WaitGroup
	for i := range texts {
		callers.Go(func() { ask("beside other callers", i, min(i+1+i%3, len(texts))) })
		callers.Go(func() {
			if got := s.post(t, "/predict/embed", "a\xffb"); got.status != http.StatusBadRequest {
				t.Errorf("bad bytes got %d", got.status)
			}
		})
	}
	callers.Wait()
}

// looping is a config whose model takes as many turns as it is told to.
func looping(t *testing.T) string {
	t.Helper()
	model := testenv.ONNX(t, `g (int64 turns) => (float[1] y) <float[1] zero = {0}, bool go = {1}> {
		y = Loop(turns, go, zero) <body = step (int64 i, bool c, float[1] x) => (bool d, float[1] next) `+
		`{ d = Identity(c)  next = Neg(x) }> }`)
	return testenv.File(t, "loop.yaml", fmt.Sprintf(`{version: 1, ensembles: {e: {inputs: {turns: int64},
		steps: [{name: m, kind: onnx, model: %q, instances: 1, max_queue: 1}], outputs: {y: m.y}}}}`, model))
}

const endless = `{"turns": 1000000000000000}`

// until repeats a request until it gets a status.
func (s *server) until(t *testing.T, body string, status int) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); s.post(t, "/predict", body).status != status; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%s never got a %d", body, status)
		}
	}
}

// occupy keeps an endless request under way, until ctx ends.
func (s *server) occupy(ctx context.Context) {
	for ctx.Err() == nil {
		_, _ = s.send(ctx, http.MethodPost, "/predict", endless) // refused while a probe has the place in the queue
	}
}

func TestAFullQueueRefusesAndCallersWhoLeaveFreeIt(t *testing.T) {
	s := serve(t, looping(t))
	const hurried = `{"turns": 1, "_parameters": {"timeout_ms": 50}}`
	ctx, leave := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	callers.Go(func() { s.occupy(ctx) })
	s.until(t, hurried, http.StatusGatewayTimeout)
	callers.Go(func() { s.occupy(ctx) })
	s.until(t, hurried, http.StatusTooManyRequests)
	leave()
	callers.Wait()
	s.until(t, hurried, http.StatusOK)
}

func TestSIGTERMFinishesWhatWasAccepted(t *testing.T) {
	s := serve(t, looping(t))
	done := make(chan reply)
	go func() {
		done <- s.post(t, "/predict", `{"turns": 1000000000000000, "_parameters": {"timeout_ms": 2000}}`)
	}()
	time.Sleep(200 * time.Millisecond) // so that the probe below does not take its place in the queue
	s.until(t, `{"turns": 1, "_parameters": {"timeout_ms": 50}}`, http.StatusGatewayTimeout)
	if err := errors.Join(s.cmd.Process.Signal(syscall.SIGHUP), s.cmd.Process.Signal(syscall.SIGTERM)); err != nil {
		t.Fatal(err)
	}
	expectParts(t, (<-done).body, "passed its timeout of 2s")
	<-s.exited
}

func TestATakenPortIsNamed(t *testing.T) {
	s := serve(t, looping(t))
	got := tutti(t, "", "serve", "--http", strings.TrimPrefix(s.url, "http://"))
	expectParts(t, got.stderr, "address already in use", "--http")
	if got.code != 1 {
		t.Errorf("exit %d", got.code)
	}
}
