package seq2seq

import (
	"encoding/json"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/backends/generate/internal/decode"
	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/backends/internal/kernels"
	"github.com/tutti-gateway/tutti/backends/internal/models"
	"github.com/tutti-gateway/tutti/internal/fetch/files"
	"github.com/tutti-gateway/tutti/internal/fetch/hub"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

var rt = engine.NewRuntime(2, nil)

const (
	testdata = "../../testdata/"
	flan     = "hf://google/flan-t5-small"
)

// A row's decoder is given the forced tokens, whatever it would choose. Logits are PyTorch's for token 5.
type row struct {
	Prompt []int32 `json:"input_ids"`
	Forced []int32
	Logits []float32
	IDs    []int32 // the greedy answer
}

func readRows(t *testing.T, file string) (rows []row) {
	t.Helper()
	data, err := os.ReadFile(testdata + file)
	if err == nil {
		err = json.Unmarshal([]byte("["+strings.ReplaceAll(strings.TrimSpace(string(data)), "\n", ",")+"]"), &rows)
	}
	if err != nil {
		t.Fatal(err)
	}
	return rows
}

func open(t testing.TB, ref, precision string, setup decode.Setup) decode.Model {
	t.Helper()
	return openWith(t, ref, precision, setup, false)
}

// openWith opens a model on the CPU. masked gives it the attention of a GPU.
func openWith(t testing.TB, ref, precision string, setup decode.Setup, masked bool) decode.Model {
	t.Helper()
	if hub.IsRef(ref) {
		testenv.Hub(t, ref+"/model.safetensors")
	}
	folder := checkpoint.Folder{Files: &files.Finder{Hub: hub.New(nil)}, Ref: ref}
	var generator *models.Generator
	err := folder.ReadConfig(t.Context(), func(path string) (err error) {
		generator, err = models.ReadGenerator(path)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	_, err = setup.Precision.Resolve("cpu", precision)
	if err != nil {
		t.Fatal(err)
	}
	setup.Device = "cpu"
	setup.Spread = true
	m := &model{network: generator.Seq2Seq, setup: setup, graphDevice: "cpu"}
	if masked {
		m.graphDevice = "cuda"
	}
	if err := m.open(t.Context(), rt, folder); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = m.Close() })
	return m
}

// force runs rows in one batch, which each joins a few steps after the one before, and returns all their logits.
func force(t *testing.T, m decode.Model, rows []row, wide bool) [][][]float32 {
	t.Helper()
	var (
		all    = make([][][]float32, len(rows))
		b      = m.NewBatch()
		active []int
	)
	for step, joined := 0, 0; joined < len(rows) || len(active) > 0; step++ {
		if step%2 == 0 && joined < len(rows) {
			_, state, err := m.Start(t.Context(), rows[joined].Prompt, wide)
			if err != nil {
				t.Fatal(err)
			}
			b.Add(state)
			active = append(active, joined)
			joined++
		}
		var tokens []int32
		for _, i := range active {
			tokens = append(tokens, rows[i].Forced[len(all[i])])
		}
		logits, err := b.Step(t.Context(), tokens, wide)
		if err != nil {
			t.Fatal(err)
		}
		expectBounded(t, b.(*batch))
		for slot, i := range slices.Backward(active) {
			all[i] = append(all[i], slices.Clone(logits[slot]))
			if len(all[i]) == len(rows[i].Forced) {
				b.Remove(slot)
				active[slot] = active[len(active)-1]
				active = active[:len(active)-1]
			}
		}
	}
	return all
}

func expectBounded(t *testing.T, b *batch) {
	t.Helper()
	for _, c := range []cache{b.answer, b.prompt} {
		need := len(c.lengths) * max(c.longest()+1, leastRoom)
		if held := c.planes[0].Len() / c.heads / c.headSize; held > c.maxSlots*c.maxRoom || held > 16*need {
			t.Fatalf("a cache holds %d tokens for %d, and its limit is %d rows of %d", held, need, c.maxSlots, c.maxRoom)
		}
	}
}

func expectSameAlone(t *testing.T, m decode.Model, rows []row) [][][]float32 {
	t.Helper()
	together := force(t, m, rows, true)
	for i := range rows {
		for step, logits := range force(t, m, rows[i:i+1], false)[0] {
			if !slices.Equal(logits, together[i][step]) {
				t.Fatalf("row %d has other logits alone, at step %d", i, step)
			}
		}
	}
	return together
}

func TestLogitsAreThoseOfPyTorchInAnyBatch(t *testing.T) {
	for _, name := range []string{"t5", "flan", "saved-by-5", "mt5"} {
		rows := readRows(t, name+"/answers.jsonl")
		errs := map[string]float64{}
		// These models magnify rounding far more than trained ones. Unrelated logits would be off by about 2.
		for precision, bound := range map[string]float64{"fp32": 1e-5, "auto": 0.02, "fp16": 0.02, "int8": 0.5} {
			m := open(t, testdata+name, precision, decode.Setup{MaxRows: len(rows), MaxPrompt: 300, MaxAnswer: 141})
			mean, worst := offFromPyTorch(expectSameAlone(t, m, rows), rows)
			if !(mean <= bound && worst <= 50*bound) {
				t.Errorf("%s in %s is off by %.2g on average (the bound is %v), and %.2g at worst", name, precision, mean, bound, worst)
			}
			errs[precision] = mean
		}
		if !(errs["auto"] <= errs["fp16"]/2) { // whose weights have the 10 bits of TF32
			t.Errorf("%s: auto should be well closer than fp16, and they are off by %v", name, errs)
		}
	}
}

func offFromPyTorch(answers [][][]float32, rows []row) (mean, worst float64) {
	var sum, count float64
	for i, steps := range answers {
		for step, logits := range steps {
			off := math.Abs(float64(logits[5] - rows[i].Logits[step]))
			sum += off
			count++
			worst = max(worst, off)
		}
	}
	return sum / count, worst
}

func TestTheAttentionOfAGPUGivesTheSameLogits(t *testing.T) {
	for _, name := range []string{"t5", "flan", "mt5"} {
		rows := readRows(t, name+"/answers.jsonl")
		m := openWith(t, testdata+name, "fp32", decode.Setup{MaxRows: len(rows), MaxPrompt: 300, MaxAnswer: 141}, true)
		for i, steps := range force(t, m, rows, false) {
			for step, logits := range steps {
				if off := math.Abs(float64(logits[5] - rows[i].Logits[step])); !(off <= 5e-4) {
					t.Fatalf("%s: row %d is %.2g from PyTorch at step %d", name, i, off, step)
				}
			}
		}
	}
}

func TestARowThatIsNotFiniteSpoilsNoLaterRow(t *testing.T) {
	m := openWith(t, testdata+"flan", "fp32", decode.Setup{MaxRows: 2, MaxPrompt: 20, MaxAnswer: 8}, true).(*model)
	_, sound, err := m.Start(t.Context(), []int32{3, 4}, false)
	if err != nil {
		t.Fatal(err)
	}
	spoiled := engine.BlockOf(slices.Repeat([]float32{float32(math.NaN())}, 5*sound.(engine.Block).Len()))
	step := func(b decode.Batch) []float32 {
		logits, err := b.Step(t.Context(), []int32{0, 0}, false)
		if err != nil {
			t.Fatal(err)
		}
		return slices.Clone(logits[1])
	}
	fresh := m.NewBatch()
	fresh.Add(sound)
	fresh.Add(sound)
	want := step(fresh)
	for slot := range 2 {
		b := m.NewBatch()
		b.Add([]decode.State{spoiled, sound}[slot])
		b.Add([]decode.State{sound, spoiled}[slot])
		step(b)
		b.Remove(slot)
		b.Add(sound)
		if got := step(b); !(math.Abs(float64(got[5]-want[5])) <= 1e-5) {
			t.Errorf("after a spoiled row in slot %d: got %v, want %v", slot, got, want)
		}
	}
}

// Large matrices take other paths through ONNX Runtime, and are split among threads.
func TestARealModelIsTheSameInAnyBatch(t *testing.T) {
	var rows []row
	for i, length := range []int{3, 130, 17, 40} {
		r := row{Prompt: make([]int32, length), Forced: make([]int32, 9+i)}
		for _, ids := range [][]int32{r.Prompt, r.Forced} {
			for at := range ids {
				ids[at] = int32(3 + (at*7919+i)%32000)
			}
		}
		rows = append(rows, r)
	}
	for _, precision := range []string{"fp32", "auto"} {
		m := open(t, flan, precision, decode.Setup{MaxRows: 4, MaxPrompt: 512, MaxAnswer: 64})
		expectSameAlone(t, m, rows)
		onKernels := precision == "auto" && kernels.Fastest() != nil
		if got := m.Arithmetic().Name; strings.HasPrefix(got, "int16") != onKernels {
			t.Errorf("precision %s computes in %s", precision, got)
		}
	}
}

// Each step is given the token that fp32 chose, so one difference does not cause the next.
func TestInt8MostlyChoosesAsFP32(t *testing.T) {
	for ref, file := range map[string]string{flan: "flan-t5-small.jsonl", "hf://google-t5/t5-small": "t5-small.jsonl"} {
		rows := slices.DeleteFunc(readRows(t, file), func(r row) bool { return len(r.Prompt) > 200 })
		for i, r := range rows {
			rows[i].Forced = append([]int32{0}, r.IDs...)[:min(len(r.IDs), 40)]
		}
		m := open(t, ref, "int8", decode.Setup{MaxRows: len(rows), MaxPrompt: 200, MaxAnswer: 40})
		same := 0
		count := 0
		for i, steps := range force(t, m, rows, false) {
			for step, logits := range steps {
				count++
				if logits[rows[i].IDs[step]] == slices.Max(logits) {
					same++
				}
			}
		}
		t.Logf("%s: %d tokens of %d", ref, same, count)
		if same < count*95/100 {
			t.Error("that is less than 95%")
		}
	}
}

func BenchmarkStep(b *testing.B) {
	const tokens = 64
	m := open(b, flan, "fp32", decode.Setup{MaxRows: 16, MaxPrompt: 512, MaxAnswer: tokens})
	for name, rows := range map[string]int{"1 row": 1, "16 rows": 16} {
		b.Run(name, func(b *testing.B) {
			_, state, err := m.Start(b.Context(), make([]int32, 40), true)
			var batch decode.Batch
			for step := 0; b.Loop() && err == nil; step++ {
				if step%tokens == 0 {
					batch = m.NewBatch()
					for range rows {
						batch.Add(state)
					}
				}
				_, err = batch.Step(b.Context(), make([]int32, rows), true)
			}
			if err != nil {
				b.Fatal(err)
			}
		})
	}
}
