//go:build unix

package worker_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/tensor"
)

const faulty = each + `
    def initialize(self, args):
        self.dir = args["model_repository"]
        if os.path.exists(self.dir + "/broken"):
            raise RuntimeError("broken")

    def finalize(self):
        touch(self.dir + "/finalized")

    def answer(self, request, action, path=""):
        if action == "exit":
            os._exit(7)
        if action == "segfault":
            import ctypes, resource
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            ctypes.string_at(0)
        if action == "garbage":
            os.write(3, b"\xff" * 64)
        if action == "hang":
            touch(path)
            import ctypes
            ctypes.PyDLL(None).sleep(3600)  # with the interpreter's lock held
        if action == "hold":
            touch(path + ".held")
            await_file(path)
        if action == "watch":
            touch(path + ".held")
            while not request.is_cancelled():
                time.sleep(0.005)
            touch(path)
        if action == "child":
            import subprocess
            return subprocess.Popen(["sleep", "3600"]).pid
        if action == "throw":
            raise ValueError("a secret")
        return {"dir": self.dir, "batch": len(self.batch)}.get(action, os.getpid())
`

const oneString = "output_types: {out: string}, "

func number(t *testing.T, plan *dag.Plan, text string) int {
	t.Helper()
	answer, err := say(t, plan, text)
	if err != nil {
		t.Fatal(err)
	}
	return must(strconv.Atoi(answer))
}

// hold occupies a worker until the function that it returns is called.
func hold(t *testing.T, plan *dag.Plan) (release func()) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "go")
	var held sync.WaitGroup
	held.Go(func() {
		if _, err := say(t, plan, "hold "+path); err != nil {
			t.Errorf("the request that held a worker: %v", err)
		}
	})
	eventually(t, "a worker took the request", exists(path+".held"))
	return func() { _ = os.WriteFile(path, nil, 0o600); held.Wait() }
}

func TestACrashFailsOnlyItsRequest(t *testing.T) {
	plan := open(t, faulty, oneString+"instances: 2")
	release := hold(t, plan)
	for action, want := range map[string]string{"exit": "exit status 7", "segfault": "segmentation fault", "garbage": "cannot be read"} {
		before := number(t, plan, "pid")
		child := number(t, plan, "child")
		_, err := say(t, plan, action)
		expectFailure(t, err, dag.Internal, want)
		if number(t, plan, "pid") == before {
			t.Errorf("%s: the same process answers", action)
		}
		eventually(t, "the worker's child ended with it", gone(child))
	}
	release()
}

func TestAWorkerThatIsKilledWhileIdleCostsNoRequest(t *testing.T) {
	plan := open(t, faulty, oneString)
	for range 2 {
		pid := number(t, plan, "pid")
		if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
	}
	number(t, plan, "pid")
}

func TestAHangEnds(t *testing.T) {
	t.Run("at hang_timeout", func(t *testing.T) {
		t.Parallel()
		plan := open(t, faulty, oneString+"hang_timeout: 3s")
		before := number(t, plan, "pid")
		_, err := say(t, plan, "hang "+os.DevNull)
		expectFailure(t, err, dag.Timeout, "no response for 3s")
		if number(t, plan, "pid") == before || !gone(before)() {
			t.Error("the worker was not replaced")
		}
	})
	t.Run("soon after its callers have left", func(t *testing.T) {
		t.Parallel()
		plan := open(t, faulty, oneString+"hang_timeout: 24h")
		path := filepath.Join(t.TempDir(), "hangs")
		before := number(t, plan, "pid")
		leaveWhen(t, plan, "hang "+path, path)
		if number(t, plan, "pid") == before {
			t.Error("the worker was not replaced")
		}
	})
}

// leaveWhen cancels a request once a file is there.
func leaveWhen(t *testing.T, plan *dag.Plan, text, path string) {
	t.Helper()
	ctx, leave := context.WithCancel(t.Context())
	result := make(chan error)
	go func() { _, err := plan.Run(ctx, texts(text)); result <- err }()
	eventually(t, "the model took the request", exists(path))
	leave()
	if !errors.Is(<-result, context.Canceled) {
		t.Error("the request did not end with its caller")
	}
}

func TestAModelLearnsThatItsCallerLeft(t *testing.T) {
	plan := open(t, faulty, oneString)
	path := filepath.Join(t.TempDir(), "cancelled")
	leaveWhen(t, plan, "watch "+path, path+".held")
	eventually(t, "is_cancelled was true", exists(path))
	number(t, plan, "pid")
}

