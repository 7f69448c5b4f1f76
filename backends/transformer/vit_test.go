package transformer_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

func vitConfig(model, shape, keys, output string) string {
	return fmt.Sprintf(`{version: 1, ensembles: {e: {inputs: {pixel_values: "fp32%s"},
		steps: [{name: m, kind: transformer, model: %q, %s}], outputs: {%s: m.%[4]s}}}}`, shape, model, keys, output)
}

// e2e/references/vit.py saves the models. The second has oblong patches, pixels left over, and no biases in attention.
func TestViTAnswersAsPyTorchDoes(t *testing.T) {
	for model, output := range map[string]string{"vit-classifier": "logits", "vit-embedding": "last_hidden_state"} {
		var recorded []struct{ Row, Answer json.RawMessage }
		if err := json.Unmarshal(testenv.Read(t, filepath.Join(tiny(model), "answers.json")), &recorded); err != nil {
			t.Fatal(err)
		}
		rows := []dagtest.Example{{In: `{"pixel_values": [[[1]]]}`, Err: "pixel_values"}}
		for _, r := range recorded {
			rows = append(rows, dagtest.Example{In: string(r.Row), Out: string(r.Answer)})
		}
		for precision, tolerance := range map[string]float64{"fp32": 5e-5, "auto": 3e-3, "fp16": 0.02, "int8": 0.35} {
			t.Run(model+"/"+precision, func(t *testing.T) {
				config := vitConfig(tiny(model), "[-1,-1,-1]", "precision: "+precision, output)
				dagtest.Run(t, dagtest.Case{Config: config, Rows: rows, Tolerance: tolerance}, kind)
			})
		}
	}
}

func TestViTConfigsThatAreRefused(t *testing.T) {
	for keys, want := range map[string]string{
		`{"patch_size": 0}`:                                "expected a patch within an image",
		`{"image_size": 1000000}`:                          "of at most 4096",
		`{"image_size": "6"}`:                              "image_size",
		`{"num_channels": 0}`:                              "num_channels is 0",
		`{"image_size": [6, 8]}`:                           "fp32[3,6,8]",
		`{"patch_size": 3}`:                                "config.json asks for [8 3 3 3]",
		`{"architectures": ["ViTForMaskedImageModeling"]}`: "is not implemented",
		`{"architectures": ["ViTForQuestionAnswering"]}`:   "a vit model cannot have the head question_answering",
	} {
		_, err := dagtest.Load(t, vitConfig(altered(t, "vit-classifier", keys), "[3,6,6]", "", "logits"), kind)
		dagtest.ExpectError(t, err, want)
	}
	_, err := dagtest.Load(t, config(tiny("bert-sequence"), "head: image_classification", "logits"), kind)
	dagtest.ExpectError(t, err, "a bert model cannot have the head image_classification")
}
