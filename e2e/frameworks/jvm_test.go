//go:build frameworks && linux

package frameworks

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/backends/worker"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/tensor"
)

func TestTheJVMGivesTheFrameworksAnswers(t *testing.T) {
	for _, c := range []struct {
		file, keys, inputs, types string
		calls                     uint64
	}{
		{"normalized.zip", ", normalize: true", `input: "fp32[4]"`, "fp32[3]", 1},
		{"labelled.zip", ", normalize: true", `input: "fp32[4]"`, "fp32[3]", 1},
		{"dl4j-flat.zip", "", `input: "fp32[2,6,5]"`, "fp32[3]", 1},
		{"series.zip", "", `input: "fp32[2,-1]"`, "fp32[3,-1]", 1},
		{"graph.zip", "", `left: "fp32[2]", right: "fp32[2]"`, "fp32[3] fp32[3]", 1},
		{"softmax.fb", ", output_names: [best, probabilities]", `x: "fp32[4]"`, "int64 fp32[3]", 3},
	} {
		t.Run(c.file, func(t *testing.T) {
			t.Parallel()
			model := onJVM(t, "model", c.file)
			a := answersOf(strings.Split(c.file, ".")[0])
			a.expect(t, open(t, ensemble(c.inputs, "kind: jvm, "+model+c.keys, a.wires())), c.types, c.calls)
		})
	}
}

func TestTheJVMKeepsTheContract(t *testing.T) {
	model := onJVM(t, "model", "dl4j-image.zip")
	a := answersOf("dl4j-image")
	dagtest.Run(t, dagtest.Case{
		Config: ensemble(`input: "fp32[-1,-1,-1]"`, "kind: jvm, "+model, a.wires()),
		Rows: append(a.examples(),
			dagtest.Example{In: `{"input": [[[1]]]}`, Err: "expected fp32[2,-1,-1]"},
			dagtest.Example{In: `{"input": [[[1]], [[2]]]}`, Err: "the model failed on input fp32[1,2,1,1]"},
			dagtest.Example{In: `{"input": [[[]], [[]]]}`, Err: "the model failed on input fp32[1,2,1,0]"}),
	}, worker.JVMKind)
}

// signalJVM signals the worker that this process has started for a step, and returns its id.
func signalJVM(t *testing.T, step string, signal syscall.Signal) int {
	t.Helper()
	for _, folder := range must(filepath.Glob("/proc/[0-9]*")) {
		command, _ := os.ReadFile(folder + "/cmdline")
		status, _ := os.ReadFile(folder + "/status")
		if strings.Contains(string(command), "tutti-worker\x00"+step) &&
			strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", os.Getpid())) {
			id := must(strconv.Atoi(filepath.Base(folder)))
			if err := syscall.Kill(id, signal); err != nil {
				t.Fatal(err)
			}
			return id
		}
	}
	t.Fatal("there is no worker")
	return 0
}

func TestAKilledOrHungJVMIsReplaced(t *testing.T) {
	t.Parallel()
	model := onJVM(t, "model", "dense.zip")
	example := answersOf("dense").examples()[0]
	plan := open(t, strings.Replace(ensemble(`input: "fp32[4]"`, "kind: jvm, hang_timeout: 15s, "+model, "output: victim.output"),
		"name: m", "name: victim", 1))
	first := signalJVM(t, "victim", syscall.SIGTERM)
	dagtest.Expect(t, plan, example.In, example.Out)
	if signalJVM(t, "victim", syscall.SIGKILL) != first {
		t.Error("a worker should outlast SIGTERM")
	}
	for deadline := time.Now().Add(time.Minute); syscall.Kill(first, 0) == nil && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	dagtest.Expect(t, plan, example.In, example.Out)
	stopped := signalJVM(t, "victim", syscall.SIGSTOP)
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if strings.Contains(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", stopped)))), ") T ") {
			break
		}
	}
	_, err := dagtest.Ask(t, plan, example.In)
	expectFailure(t, err, dag.Timeout, "its Java process gave no response for 15s")
	dagtest.Expect(t, plan, example.In, example.Out)
}

func TestWhatTheJVMCannotLoadIsNamed(t *testing.T) {
	for file, c := range map[string][2]string{
		"dense.json":     {"", "dense.json is no Deeplearning4j .zip or SameDiff .fb"},
		"dense.zip":      {", normalize: true", "no normalizer"},
		"normalized.zip": {"", "was saved with a normalizer"},
		"softmax.fb":     {", output_names: [worst]", `unknown output "worst"`},
	} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			_, err := load(t, ensemble("x: fp32", "kind: jvm, "+onJVM(t, "model", file)+c[0], "y: m.y"))
			dagtest.ExpectError(t, err, c[1])
		})
	}
}

func TestOtherJarsAreNotEnough(t *testing.T) {
	_, err := load(t, ensemble("x: fp32", fmt.Sprintf("kind: jvm, model: %q, classpath: %[1]q", t.TempDir()), "y: m.y"))
	dagtest.ExpectError(t, err, "package org.", "does not exist", "mvn -f")
}

func TestKonduitsDL4JTakesWhatTheLibraryDoes(t *testing.T) {
	t.Parallel()
	plan := open(t, pipeline("DEEPLEARNING4J", onJVM(t, "modelUri", "dl4j-flat.json")+
		", loaderClass: Loader, inputNames: [layer0], outputNames: [layer5]"))
	a := answersOf("dl4j-flat")
	list, _ := a.record().Value("input").(record.List)
	_, err := run(t, plan, record.Of("image", must(list.Numbers().Reshape(3, 6, 5, 2))))
	expectFailure(t, err, dag.Invalid, `key "image": expected an array of fp32[-1,60], but got fp32[3,6,5,2]`)
	_, err = run(t, plan, record.Of("image", "text"))
	expectFailure(t, err, dag.Invalid, "NDARRAY")
	a.expectRecord(t, plan, record.Of("image", list.Numbers()), "layer5=output")
	a.expectRecord(t, plan, record.Of("layer0", must(list.Numbers().Reshape(3, 60))).With("other", list), "layer5=output")
}

func TestKonduitsDL4JRunsAGraph(t *testing.T) {
	t.Parallel()
	model := onJVM(t, "modelUri", "graph.zip")
	a := answersOf("graph")
	a.expectRecord(t, open(t, pipeline("DEEPLEARNING4J", model)), a.record(), "main", "aside")
	_, err := load(t, pipeline("DEEPLEARNING4J", model+", inputNames: [a], outputNames: [b, b]"))
	dagtest.ExpectError(t, err, `inputs ["left" "right"], but got 1`, `outputs ["main" "aside"], but got ["b" "b"]`)
}

func TestKonduitsSameDiff(t *testing.T) {
	t.Parallel()
	plan := open(t, pipeline("SAMEDIFF", onJVM(t, "modelUri", "softmax.fb")+", outputNames: [best, probabilities]"))
	a := answersOf("softmax")
	_, err := run(t, plan, record.Of("x", tensor.Zeros(tensor.FP32, 1, 5)))
	expectFailure(t, err, dag.Invalid, "expected an array of fp32[-1,4]")
	a.expectRecord(t, plan, a.record().With("other", "text"), "best", "probabilities")
}