func TestAModelThatNoLongerLoadsIsUnavailableUntilItDoes(t *testing.T) {
	plan := open(t, faulty, oneString)
	broken := must(say(t, plan, "dir")) + "/broken"
	_ = os.WriteFile(broken, nil, 0o600)
	_, _ = say(t, plan, "exit")
	for range 2 { // one that waited for the restart, and one that came after it
		_, err := say(t, plan, "pid")
		expectFailure(t, err, dag.Unavailable, "does not load again")
	}
	_ = os.Remove(broken)
	eventually(t, "the model came back", func() bool { _, err := say(t, plan, "pid"); return err == nil })
}

func TestClosingFinalizesAndLeavesNoProcess(t *testing.T) {
	m := inRepository(t, faulty, "")
	set := must(load(t, m))
	plan := must(set.Plan("main"))
	pid := number(t, plan, "pid")
	child := number(t, plan, "child")
	_ = syscall.Kill(pid, syscall.SIGTERM)
	if number(t, plan, "pid") != pid {
		t.Error("a signal for the whole service ended the worker before tutti had drained")
	}
	if err := set.Close(); err != nil || !exists(m.Dir+"/finalized")() || !gone(pid)() {
		t.Errorf("closing gave %v; finalized: %v; ended: %v", err, exists(m.Dir+"/finalized")(), gone(pid)())
	}
	eventually(t, "the worker's child ended", gone(child))
}

// together makes requests at once, and returns their answers or errors.
func together(t *testing.T, plan *dag.Plan, requests ...string) []string {
	answers := make([]string, len(requests))
	var callers sync.WaitGroup
	for i, text := range requests {
		callers.Go(func() {
			var err error
			answers[i], err = say(t, plan, text)
			if err != nil {
				answers[i] = err.Error()
			}
		})
	}
	callers.Wait()
	return answers
}

const forever = "max_queue_delay_microseconds: 3600000000"

func TestRequestsShareAnExecution(t *testing.T) {
	for lines, want := range map[string]string{
		"max_batch_size: 6": "[1 1 1 1 1 1]",
		"max_batch_size: 3 dynamic_batching {" + forever + "}":                         "[3 3 3 3 3 3]",
		"max_batch_size: 8 dynamic_batching {preferred_batch_size: 2 " + forever + "}": "[2 2 2 2 2 2]",
	} {
		if got := fmt.Sprint(together(t, openModel(t, faulty, lines), strings.Fields(strings.Repeat("batch ", 6))...)); got != want {
			t.Errorf("%s: the batches had %s requests, want %s", lines, got, want)
		}
	}
	expect(t, openModel(t, faulty, "max_batch_size: 8 dynamic_batching {max_queue_delay_microseconds: 1000}"), "batch", "1")
}

func TestAnExceptionReachesOnlyTheCallerAtFault(t *testing.T) {
	got := together(t, openModel(t, faulty, "max_batch_size: 3 dynamic_batching {"+forever+"}"), "batch", "throw", "batch")
	if got[0] != "1" || got[2] != "1" || !strings.Contains(got[1], "ValueError: a secret (model.py, line ") {
		t.Errorf("got %q", got)
	}
}

func TestARequestKeepsItsBatchAxis(t *testing.T) {
	m := inRepository(t, `
class TritonPythonModel:
    def execute(self, requests):
        shapes = [request.inputs()[0].shape() for request in requests]
        return [pb.InferenceResponse([pb.Tensor("out", np.full(shape[0], f"{shape} of {len(shapes)}"))]) for shape in shapes]
`, "max_batch_size: 3 dynamic_batching {}")
	m.Inputs[0].Type = tensor.TypeOf(tensor.String, tensor.Variable)
	dagtest.Expect(t, must(must(load(t, m)).Plan("main")), `{"text": [["a"], ["b"], ["c"], ["d"], ["e", "f"]]}`,
		`{"out": ["[3, 1] of 1", "[3, 1] of 1", "[3, 1] of 1", "[1, 1] of 1", "[1, 2] of 1"]}`)
}

