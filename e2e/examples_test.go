package e2e_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

const examples = "../configs/examples/"

func toJSON(t *testing.T, value any) string {
	t.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func fromJSON[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Errorf("%v in %.300s", err, text)
	}
	return value
}

func TestCascadeExample(t *testing.T) {
	testenv.Hub(t, "hf://sentence-transformers/all-mpnet-base-v2/config.json")
	s := serve(t, examples+"cascade.yaml")
	plain := s.post(t, "/predict", "I forgot my password again")
	if plain.body != "login" || strings.Contains(plain.header.Get("Server-Timing"), "study") {
		t.Errorf("a clear case got %q, by way of %s", plain.body, plain.header.Get("Server-Timing"))
	}
	mixed := s.post(t, "/predict", `{"text": ["You charged me twice", "The courier never showed up", "My account is locked"]}`)
	expectParts(t, mixed.header.Get("Server-Timing"), "glance.encoder;dur=", "study.encoder;dur=")
	got := fromJSON[struct {
		Label  []string
		First  []float64  `json:"first_score"`
		Second []*float64 `json:"second_score"`
	}](t, mixed.body)
	if !slices.Equal(got.Label, []string{"billing", "delivery", "login"}) {
		t.Fatalf("got %s", mixed.body)
	}
	for row, score := range got.First {
		if doubtful := score < 0.5; doubtful != (got.Second[row] != nil) || doubtful != (row == 1) {
			t.Errorf("row %d went the wrong way: %s", row, mixed.body)
		}
	}
}

func TestDocumentsExample(t *testing.T) {
	needMiniLM(t)
	var document strings.Builder
	for i := range 60 {
		fmt.Fprintf(&document, "The café 🙂 on street %d sells %d kinds of bread.\r\n", i, i*i)
	}
	got := fromJSON[struct {
		Embeddings   [][][]float64
		Starts, Ends [][]int
	}](t, serve(t, examples+"documents.yaml").post(t, "/predict", toJSON(t, map[string]any{"text": []string{document.String(), ""}})).body)
	want := fromJSON[reference](t, askPython(t, "windows", document.String()))
	if len(want.Starts) < 5 || !slices.Equal(got.Starts[0], want.Starts) ||
		!slices.Equal(got.Ends[0], want.Ends) || len(got.Embeddings[1]) != 0 {
		t.Fatalf("the windows are %v to %v, want %v to %v", got.Starts, got.Ends, want.Starts, want.Ends)
	}
	expectEmbeddings(t, "of the windows", got.Embeddings[0], want.Embeddings)
}

func TestRerankExample(t *testing.T) {
	const model = "hf://cross-encoder/ms-marco-MiniLM-L6-v2"
	testenv.Hub(t, model+"/config.json")
	passages := make([]string, 100)
	for i := range passages {
		passages[i] = fmt.Sprintf("Bus %d leaves every %d minutes%s.", i, i%7+2, strings.Repeat(" from the square", i%9))
	}
	const query, answer = "How many people live in Berlin?", 61
	passages[answer] = "Berlin has about 3.7 million inhabitants."
	got := fromJSON[struct {
		Indexes  []int
		Scores   []float64
		Passages []string
	}](t, succeed(t, toJSON(t, map[string]any{"query": query, "passages": passages}), "run", examples+"rerank.yaml"))
	if len(got.Indexes) != 10 || got.Indexes[0] != answer {
		t.Fatalf("got %v", got)
	}
	// Each pair by itself, through the config that is checked against transformers.
	var scores []float64
	for line := range strings.Lines(succeed(t, toJSON(t, map[string]any{"query": query, "text": passages}), "run", configFor(t, model))) {
		scores = append(scores, fromJSON[struct{ Score float64 }](t, line).Score)
	}
	ranked := slices.Sorted(slices.Values(scores))
	for place, index := range got.Indexes {
		if got.Passages[place] != passages[index] || !near(got.Scores[place], scores[index]) || !near(got.Scores[place], ranked[99-place]) {
			t.Errorf("place %d has passage %d with %v, which alone scores %v", place, index, got.Scores[place], scores[index])
		}
	}
}
