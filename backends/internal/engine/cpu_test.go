package engine_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/preprocess/tokenize"
)

const miniLM = "hf://Xenova/all-MiniLM-L6-v2/"

// answer gives a model texts of similar lengths, which are padded to share a batch. It also reports whether the model was unpadded.
func answer(t *testing.T, cores int, file, output, keys string) (string, bool) {
	t.Helper()
	rt := onnx.NewRuntime(cores, nil)
	plan := dagtest.Open(t, fmt.Sprintf(`{version: 1, ensembles: {e: {inputs: {text: string}, outputs: {y: m.%s},
		steps: [{name: tokens, kind: tokenize, tokenizer: %q}, {name: m, kind: onnx, device: cpu, model: %q, %s}]}}}`,
		output, testenv.Hub(t, miniLM+"tokenizer.json"), file, keys), onnx.Kind(rt), tokenize.Kind)
	reply, err := dagtest.Ask(t, plan,
		`{"text": ["one two three four five six seven", "a b c d e f g h", "the cat sat on the mat", "b c d e f g h i", ""]}`)
	if err != nil {
		t.Fatal(err)
	}
	return reply, engine.IsUnpadded(rt.Engine())
}

func TestAnExportedTransformerIsTunedAndAnswersAsBefore(t *testing.T) {
	file := testenv.Hub(t, miniLM+"onnx/model.onnx")
	scratch := t.TempDir()
	want, plain := answer(t, 1, file, "last_hidden_state", "rewrite: false, batch: false")
	if _, verbatim := answer(t, 1, file, "last_hidden_state", "rewrite: false"); plain || verbatim {
		t.Error("rewrite: false had no effect")
	}
	for _, folder := range []string{scratch, filepath.Join(scratch, "missing")} {
		t.Setenv("TMPDIR", folder)
		if got, unpadded := answer(t, 2, file, "last_hidden_state", "precision: fp32"); !unpadded || !dagtest.Similar(got, want, 2e-5) {
			t.Errorf("TMPDIR %s: rewritten: %t; answers as before: %t", folder, unpadded, dagtest.Similar(got, want, 2e-5))
		}
	}
	if left, _ := os.ReadDir(scratch); len(left) > 0 && runtime.GOOS != "windows" {
		t.Errorf("%v is left behind", left)
	}
	if runtime.GOOS == "linux" {
		maps, err := os.ReadFile("/proc/self/maps")
		files := map[string]bool{}
		for _, name := range regexp.MustCompile(regexp.QuoteMeta(scratch)+`\S+`).FindAllString(string(maps), -1) {
			files[name] = true
		}
		if len(files) != 1 {
			t.Errorf("the sessions map %v, want one file; %v", files, err)
		}
	}
}

// block is one attention block, two wide, whose result is h.
const block = `g (int64[batch,T] input_ids, int64[batch,T] attention_mask) => (float%s y)
	<float[3,3] seed = {0,0,1, 1,-2,2, 0.5,3,-1}, int64[2] copies = {11000,1}, int64[2] size = {-1,2},
	float[2,2] w = {0.3,-0.7, 0.2,0.9}, float[2] b = {0.1,-0.4}, int64 zero = {0},
	float one = {1}, float never = {-10000}, int64[1] second = {1}, int64[1] third = {2}> {
	tiled = Tile(seed, copies)  table = Reshape(tiled, size)  words = Gather(table, input_ids)  x = Add(words, b)
	mask = Cast<to=1>(attention_mask)  column = Unsqueeze(mask, third)  line = Unsqueeze(mask, second)
	gaps = Sub(one, line)  bias = Mul(gaps, never)
	keys = Transpose<perm=[0,2,1]>(x)  scores = MatMul(x, keys)  masked = Add(scores, bias)  weights = Softmax(masked)
	mixed = MatMul(weights, x)  product = MatMul(mixed, w)  projected = Add(b, product)  sum = Add(projected, x)
	h = Tanh(sum)
	%s }`

func TestWhatFollowsAttentionAnswersAsBefore(t *testing.T) {
	for name, c := range map[string]struct{ shape, tail string }{
		"every token":     {"[batch,T,2]", "p = MatMul(h, w)  y = Tanh(p)"},
		"the first token": {"[batch,2]", "p = Add(h, sum)  y = Gather<axis=1>(p, zero)"},
		"the first token, and all": {
			"[batch,T,2]", "n = Neg(h)  f = Gather<axis=1>(n, zero)  u = Unsqueeze(f, second)  y = Add(h, u)",
		},
		"all, and the first token": {
			"[batch,T,2]", "n = Neg(h)  f = Gather<axis=1>(n, zero)  u = Unsqueeze(f, second)  y = Add(u, h)",
		},
		"the second token":              {"[batch,1,2]", "y = Gather<axis=1>(h, second)"},
		"a sum of what the mask clears": {"[batch,1,2]", "c = Mul(h, column)  p = MatMul(c, w)  y = ReduceSum(p, second)"},
		"a maximum of what the mask lowers": {
			"[batch,1,2]", "low = Transpose<perm=[0,2,1]>(bias)  c = Add(h, low)  y = ReduceMax(c, second)",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			file := testenv.ONNX(t, fmt.Sprintf(block, c.shape, c.tail))
			want, _ := answer(t, 1, file, "y", "rewrite: false, batch: false")
			if got, unpadded := answer(t, 1, file, "y", ""); !unpadded || !dagtest.Similar(got, want, 1e-5) {
				t.Errorf("rewritten: %t\n got %s\nwant %s", unpadded, got, want)
			}
		})
	}
}

func TestARewriteThatGivesUpSaysSoOnce(t *testing.T) {
	log := captureLog(t, slog.LevelWarn)

	plain := testenv.ONNX(t, fmt.Sprintf(block, "[batch,T,2]", "y = Neg(h)"))
	want, _ := answer(t, 2, plain, "y", "precision: fp32")
	if log.Len() > 0 {
		t.Errorf("a model that is rewritten logs:\n%s", log)
	}
	branching := testenv.ONNX(t, fmt.Sprintf(block, "[batch,T,2]", `yes = Cast<to=9>(one)
		y = If(yes) <then_branch = a () => (float[] i) { i = Neg(h) }, else_branch = b () => (float[] j) { j = Abs(h) }>`))
	got, unpadded := answer(t, 2, branching, "y", "")
	const warning = `step=m cause="the model computes its padding, since its operator If has a subgraph"`
	if unpadded || !dagtest.Similar(got, want, 1e-5) || strings.Count(log.String(), warning) != 1 {
		t.Errorf("rewritten: %t\n got %s\nwant %s\n%s", unpadded, got, want, log)
	}
}
