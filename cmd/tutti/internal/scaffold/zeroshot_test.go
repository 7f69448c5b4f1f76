package scaffold_test

import (
	"slices"
	"testing"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/scaffold"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/postprocess/zeroshot"
)

func zeroShot(t *testing.T, name, keys string) (*scaffold.Config, error) {
	t.Helper()
	all := slices.Concat(kinds, []dag.Kind{zeroshot.HypothesesKind, zeroshot.EntailmentKind})
	return scaffold.ForModel(t.Context(), model(t, name, edits{"config.json": keys}), scaffold.Options{Kinds: all, Task: "zero-shot"})
}

func TestZeroShotFindsTheClassOfEntailment(t *testing.T) {
	const named = `"id2label": {"0": "contradiction", "1": "Entails", "2": "neutral"}`
	for keys, want := range map[string][]string{
		`{"label2id": {"ENTAILMENT": 0, "b": 1, "c": 2}}`:    {"entailment: 0\n", "contradiction: 2\n"},
		`{"label2id": {"not_entailment": 0, "entail": "2"}}`: {"entailment: 2\n", "contradiction: 0\n"},
		`{` + named + `, "label2id": null}`:                  {"entailment: 1\n", "contradiction: 0\n"},
		`{` + named + `, "label2id": {"LABEL_1": 1}}`:        {"entailment: 1\n", "contradiction: 0\n"},
	} {
		config, err := zeroShot(t, "multi-label", keys)
		if err != nil {
			t.Fatal(err)
		}
		expectIn(t, string(config.YAML()), append(want, "cut: text\n")...)
	}
}

func TestZeroShotRefusesWhatIsNoNLIModel(t *testing.T) {
	for _, c := range []struct{ model, keys, want string }{
		{"multi-label", `{}`, `begins with "entail"`},
		{"roberta-ner", `{}`, `"RobertaForTokenClassification" is no such classifier`},
		{"xlm-roberta-reranker", `{"label2id": {"entailment": 0}}`, "a single logit"},
		{"multi-label", `{"label2id": {"entailment": 3}}`, "expected 0 to 2"},
		{"multi-label", `{"label2id": {"entailment": 2}, "id2label": {"0": "entailment", "1": "b", "2": "c"}}`, "the classes 0 and 2"},
	} {
		_, err := zeroShot(t, c.model, c.keys)
		dagtest.ExpectError(t, err, c.want)
	}
}
