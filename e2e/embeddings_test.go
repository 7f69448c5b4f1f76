package e2e_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

func TestStaticEmbeddingsAnswerAsInPython(t *testing.T) {
	for _, name := range []string{"static-model2vec", "static-int8", "static-mapped", "static-minilm", "static-sentence", "static-nested"} {
		t.Run(name, func(t *testing.T) { expectRecorded(t, name, configFor(t, "testdata/models/"+name)) })
	}
	t.Run("with a prompt", func(t *testing.T) {
		notes := expectRecorded(t, "static-sentence-query", configFor(t, "testdata/models/static-sentence"), "-e", "embed_query")
		expectParts(t, notes[4], "tokens to 50")
	})
	t.Run("in the other library", func(t *testing.T) {
		config := configFor(t, "testdata/models/static-model2vec", "like: model2vec", "like: sentence-transformers")
		expectRecorded(t, "static-model2vec-as-sentence", config)
	})
	t.Run("like model2vec, once both have saved it", func(t *testing.T) {
		folder := writeFolder(t, map[string]string{"config_sentence_transformers.json": "{}"})
		if err := os.CopyFS(folder, os.DirFS("testdata/models/static-model2vec")); err != nil {
			t.Fatal(err)
		}
		expectRecorded(t, "static-model2vec", configFor(t, folder, "like: sentence-transformers", "like: model2vec"))
	})
}

func TestStaticEmbeddingsNeedNoONNXRuntime(t *testing.T) {
	t.Setenv("TUTTI_ONNXRUNTIME", filepath.Join(t.TempDir(), "missing.so"))
	expectRecorded(t, "static-minilm", configFor(t, "testdata/models/static-minilm"))
}

// useSmallStaticModel puts a table that was distilled from MiniLM in the place of the example's published one.
func useSmallStaticModel(t *testing.T) {
	t.Helper()
	t.Setenv("STATIC_MODEL", filepath.Join(testenv.Root(), "e2e", "testdata", "models", "static-minilm"))
}

func TestStaticCascadeExample(t *testing.T) {
	testenv.Hub(t, "hf://sentence-transformers/all-MiniLM-L6-v2/config.json")
	useSmallStaticModel(t)
	s := serve(t, examples+"static-cascade.yaml")
	plain := s.post(t, "/predict", "I forgot my password again")
	if plain.body != "login" || strings.Contains(plain.header.Get("Server-Timing"), "study") {
		t.Errorf("a clear case got %q, by way of %s", plain.body, plain.header.Get("Server-Timing"))
	}

	// The small table has no token for the last text.
	mixed := s.post(t, "/predict", `{"text": ["You charged me twice", "The driver never rang the bell", "快递"]}`)
	got := fromJSON[struct {
		Label  []string
		First  []*float64 `json:"first_score"`
		Second []*float64 `json:"second_score"`
	}](t, mixed.body)
	if len(got.Label) != 3 || got.Label[0] != "billing" || got.Label[1] != "delivery" || got.Label[2] == "" || got.First[2] != nil {
		t.Fatalf("got %s", mixed.body)
	}
	for row, score := range got.Second {
		if (score == nil) != (row == 0) {
			t.Errorf("row %d went the wrong way: %s", row, mixed.body)
		}
	}
}

type sparseVector struct {
	Indices []int
	Values  []float64
}

// dense returns the weights of the words whose ids are multiples of a number. A word that is near zero may be in one answer and
// not in another, so two answers are compared in this form.
func (v sparseVector) dense(t *testing.T, every int) []float64 {
	t.Helper()
	isStrictlySorted := slices.IsSorted(v.Indices) && len(slices.Compact(slices.Clone(v.Indices))) == len(v.Indices)
	if len(v.Indices) != len(v.Values) || !isStrictlySorted || slices.Contains(v.Values, 0) {
		t.Fatalf("this is no sparse vector: %v", v)
	}
	weights := make([]float64, 1<<15)
	for at, index := range v.Indices {
		if index%every == 0 {
			weights[index] = v.Values[at]
		}
	}
	return weights
}

// expectSparse holds a model to its recorded answers, in fp32 and by default.
func expectSparse(t *testing.T, answers, model string, every int, configFlags []string, runFlags ...string) {
	t.Helper()
	cases, rows := recordedAnswers(t, answers)
	written := succeed(t, "", append([]string{"config", "--model", model, "-y"}, configFlags...)...)
	run := func(config string) []string {
		got, _ := answersOf(t, len(cases), append([]string{testenv.File(t, "m.yaml", config), "--input", rows}, runFlags...)...)
		return got
	}
	exact := run(strings.ReplaceAll(written, precisionLine, "precision: fp32"))
	byDefault := run(written)
	inInt16 := run(strings.ReplaceAll(written, precisionLine, "precision: int16"))
	for i, c := range cases {
		want := fromJSON[sparseVector](t, string(c.Answer)).dense(t, every)
		var worst float64
		for word, weight := range fromJSON[sparseVector](t, exact[i]).dense(t, every) {
			worst = max(worst, math.Abs(weight-want[word]))
		}
		if worst > 1e-4 {
			t.Errorf("%.150s: a weight is off by %.2g\n got %.500s\nwant %.500s", c.Row, worst, exact[i], c.Answer)
		}
		rounded := map[string]string{"auto": byDefault[i], "int16": inInt16[i]}
		if string(c.Row) == `{"text": ""}` { // which only auto is checked on
			delete(rounded, "int16")
		}
		for precision, answer := range rounded {
			got := fromJSON[sparseVector](t, answer).dense(t, every)
			if distance := 1 - cosine(got, want); !slices.Equal(got, want) && !(distance <= 1e-6) {
				t.Errorf("%.150s: in %s, 1 minus the cosine is %.2g", c.Row, precision, distance)
			}
		}
	}
}

