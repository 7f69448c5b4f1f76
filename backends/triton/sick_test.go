package triton_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/dag/retry"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

// hangingServer starts a server whose models hang for as long as the returned file exists.
func hangingServer(t *testing.T, models ...string) (_ *testenv.TritonServer, flag string) {
	t.Helper()
	repository := t.TempDir()
	flag = filepath.Join(t.TempDir(), "hang")
	hang := fmt.Sprintf(`
import os, time
class TritonPythonModel(TritonPythonModel):
    def execute(self, requests):
        while os.path.exists(%q):
            time.sleep(0.01)
        return super().execute(requests)
`, flag)
	for _, model := range models {
		path := filepath.Join(repository, model, "1", "model.py")
		copyErr := os.CopyFS(filepath.Join(repository, model), os.DirFS(filepath.Join(testenv.TritonModels(), model)))
		source, readErr := os.ReadFile(path)
		if err := errors.Join(copyErr, readErr, os.WriteFile(path, append(source, hang...), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return testenv.Triton(t, repository), flag
}

func TestCallsLeaveAHungModelAndReturnToIt(t *testing.T) {
	server, flag := hangingServer(t, "echo", "words")
	meters()
	for name, c := range map[string]struct{ protocol, model, answer string }{
		"http":   {"http", "echo", `{"echo": "a b"}`},
		"grpc":   {"grpc", "echo", `{"echo": "a b"}`},
		"stream": {"grpc", "words", `{"text": "a b"}`},
	} {
		t.Run(name, func(t *testing.T) {
			if err := os.WriteFile(flag, nil, 0o600); err != nil {
				t.Fatal(err)
			}
			address := server.URLs()[c.protocol]
			pool := strings.Replace(on(address, first.Get(t).URLs()[c.protocol]), "20s", "3s", 1)
			plan := open(t, map[string]string{"echo": echo(pool, ""), "words": words(pool, "")}[c.model])
			count := func(metric string, labels ...string) int64 {
				return measured(t, "tutti.triton."+metric, append(labels, address, c.model)...)
			}
			before := count("call.duration")
			for range 100 {
				dagtest.Expect(t, plan, `{"text": "a b"}`, c.answer)
			}
			if calls := count("call.duration") - before; calls < 1 || calls > 4 {
				t.Errorf("the hung server had %d of 100 calls", calls)
			}

			if err := os.Remove(flag); err != nil {
				t.Fatal(err)
			}
			answered := func() int64 { return count("call.duration") - count("call.duration", "canceled") }
			before = answered()
			eventually(t, "the server has its calls back", func() bool {
				dagtest.Expect(t, plan, `{"text": "a b"}`, c.answer)
				return answered() > before+20
			})
		})
	}
}

func picky(pool, keys string) string {
	return config(pool, "text: string", "model: picky, "+keys, "echo: m.echo")
}

func TestWhatAModelRefusesIsNotSentAgain(t *testing.T) {
	meters()
	for protocol, address := range first.Get(t).URLs() {
		twin := protocol + "://" + wireTo(t, strings.TrimPrefix(address, protocol+"://")).address
		plan := open(t, picky(on(address, twin), ""))
		before := measured(t, "tutti.triton.call.duration", "picky")
		_, err := dagtest.Ask(t, plan, `{"text": "bad"}`)
		expectCode(t, err, dag.Internal, "a text is bad")
		if calls := measured(t, "tutti.triton.call.duration", "picky") - before; calls != 1 || !retry.IsRefusal(err) {
			t.Errorf("%s: %d calls were made, and the error is marked as a refusal: %t", protocol, calls, retry.IsRefusal(err))
		}

		_, err = dagtest.Ask(t, plan, `{"text": ["a", "b", "bad", "bad", "bad", "bad", "bad", "bad"]}`)
		expectCode(t, err, dag.Internal, "row 2", "a text is bad")
	}
}

func TestACallThatItsServerMergesWithABadOneIsAnswered(t *testing.T) {
	for _, address := range first.Get(t).URLs() {
		plan := open(t, picky(on(address), ""))
		for range 3 {
			var callers sync.WaitGroup
			callers.Go(func() { dagtest.Expect(t, plan, `{"text": "good"}`, `{"echo": "good"}`) })
			_, err := dagtest.Ask(t, plan, `{"text": "bad"}`)
			expectCode(t, err, dag.Internal, "a text is bad")
			callers.Wait()
		}
	}
}
