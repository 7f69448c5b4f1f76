package transformer_test

import (
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
)

// barts are the models that e2e/references/bart.py saves.
var barts = []string{"bart-sequence", "bart-untied"}

// transformers refuses a batch whose rows differ in their number of end tokens.
func TestBARTReadsEachRowAtItsOwnLastEnd(t *testing.T) {
	dagtest.Run(t, dagtest.Case{Config: config(tiny("bart-sequence"), "", "logits"), Rows: []dagtest.Example{
		{In: `{"input_ids": [0,5,2], "attention_mask": [1,1,1]}`},
		{In: `{"input_ids": [0,2,2,7,2,9], "attention_mask": [1,1,1,1,1,1]}`},
		{In: `{"input_ids": [0,5,2,2], "attention_mask": [1,1,1,0]}`},
		{In: `{"input_ids": [0,5,6], "attention_mask": [1,1,1]}`, Err: "lacks the end token, 2"},
		{In: `{"input_ids": [0,5,2], "attention_mask": [1,1,0]}`, Err: "lacks the end token, 2"},
		{In: `{"input_ids": [1,0,2], "attention_mask": [0,1,1]}`, Err: "pad on the right"},
	}}, kind)
}

func TestBARTConfigsThatAreRefused(t *testing.T) {
	for keys, want := range map[string]string{
		`{"architectures": ["BartModel"]}`:                "the head embedding is not implemented for BART",
		`{"architectures": ["BartForQuestionAnswering"]}`: "the head question_answering is not implemented for BART",
		`{"normalize_before": true}`:                      "normalize_before to true",
		`{"activation_function": "mish"}`:                 `activation_function to "mish"`,
		`{"decoder_attention_heads": 0}`:                  "decoder_attention_heads is 0",
		`{"decoder_attention_heads": 3}`:                  "not a multiple of decoder_attention_heads 3",
		`{"decoder_start_token_id": 16}`:                  "decoder_start_token_id is 16",
		`{"eos_token_id": [2, 3]}`:                        "eos_token_id is a JSON array",
	} {
		_, err := dagtest.Load(t, config(altered(t, "bart-sequence", keys), "", "logits"), kind)
		dagtest.ExpectError(t, err, want)
	}
}
