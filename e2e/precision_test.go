package e2e_test

import (
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/cpu"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

const (
	plainMiniLM = "hf://sentence-transformers/all-MiniLM-L6-v2"
	// precisionLine is where a config that tutti has written suggests a precision.
	precisionLine = "# precision: int8"
)

var hasKernels = cpu.X86.HasAVX2 && cpu.X86.HasFMA

// autoArithmetic is what the log says of a transformer at the default precision.
func autoArithmetic() string {
	if hasKernels {
		return "arithmetic=int16\n"
	}
	return "arithmetic=fp32\n"
}

func embeddingOf(t *testing.T, answer string) []float64 {
	t.Helper()
	return fromJSON[struct{ Embedding []float64 }](t, answer).Embedding
}

func cosine(x, y []float64) float64 {
	var dot, xx, yy float64
	for i, v := range x {
		dot += v * y[i]
		xx += v * v
		yy += y[i] * y[i]
	}
	return dot / math.Sqrt(xx*yy)
}

// expectCloseByDefault holds a model at the default precision to its recorded answers: an embedding by its cosine, and
// anything else by its labels and its scores.
func expectCloseByDefault(t *testing.T, name, config string) {
	t.Helper()
	cases, rows := recordedAnswers(t, name)
	answers, _ := answersOf(t, len(cases), config, "--input", rows)
	for i, c := range cases {
		if want := embeddingOf(t, string(c.Answer)); want != nil {
			if got := 1 - cosine(embeddingOf(t, answers[i]), want); !(got <= 1e-6) {
				t.Errorf("%.150s: 1 minus the cosine is %.2g", c.Row, got)
			}
		} else if !dagtest.Similar(answers[i], string(c.Answer), 1e-3) {
			t.Errorf("%.150s\n got %.900s\nwant %.900s", c.Row, answers[i], c.Answer)
		}
	}
}

func TestLowerPrecisionsStayClose(t *testing.T) {
	cases, rows := recordedAnswers(t, "all-MiniLM-L6-v2")
	expect := func(precision string, least float64) {
		answers, _ := answersOf(t, len(cases), configFor(t, plainMiniLM, precisionLine, "precision: "+precision), "--input", rows)
		for i, c := range cases {
			got := cosine(embeddingOf(t, answers[i]), embeddingOf(t, string(c.Answer)))
			if !(got >= least) || dagtest.Similar(answers[i], string(c.Answer), 1e-5) {
				t.Errorf("%s, row %d: the cosine is %v, want at least %v and not fp32's own answer", precision, i, got, least)
			}
		}
	}
	expect("fp16", 0.9999)
	if hasKernels {
		expect("int8", 0.99)
	}
	t.Setenv("GODEBUG", "cpu.avx2=off")
	expect("int8", 0.97)
}

func TestWithoutKernelsTheDefaultIsFP32(t *testing.T) {
	run := func(config string) string {
		return succeed(t, "", "run", config, "--text", "The ferry leaves at noon.")
	}
	auto := configFor(t, plainMiniLM)
	exact := run(configInFP32(t, plainMiniLM))
	if hasKernels {
		expectParts(t, succeed(t, "", "doctor", auto), "ok    arithmetic    precision auto runs transformers in int16 on the CPU, with AVX")
		if run(auto) == exact {
			t.Error("the default precision gives fp32's own answer")
		}
	}
	t.Setenv("GODEBUG", "cpu.avx2=off")
	expectParts(t, succeed(t, "", "doctor", auto), "precision auto is fp32 on the CPU")
	if got := run(auto); got != exact {
		t.Errorf("got %.200s, want %.200s", got, exact)
	}
}

// A repository checks a model's config once for the model itself, and again for an ensemble that drops its padding.
func TestAReboundModelKeepsItsPrecisionInAnEnsemble(t *testing.T) {
	if !hasKernels {
		t.Skip("there are no kernels for " + runtime.GOARCH)
	}
	needMiniLM(t)
	const (
		exported = `kind: onnx, model: "` + minilm + `onnx/model.onnx"`
		overlay  = `{version: 1, repository: {path: ., models: {encoder: {%s}, pool: {kind: pool, mode: mean},
			tokenize: {kind: tokenize, tokenizer: %q}}}}`
	)
	folder := t.TempDir()
	if err := os.CopyFS(folder, os.DirFS(filepath.Join(testenv.Root(), "e2e", "bench", "triton_models"))); err != nil {
		t.Fatal(err)
	}
	configs, _ := filepath.Glob(filepath.Join(folder, "*", "config.pbtxt"))
	for _, config := range configs {
		replace(t, config, strings.ReplaceAll(string(testenv.Read(t, config)), "$CORES", "1"))
	}

	for binding, want := range map[string]string{
		exported:                       "int16",
		exported + ", precision: int8": "int8",
		exported + ", rewrite: false":  "fp32",
		fmt.Sprintf("kind: transformer, model: %q", plainMiniLM): "int16",
	} {
		t.Run(binding, func(t *testing.T) {
			path := filepath.Join(folder, "tutti.yaml")
			replace(t, path, fmt.Sprintf(overlay, binding, plainMiniLM))
			log := serve(t, path).log()
			if loads := strings.Count(log, "arithmetic="); loads != 2 || strings.Count(log, "arithmetic="+want+"\n") != loads {
				t.Errorf("want %s twice:\n%s", want, log)
			}
		})
	}
}

func TestATextHasTheSameBitsAloneAndInAnyBatch(t *testing.T) {
	if !hasKernels {
		t.Skip("there are no kernels for " + runtime.GOARCH)
	}
	needMiniLM(t)
	var texts []string
	for i := range 24 {
		texts = append(texts, strings.Repeat(fmt.Sprint("The ferry number ", i, " is late. "), i*i%37))
	}
	exported := testenv.File(t, "c.yaml", "version: 1\nensembles:\n  embed:"+embedder+"\n    outputs: {embedding: vector.embedding}")
	for kind, config := range map[string]string{"onnx": exported, "transformer": configFor(t, plainMiniLM)} {
		t.Run(kind, func(t *testing.T) {
			s := serve(t, config)
			expectParts(t, s.log(), autoArithmetic())
			expectParts(t, s.ask(t, http.MethodGet, "/console/api/status?name=embed", "").body, `"arithmetic":"int16"`)
			together := fromJSON[struct{ Embedding [][]float64 }](t, s.post(t, "/predict", toJSON(t, map[string]any{"text": texts})).body)
			for i, text := range texts { // a lone text runs on all cores
				alone := embeddingOf(t, s.post(t, "/predict", toJSON(t, map[string]any{"text": text})).body)
				if len(alone) != 384 || fmt.Sprint(alone) != fmt.Sprint(together.Embedding[i]) {
					t.Errorf("text %d differs alone", i)
				}
			}
		})
	}
}
