//go:build unix

package worker_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/backends/worker"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/preprocess/text"
	"github.com/tutti-gateway/tutti/tensor"
)

// recorder answers with the words that it has been sent so far.
const recorder = each + `
    words = []

    def answer(self, request, word, path=""):
        if word == "hold":
            touch(path + ".held")
            await_file(path)
        else:
            self.words.append(word)
        return " ".join(self.words)
`

// queueTwo sends three requests to a held model with a queue of two. It returns once the third has been refused, which
// shows that the others wait. Their answers go to the channel.
func queueTwo(t *testing.T, plan *dag.Plan, priority int, word string, answers chan<- string) {
	t.Helper()
	refusals := make(chan error, 3)
	for range 3 {
		go func() {
			req := texts(word)
			req.Caller.Priority = priority
			rows, err := plan.Run(t.Context(), req)
			if err != nil {
				refusals <- err
				return
			}
			answers <- tensor.Values[string](rows[0].Values[0])[0]
		}()
	}
	expectFailure(t, <-refusals, dag.Overloaded, "queue is full")
}

func expectHighPassesLow(t *testing.T, plan *dag.Plan, high int) {
	t.Helper()
	release := hold(t, plan)
	answers := make(chan string, 4)
	queueTwo(t, plan, 0, "low", answers)
	queueTwo(t, plan, high, "high", answers)
	release()

	var got []string
	for len(got) < 4 {
		select {
		case answer := <-answers:
			got = append(got, answer)
		case <-time.After(time.Minute):
			t.Fatalf("only these were answered: %q", got)
		}
	}
	if !slices.Contains(got, "high high low low") {
		t.Errorf("the model saw %q", got)
	}
}

func TestAHigherPriorityPassesAFullQueueOfLowerOnes(t *testing.T) {
	expectHighPassesLow(t, open(t, recorder, oneString+"max_queue: 2"), 100)
}

func TestTheHighestOfThePriorityLevelsGoesFirst(t *testing.T) {
	plan := openModel(t, recorder, `max_batch_size: 1
		dynamic_batching {priority_levels: 2 default_priority_level: 2 default_queue_policy {max_queue_size: 2}}`)
	expectHighPassesLow(t, plan, 1)
}

func TestACallersTraceHearsNothingOfAModelsOwnCalls(t *testing.T) {
	plan := dagtest.Open(t, config(t, model(t, caller), oneString)+`
  greet:
    inputs: {text: string}
    steps: [{name: inner, kind: template, template: "hello {{text}}"}]
    outputs: {text: inner.text}
default: main
`, text.TemplateKind, worker.Kind)
	var heard []string
	trace := dag.Trace{
		StepDone:   func(step string, _ time.Duration) { heard = append(heard, step) },
		StepOutput: func(step string, _ []dag.Port, _ []dag.Row) { heard = append(heard, step) },
	}
	must(plan.Run(dag.WithTrace(t.Context(), trace), texts("greet you")))
	if len(heard) != 2 || strings.Contains(strings.Join(heard, " "), "inner") {
		t.Errorf("the trace heard of %q, and not of the Python step alone", heard)
	}
}
