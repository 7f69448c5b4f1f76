package engine_test

import (
	"bytes"
	"fmt"
	"regexp"
	"runtime/debug"
	"strconv"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/backends/internal/kernels"
	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

// filler takes as many times 4 MB as it is told while it runs, and returns that number.
const filler = `g (int64[batch] n) => (float[batch] y) <int64[1] floats = {1048576}, int64[1] last = {1}, float one = {1}> {
	shape = Concat<axis=0>(n, floats)  all = Expand(one, shape)  tops = ReduceMax<keepdims=0>(all, last)  y = ReduceSum(tops) }`

// status reads a number of /proc/self/status.
func status(t *testing.T, name string) int {
	t.Helper()
	found := regexp.MustCompile(name + `:\s+(\d+)`).FindSubmatch(testenv.Read(t, "/proc/self/status"))
	number, err := strconv.Atoi(string(found[1]))
	if err != nil {
		t.Fatal(err)
	}
	return number
}

func megabytes(t *testing.T, name string) int {
	t.Helper()
	debug.FreeOSMemory()
	return status(t, name) >> 10
}

// openCopies loads a model from each of several files, which are padded by some bytes.
func openCopies(t *testing.T, rt *onnx.Runtime, copies, padding int) (plans []*dag.Plan) {
	t.Helper()
	model := testenv.Read(t, testenv.ONNX(t, filler))
	const docString = 6
	model = protowire.AppendBytes(protowire.AppendTag(model, docString, protowire.BytesType), make([]byte, padding))
	for range copies {
		file := testenv.File(t, "m.onnx", string(model))
		plans = append(plans, dagtest.Open(t, fmt.Sprintf(`{version: 1, ensembles: {e: {inputs: {n: int64}, outputs: {y: m.y},
			steps: [{name: m, kind: onnx, device: cpu, batch: false, model: %q}]}}}`, file), onnx.Kind(rt)))
	}
	return plans
}

func TestModelsShareTheMemoryOfCallsAndGiveItBack(t *testing.T) {
	plans := openCopies(t, onnx.NewRuntime(2, nil), 6, 0)
	engine.Reclaim()
	idle := megabytes(t, "RssAnon")
	for _, plan := range plans {
		dagtest.Expect(t, plan, `{"n": 25}`, `{"y": 25}`)
	}
	if busy := megabytes(t, "RssAnon") - idle; busy > 150 {
		t.Errorf("six calls of 100 MB, one at a time, hold %d MB", busy)
	}
	engine.Reclaim()
	if left := megabytes(t, "RssAnon") - idle; left > 30 {
		t.Errorf("%d MB are not given back", left)
	}
}

func TestOnlyAFewModelsHaveThreadsOfTheirOwn(t *testing.T) {
	const copies = 40
	const cores = 2
	before := status(t, "Threads")
	for _, plan := range openCopies(t, onnx.NewRuntime(cores, nil), copies, 1<<20) {
		dagtest.Expect(t, plan, `{"n": 1}`, `{"y": 1}`)
	}
	const goThreads = 10
	if added := status(t, "Threads") - before; added > engine.MaxOwnPools*(cores-1)+goThreads {
		t.Errorf("%d models have added %d threads", copies, added)
	}
}

func TestAClosedModelGivesItsMemoryBackAtOnce(t *testing.T) {
	file := testenv.Hub(t, miniLM+"onnx/model.onnx")
	for _, keys := range []string{"rewrite: false", "precision: fp32", "precision: auto"} {
		var open int
		t.Run(keys, func(t *testing.T) {
			answer(t, 2, file, "last_hidden_state", keys)
			open = megabytes(t, "VmRSS")
		})
		if freed := open - status(t, "VmRSS")>>10; freed < 18 { // the smallest form has 21 MB of layers
			t.Errorf("%s: closing frees %d MB", keys, freed)
		}
	}
}

func TestBothSessionsOnTheKernelsUseOneMappingUntilTheyClose(t *testing.T) {
	if kernels.Fastest() == nil {
		t.Skip("there are no kernels for this processor")
	}
	file := testenv.Hub(t, miniLM+"onnx/model.onnx")
	folder := t.TempDir()
	t.Setenv("TMPDIR", folder)
	expectMappings := func(want int) {
		if got := bytes.Count(testenv.Read(t, "/proc/self/maps"), []byte(folder)); got != want {
			t.Errorf("got %d mappings, want %d", got, want)
		}
	}
	t.Run("open", func(t *testing.T) {
		answer(t, 2, file, "last_hidden_state", "")
		expectMappings(1)
	})
	expectMappings(0)
}
