package spans_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/postprocess/arrays"
	"github.com/tutti-gateway/tutti/postprocess/pieces"
	"github.com/tutti-gateway/tutti/postprocess/spans"
	"github.com/tutti-gateway/tutti/preprocess/tokenize"
)

// The model of these tests labels each token by itself. It takes the later tokens of a word for places, so that a window
// which starts within a word finds one that is not there.
const (
	vocabulary  = "[PAD] [UNK] [CLS] [SEP] [MASK] in wolf ##gang amadeus oslo ##side"
	tokenLabels = "00000013233"
)

// openWindowed returns an ensemble that has the given steps before windows, and after entities.
func openWindowed(t *testing.T, before, windowsKeys, entitiesKeys, after, output string) *dag.Plan {
	t.Helper()
	config := fmt.Sprintf(`
version: 1
ensembles:
  e:
    inputs: {text: {type: string, optional: true}, texts: {type: "string[-1]", optional: true}}
    steps: [%s
      {name: w, kind: windows, tokenizer: %q, %s},
      {name: model, kind: expr, expr: "map(input_ids, %s[#])", type: "fp32[-1,4]"},
      {name: s, kind: entities, %s, %s},
      %s]
    outputs: {found: %s}`,
		before, testenv.File(t, "vocab.txt", strings.ReplaceAll(vocabulary, " ", "\n")), windowsKeys, sure(tokenLabels),
		labels, entitiesKeys, after, output)
	return dagtest.Open(t, config, tokenize.WindowsKind, arrays.ExprKind, spans.EntitiesKind, pieces.SplitKind, pieces.GatherKind)
}

const wiredLogits = "inputs: {logits: model.output}"

func TestEntitiesAreTheSameWhereverTheWindowsEnd(t *testing.T) {
	const request = `{"text": " 🙂 in wolfgang amadeus amadeus inside oslo wolfgangside wolf in oslo"}`
	want := found(entity("PER", "wolfgang amadeus amadeus", 6, 30, 1), entity("LOC", "oslo", 38, 42, 1),
		entity("PER", "wolfgangside", 43, 55, 1), entity("PER", "wolf", 56, 60, 1), entity("LOC", "oslo", 64, 68, 1))
	for _, words := range []string{"tokenizer", "spaces"} {
		for _, size := range []int{1, 2, 3, 4, 5, 7, 20} {
			for overlap := range min(size, 5) {
				keys := fmt.Sprintf("max_length: %d, overlap: %d", size+2, overlap)
				t.Run(words+", "+keys, func(t *testing.T) {
					plan := openWindowed(t, "", keys, "words: "+words+", "+wiredLogits, "", "s.entities")
					dagtest.Expect(t, plan, request, want)
					dagtest.Expect(t, plan, `{"text": " "}`, found())
				})
			}
		}
	}
}

func TestWindowsThatDisagreeGiveTheLongestAndThenTheLikeliest(t *testing.T) {
	// The row brings the logits of the windows "in wolf oslo" and "wolf oslo in".
	plan := dagtest.Open(t, fmt.Sprintf(`
version: 1
ensembles:
  e:
    inputs: {text: string, first: "fp32[-1,4]", second: "fp32[-1,4]"}
    steps:
      - {name: w, kind: windows, tokenizer: %q, max_length: 5, overlap: 2}
      - {name: model, kind: expr, expr: "start == 0 ? w1 : w2", inputs: {w1: first, w2: second}, type: "fp32[-1,4]"}
      - {name: s, kind: entities, %s, %s}
    outputs: {found: s.entities}`, testenv.File(t, "vocab.txt", strings.ReplaceAll(vocabulary, " ", "\n")), labels, wiredLogits),
		tokenize.WindowsKind, arrays.ExprKind, spans.EntitiesKind)
	for _, c := range []struct{ first, second, want string }{
		{"00100", "0b200", found(entity("PER", "wolf oslo", 3, 12, 0.75))},
		{"00b00", "03000", found(entity("LOC", "wolf", 3, 7, 1))},
		{"00100", "00300", found(entity("PER", "wolf", 3, 7, 1), entity("LOC", "oslo", 8, 12, 1))},
	} {
		dagtest.Expect(t, plan, fmt.Sprintf(`{"text": "in wolf oslo in", "first": %s, "second": %s}`, sure(c.first), sure(c.second)),
			c.want)
	}
}

func TestAConfigThatGathersTheWindowsGetsAListForEach(t *testing.T) {
	const gather = "{name: all, kind: gather, inputs: {entities: s.entities}}"
	wolf := entity("PER", "wolf", 0, 4, 1)
	oslo := entity("LOC", "oslo", 8, 12, 1)
	for _, keys := range []string{wiredLogits, "inputs: {logits: model.output, text: text}"} {
		plan := openWindowed(t, "", "max_length: 4", keys, gather, "all.entities")
		dagtest.Expect(t, plan, `{"text": "wolf in oslo"}`, found("["+wolf+"]", "["+oslo+"]"))
	}

	// This gather is for the pieces of the split.
	plan := openWindowed(t, "{name: each, kind: split, inputs: {text: texts}},", "max_length: 4", wiredLogits, gather, "all.entities")
	dagtest.Expect(t, plan, `{"texts": ["wolf in oslo", "in"]}`, found("["+wolf+","+oslo+"]", "[]"))
}

func TestASkippedWindowGetsANoteAndJoinsNothing(t *testing.T) {
	const unlessSecond = `{name: kept, kind: expr, expr: model.output, type: "fp32[-1,4]", when: w.start != 5}`
	plan := openWindowed(t, "", "max_length: 3", "inputs: {logits: kept.output}", unlessSecond, "s.entities")
	got, err := dagtest.Ask(t, plan, `{"text": "wolf in amadeus"}`)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{`"text":"wolf"`, `"text":"amadeus"`, "1 of 3 pieces have no value"} {
		if !strings.Contains(got, want) {
			t.Errorf("%s lacks %s", got, want)
		}
	}
}