func TestSparseEmbeddingsAnswerAsInPython(t *testing.T) {
	asSparse := []string{"--task", "sparse"}
	families := []string{"bert", "distilbert", "roberta", "xlm-roberta", "mpnet", "modernbert", "deberta-v2", "deberta-new", "routed"}
	for _, family := range families {
		t.Run(family, func(t *testing.T) { expectSparse(t, "sparse-"+family, "testdata/models/sparse-"+family, 1, nil) })
	}
	for _, use := range [][2]string{{"bert", "query"}, {"routed", "query"}, {"routed", "document"}} {
		t.Run(use[0]+" for a "+use[1], func(t *testing.T) {
			expectSparse(t, "sparse-"+use[0]+"-"+use[1], "testdata/models/sparse-"+use[0], 1, nil, "-e", "embed_"+use[1])
		})
	}
	t.Run("no modules", func(t *testing.T) { expectSparse(t, "sparse-plain", "testdata/models/sparse-plain", 1, asSparse) })
	t.Run("bert-base-uncased", func(t *testing.T) {
		const model = "hf://google-bert/bert-base-uncased"
		testenv.Hub(t, model+"/config.json")
		expectSparse(t, "sparse-bert-base-uncased", model, 23, asSparse)
	})
}

func TestSparseVectorsOfUnlikeLengthsAreServedAndCached(t *testing.T) {
	t.Setenv("REDIS_URL", testenv.Redis(t).URL)
	config := configInFP32(t, "testdata/models/sparse-roberta",
		"version: 1\n", "version: 1\ncache: {redis: \"${REDIS_URL}\"}\n", "  embed:\n", "  embed:\n    cache: true\n")
	cases, _ := recordedAnswers(t, "sparse-roberta")
	var texts []string
	for _, c := range cases {
		texts = append(texts, fromJSON[struct{ Text string }](t, string(c.Row)).Text)
	}
	request := toJSON(t, map[string]any{"text": texts[:4]})

	s := serve(t, config)
	first := s.post(t, "/predict", request)
	got := fromJSON[struct {
		Indices [][]int
		Values  [][]float64
	}](t, first.body)
	for row := range 4 {
		want := fromJSON[sparseVector](t, string(cases[row].Answer))
		if !slices.Equal(got.Indices[row], want.Indices) || !slices.EqualFunc(got.Values[row], want.Values, near) {
			t.Errorf("row %d:\n got %v %v\nwant %v", row, got.Indices[row], got.Values[row], want)
		}
	}
	if len(got.Indices[0]) == len(got.Indices[2]) {
		t.Errorf("the rows are of one length: %v", got.Indices)
	}
	again := s.post(t, "/predict", request)
	expectParts(t, again.header.Get("Cache-Status"), "hit")
	if again.body != first.body {
		t.Errorf("the cache answers\n%s\nand the model\n%s", again.body, first.body)
	}

	// Another process finds the entries of the first in Redis.
	fresh := succeed(t, request, "run", config)
	cached := tutti(t, request, "run", config)
	expectParts(t, cached.stderr, "hits=4 misses=0")
	if cached.stdout != fresh {
		t.Errorf("Redis answers\n%s\nand the model\n%s", cached.stdout, fresh)
	}
}

func TestConfigRefusesWhatAStaticOrSparseModelCannotFollow(t *testing.T) {
	for _, c := range []struct{ model, file, old, replacement, flags, want string }{
		{"static-model2vec", "config.json", `"normalize"`, `"whiten": true, "normalize"`, "", `"whiten"`},
		{"static-model2vec", "config.json", `"normalize"`, `"k1": 1.2, "normalize"`, "", "sparse models are not implemented"},
		{"static-model2vec", "config.json", `40`, `0`, "", "max_length to 0"},
		{"static-model2vec", "", "", "", "--task sparse", "--task sparse is not for a StaticEmbedding"},
		{"static-sentence", "", "", "", "--pooling cls", "--pooling is not for"},
		{"sparse-bert", "1_SpladePooling/config.json", `"max"`, `"mean"`, "", `pooling_strategy to "mean"`},
		{"sparse-bert", "1_SpladePooling/config.json", `"relu"`, `"gelu"`, "", `activation_function to "gelu"`},
		{"sparse-bert", "modules.json", "SpladePooling\"\n", "SparseAutoEncoder\"\n", "", "SparseAutoEncoder"},
		{"sparse-bert", "config_sentence_transformers.json", `: 12`, `: 0`, "", "max_active_dims to 0"},
		{"sparse-routed", "query_0_SparseStaticEmbedding/config.json", `"frozen"`, `"path": "idf.json", "frozen"`, "", `"path"`},
		{"st6-embedder", "", "", "", "--task sparse", "has other modules"},
		{"roberta-ner", "", "", "", "--task sparse", "ends in ForMaskedLM"},
	} {
		folder := t.TempDir()
		if err := os.CopyFS(folder, os.DirFS("testdata/models/"+c.model)); err != nil {
			t.Fatal(err)
		}
		if path := filepath.Join(folder, c.file); c.file != "" {
			replace(t, path, strings.Replace(string(testenv.Read(t, path)), c.old, c.replacement, 1))
		}
		got := tutti(t, "", append([]string{"config", "--model", folder}, strings.Fields(c.flags)...)...)
		if got.code != 1 || !strings.Contains(got.stderr, c.want) {
			t.Errorf("%s: exit %d with %q, want %q", fmt.Sprint(c.model, " ", c.replacement, c.flags), got.code, got.stderr, c.want)
		}
	}
}