func TestTheQueueIsBounded(t *testing.T) {
	plan := open(t, faulty, oneString+"max_queue: 1")
	release := hold(t, plan)
	results := make(chan error)
	for range 2 {
		go func() { _, err := say(t, plan, "pid"); results <- err }()
	}
	expectFailure(t, <-results, dag.Overloaded, "queue is full")
	release()
	if <-results != nil {
		t.Error("the request that had a place failed")
	}

	plan = openModel(t, faulty, "max_batch_size: 1 dynamic_batching {default_queue_policy {default_timeout_microseconds: 1000}}")
	defer hold(t, plan)()
	_, err := say(t, plan, "exit")
	expectFailure(t, err, dag.Unavailable, "longer than the limit of 1ms")
}

func TestARequestThatLeavesTheQueueNeverRuns(t *testing.T) {
	plan := open(t, faulty, oneString)
	before := number(t, plan, "pid")
	release := hold(t, plan)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := plan.Run(ctx, texts("exit"))
	expectFailure(t, err, dag.Timeout)
	release()
	if number(t, plan, "pid") != before {
		t.Error("it ran")
	}
}

func TestSequences(t *testing.T) {
	send := func(plan *dag.Plan, id, flags, text string) (string, error) {
		req := texts(text)
		req.Caller.Sequence = dag.Sequence{ID: id, Start: strings.Contains(flags, "start"), End: strings.Contains(flags, "end")}
		rows, err := plan.Run(t.Context(), req)
		if err != nil {
			return "", err
		}
		return tensor.Values[string](rows[0].Values[0])[0], nil
	}
	plan := openModel(t, faulty, "instance_group {count: 2} sequence_batching {max_sequence_idle_microseconds: 3600000000}")
	_, err := say(t, plan, "pid")
	expectFailure(t, err, dag.Invalid, "sequence_id")
	_, err = send(plan, "a", "", "pid")
	expectFailure(t, err, dag.Invalid, "sequence_start")
	a := must(send(plan, "a", "start", "pid"))
	b := must(send(plan, "b", "start", "pid"))
	third := make(chan string)
	go func() { third <- must(send(plan, "c", "start", "pid")) }()
	if a == b || must(send(plan, "a", "", "pid")) != a || must(send(plan, "b", "end", "pid")) != b || <-third != b {
		t.Error("a sequence did not keep a worker to itself until it ended")
	}
	dagtest.Expect(t, plan, `{"text": "pid", "_parameters": {"sequence_id": "a"}}`, `{"out": "`+a+`"}`)
	_, _ = send(plan, "a", "", "exit")
	_, err = send(plan, "a", "", "pid")
	expectFailure(t, err, dag.Invalid, "lost its worker")
	if must(send(plan, "c", "", "pid")) != b {
		t.Error("a crash harmed a sequence on another worker")
	}

	plan = openModel(t, faulty, "sequence_batching {max_sequence_idle_microseconds: 1000}")
	must(send(plan, "1", "start", "pid"))
	must(send(plan, "2", "start", "pid")) // it gets the only place when the first has expired
	_, err = send(plan, "1", "", "pid")
	expectFailure(t, err, dag.Invalid, "expired")

	_, err = load(t, inRepository(t, faulty, `max_batch_size: 2
		sequence_batching {control_input {name: "R" control {kind: CONTROL_SEQUENCE_READY int32_false_true: [0, 1]}}}`))
	dagtest.ExpectError(t, err, "their place in a batch")
}

func TestAStateComesBackWithTheNextRequest(t *testing.T) {
	const dir = "testdata/repository/sums"
	plan := must(must(load(t, describe(t, dir, string(must(os.ReadFile(dir+"/config.pbtxt"))), environment(t, ".venv")))).Plan("sums"))
	for _, c := range [][2]string{
		{`[[1], [2]], "_parameters": {"sequence_id": 1, "sequence_start": true}`, "[[1], [3]]"},
		{`[10], "_parameters": {"sequence_id": 2, "sequence_start": true}`, "[10]"},
		{`[4], "_parameters": {"sequence_id": 1}`, "[7]"},
		{`[5], "_parameters": {"sequence_id": 1, "sequence_start": true}`, "[5]"},
	} {
		dagtest.Expect(t, plan, `{"_outputs": ["sum"], "x": `+c[0]+`}`, `{"sum": `+c[1]+`}`)
	}
	_, err := dagtest.Ask(t, plan, `{"x": [1], "_parameters": {"sequence_id": "a", "sequence_start": true}}`)
	expectFailure(t, err, dag.Invalid, "a number that fits uint64")
}
