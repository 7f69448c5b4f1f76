package transformer_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
)

// debertas are the models that e2e/references/deberta.py saves.
var debertas = []string{
	"deberta-embedding", "deberta-sequence", "deberta-token", "deberta-qa",
	"deberta-own-keys", "deberta-c2p", "deberta-p2c", "deberta-absolute",
}

func TestDeBERTaTakesThePublishedModelsKeys(t *testing.T) {
	for _, keys := range []string{
		`{"pos_att_type": "p2c|c2p", "max_relative_positions": -1, "pooler_dropout": 0, "legacy": true, "torch_dtype": "float32"}`,
		`{"attention_head_size": 4, "pooling": {"dropout": 0, "hidden_act": "gelu"}, "cls_dropout": 0.1, "conv_kernel_size": 0}`,
		`{"classifiers_size": [3, 2], "tasks": ["glue/mnli"], "_name_or_path": "microsoft/mdeberta-v3-base"}`,
	} {
		if _, err := dagtest.Load(t, config(altered(t, "deberta-sequence", keys), "", "logits"), kind); err != nil {
			t.Errorf("%s: %v", keys, err)
		}
	}
}

func TestDeBERTaConfigsThatAreRefused(t *testing.T) {
	for keys, want := range map[string]string{
		`{"attention_head_size": 8}`:                "attention_head_size is 8",
		`{"pooler_hidden_size": 4}`:                 "pooler_hidden_size is 4",
		`{"pooler_hidden_act": "mish"}`:             `pooler_hidden_act to "mish"`,
		`{"conv_kernel_size": 4}`:                   "conv_kernel_size is 4",
		`{"conv_kernel_size": 3, "conv_groups": 3}`: "conv_groups 3",
		`{"conv_groups": 0}`:                        "conv_groups is 0",
		`{"position_buckets": 1}`:                   "position_buckets is 1",
		`{"max_relative_positions": 129}`:           "position_buckets is 256",
		`{"max_relative_positions": 2000000000}`:    "max_relative_positions is 2000000000",
		`{"type_vocab_size": -1}`:                   "type_vocab_size is -1",
		`{"pos_att_type": 7}`:                       "pos_att_type",
		`{"talking_head": true}`:                    `"talking_head"`,
	} {
		_, err := dagtest.Load(t, config(altered(t, "deberta-sequence", keys), "", "logits"), kind)
		dagtest.ExpectError(t, err, want)
	}
	_, err := dagtest.Load(t, config(tiny("deberta-sequence"), "device: tensorrt", "logits"), kind)
	dagtest.ExpectError(t, err, "DeBERTa has no graph for TensorRT")
}

func TestDeBERTaIsBoundedOnlyByATableOfPositions(t *testing.T) {
	row := func(length int) string {
		ones := strings.Repeat("1,", length-1) + "1"
		return fmt.Sprintf(`{"input_ids": [%s], "attention_mask": [%[1]s]}`, ones)
	}
	for model, longest := range map[string]int{"deberta-absolute": 23, "deberta-sequence": 8192} {
		t.Run(model, func(t *testing.T) {
			dagtest.Run(t, dagtest.Case{Config: config(tiny(model), "", "logits"), Rows: []dagtest.Example{
				{In: `{"input_ids": [3,4,5,6], "attention_mask": [1,1,0,1]}`},
				{In: `{"input_ids": [9,8], "attention_mask": [0,0]}`, Err: "pad on the right"},
				{In: row(min(longest, 600))},
				{In: row(longest + 1), Err: fmt.Sprint("the model takes at most ", longest)},
			}}, kind)
		})
	}
}
