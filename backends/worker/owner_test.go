//go:build unix

package worker_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/tutti-gateway/tutti/backends/worker"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/tensor"
)

// diary keeps its state by correlation id, and does not clear it at a start.
const diary = each + `
    pages = {}

    def answer(self, request, word):
        self.pages.setdefault(request.correlation_id(), []).append(word)
        return " ".join(self.pages[request.correlation_id()])
`

const manySequences = "max_sequence_idle_microseconds: 3600000000 oldest {max_candidate_sequences: 8}"

// sayAs returns the answer to an owner's request, or else its error.
func sayAs(t *testing.T, plan *dag.Plan, owner string, sequence dag.Sequence, text string) string {
	req := texts(text)
	req.Caller.Sequence = sequence
	rows, err := plan.Run(dag.WithOwner(t.Context(), owner), req)
	if err != nil {
		return err.Error()
	}
	return tensor.Values[string](rows[0].Values[0])[0]
}

func TestOwnersShareNoSequence(t *testing.T) {
	const narrow = ` control_input {name: "ID" control {kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_INT32}}`
	for lines, ids := range map[string][]string{
		"": {"7", "chat"},
		"sequence_batching {" + manySequences + "}":          {"7", "chat"},
		"sequence_batching {" + manySequences + narrow + "}": {"7"},
	} {
		plan := openModel(t, diary, lines)
		for _, id := range ids {
			start := dag.Sequence{ID: id, Start: true}
			next := dag.Sequence{ID: id}
			got := []string{
				sayAs(t, plan, "ann", start, "a1"),
				sayAs(t, plan, "bob", start, "b1"),
				sayAs(t, plan, "", start, "c1"),
				sayAs(t, plan, "bob", dag.Sequence{ID: id, End: true}, "b2"),
				sayAs(t, plan, "ann", next, "a2"),
			}
			if want := "a1|b1|c1|b1 b2|a1 a2"; strings.Join(got, "|") != want {
				t.Errorf("%s, id %s: got %q, want %s", lines, id, got, want)
			}
			if got := sayAs(t, plan, "eve", next, "e1"); lines != "" && !strings.Contains(got, "has not started") {
				t.Errorf("%s, id %s: a third owner got %q", lines, id, got)
			}
		}
	}
}

func TestASequenceCannotBeReachedByTheIDThatTheModelSees(t *testing.T) {
	const echo = each + "    def answer(self, request, _):\n        return request.correlation_id()"
	plan := openModel(t, echo, "sequence_batching {"+manySequences+"}")
	if got := sayAs(t, plan, "", dag.Sequence{ID: "5", Start: true}, "id"); got != "5" {
		t.Errorf("with no owner the model sees the id %s", got)
	}
	seen := sayAs(t, plan, "ann", dag.Sequence{ID: "7", Start: true}, "id")
	if got := sayAs(t, plan, "", dag.Sequence{ID: seen}, "id"); !strings.Contains(got, "choose another sequence_id") {
		t.Errorf("got %q", got)
	}
}

func TestACallOfAnotherModelKeepsItsOwner(t *testing.T) {
	// The first word says which correlation id the call gets.
	const front = each + `
    def answer(self, request, which, word):
        correlation_id = request.correlation_id() if which == "own" else 1
        inputs = [pb.Tensor("text", np.array([word], object))]
        response = pb.InferenceRequest("", correlation_id, inputs, [], "diary", flags=1).exec()
        if response.has_error():
            raise pb.TritonModelException(response.error().message())
        return response.output_tensors()[0].as_numpy().flat[0]
`
	inner := inRepository(t, diary, "sequence_batching {"+manySequences+"}")
	inner.Config.Name = "diary"
	outer := inRepository(t, front, "max_batch_size: 2 dynamic_batching {"+forever+"}")
	plan := must(must(load(t, inner, outer)).Plan("main"))
	// Both owners' requests are in one execution, since the batch waits until it is full.
	both := func(text string) string {
		var answers [2]string
		var callers sync.WaitGroup
		for i, owner := range []string{"ann", "bob"} {
			callers.Go(func() { answers[i] = sayAs(t, plan, owner, dag.Sequence{ID: "7"}, text+owner) })
		}
		callers.Wait()
		return strings.Join(answers[:], "|")
	}
	for _, c := range [][2]string{{"own 1", "1ann|1bob"}, {"own 2", "1ann 2ann|1bob 2bob"}, {"fixed 3", "3ann|3bob"}} {
		if got := both(c[0]); got != c[1] {
			t.Errorf("%s: got %q, want %q", c[0], got, c[1])
		}
	}
}

// The refusals are several times what the side stream holds, and the model sends every call before it takes an answer.
func TestAFloodOfRefusedCallsDoesNotBlockTheWorker(t *testing.T) {
	const flood = each + `
    def answer(self, request, _):
        calls = [pb.InferenceRequest("", 1, [], [], "main").exec(decoupled=True) for _ in range(20000)]
        return sum("whose sequence" in next(call).error().message() for call in calls)
`
	plan := openModel(t, flood, "max_batch_size: 2 dynamic_batching {"+forever+"}")
	var callers sync.WaitGroup
	for _, owner := range []string{"ann", "bob"} {
		callers.Go(func() {
			if got := sayAs(t, plan, owner, dag.Sequence{}, "go"); got != "20000" {
				t.Errorf("%s got %q, want 20000 refusals", owner, got)
			}
		})
	}
	callers.Wait()
}

func TestAnImpureStepIsNotRunAgainAfterAnException(t *testing.T) {
	const source = each + `
    def answer(self, request, log):
        with open(log, "a") as file:
            file.write("x")
        if request is self.batch[-1]:
            raise ValueError("a secret")
`
	keys := oneString + "max_batch_size: 2, max_queue_delay: 1h, pure: false"
	plan := dagtest.Open(t, config(t, model(t, source), keys), worker.Kind)
	log := filepath.Join(t.TempDir(), "log")
	got := fmt.Sprint(together(t, plan, log, log))
	if strings.Count(got, "not run again") != 2 || strings.Contains(got, "secret") {
		t.Errorf("the callers heard %s", got)
	}
	if runs := string(must(os.ReadFile(log))); runs != "xx" {
		t.Errorf("two requests ran %d times", len(runs))
	}
}

func TestAnImpureStepThatHasRunIsNotCalledUnavailable(t *testing.T) {
	const source = `
import triton_python_backend_utils as pb

class TritonPythonModel:
    def execute(self, requests):
        return [pb.InferenceResponse(error=pb.TritonError("busy", pb.TritonError.UNAVAILABLE))]
`
	for keys, want := range map[string]dag.Code{"pure: false": dag.Internal, "pure: true": dag.Unavailable} {
		plan := dagtest.Open(t, config(t, model(t, source), oneString+keys), worker.Kind)
		if _, err := plan.Run(t.Context(), texts("a")); dag.CodeOf(err) != want {
			t.Errorf("%s: %v has the code %v, want %v", keys, err, dag.CodeOf(err), want)
		}
	}
}
