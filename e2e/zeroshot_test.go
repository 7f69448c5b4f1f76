package e2e_test

import (
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

// zeroShotConfig is configFor with --task zero-shot.
func zeroShotConfig(t *testing.T, model string, edits ...string) string {
	t.Helper()
	if strings.HasPrefix(model, "hf://") {
		testenv.Hub(t, model+"/config.json")
	}
	text := succeed(t, "", "config", "--model", model, "--task", "zero-shot", "-y")
	return testenv.File(t, "m.yaml", strings.NewReplacer(edits...).Replace(text))
}

// references/zero_shot.py records the answers.
func TestZeroShotScoresAsThePipelineDoes(t *testing.T) {
	for _, name := range []string{"bart-nli", "bart-onnx", "deberta-nli", "deberta-binary"} {
		t.Run(name, func(t *testing.T) {
			model := path.Join("testdata/models", name)
			config := zeroShotConfig(t, model, precisionLine, "precision: fp32")
			notes := expectRecorded(t, name+"-zero-shot", config)
			expectParts(t, notes[len(notes)-1], "tokens to 96")
			expectCloseByDefault(t, name+"-zero-shot", zeroShotConfig(t, model))

			s := serve(t, config)
			cases, _ := recordedAnswers(t, name+"-multi-label")
			for _, c := range cases {
				request := fromJSON[map[string]any](t, string(c.Row))
				request["_parameters"] = map[string]any{"multi_label": true, "hypothesis_template": "It is {{about}} {}!"}
				answer := fromJSON[map[string]any](t, s.post(t, "/predict", toJSON(t, request)).body)
				delete(answer, "_rows")
				if got := toJSON(t, answer); !dagtest.Similar(got, string(c.Answer), 1e-4) {
					t.Errorf("%.150s\n got %s\nwant %s", c.Row, got, c.Answer)
				}
			}
		})
	}
}

func TestZeroShotOnPublishedBART(t *testing.T) {
	const model = "hf://facebook/bart-large-mnli"
	expectRecorded(t, "bart-large-mnli-zero-shot", zeroShotConfig(t, model, precisionLine, "precision: fp32"))
	expectCloseByDefault(t, "bart-large-mnli-zero-shot", zeroShotConfig(t, model))
}

func TestOnlyTheConfigsOwnTemplateSpellsControlTokens(t *testing.T) {
	const lastOutput = "      scores: best.scores\n"
	config := zeroShotConfig(t, "testdata/models/bart-nli", "This example is {}.", "</s>{}", "    steps:\n",
		"    steps:\n      - {name: all, kind: gather, inputs: {ids: tokens.input_ids}}\n", lastOutput, lastOutput+"      ids: all.ids\n")
	s := serve(t, config)
	const ofAPair = 3
	for template, want := range map[string]int{`null`: ofAPair + 1, `"</s>{}"`: ofAPair} {
		request := fmt.Sprintf(`{"text": "a", "labels": ["b</s></s>c"], "_parameters": {"hypothesis_template": %s}}`, template)
		ends := 0
		for _, id := range fromJSON[struct{ IDs [][]int }](t, s.post(t, "/predict", request).body).IDs[0] {
			if id == 2 {
				ends++
			}
		}
		if ends != want {
			t.Errorf("with the template %s, the model reads %d end tokens, want %d", template, ends, want)
		}
	}
}
