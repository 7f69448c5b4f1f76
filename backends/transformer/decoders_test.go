package transformer_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
)

// decoders are the models that e2e/references/decoders.py saves.
var decoders = []string{
	"llama-embedding", "llama-sequence", "llama-bidirectional",
	"mistral-embedding", "mistral-sequence", "mistral-bidirectional",
	"qwen2-embedding", "qwen2-token",
	"qwen3-embedding", "qwen3-sequence", "qwen3-next", "qwen3-next-tied",
	"gemma3-embedding", "gemma3-older", "gemma3-sequence",
}

// headKeys returns the keys with which a model gives its recorded answers.
func headKeys(model string) string {
	if strings.Contains(model, "-next") {
		return "head: next_token, token_ids: [11, 3], "
	}
	return ""
}

func TestADecodersClassifierReadsTheLastTokenThatIsNotPadding(t *testing.T) {
	row := references(t, "llama-sequence")[2]
	reply, _ := json.Marshal(row.Outputs)
	const pad = 4
	row.Inputs["input_ids"] = append(row.Inputs["input_ids"], pad, pad, 9)
	row.Inputs["attention_mask"] = append(row.Inputs["attention_mask"], 1, 1, 0)
	request, _ := json.Marshal(row.Inputs)
	plan := dagtest.Open(t, config(tiny("llama-sequence"), "precision: fp32", "logits"), kind)
	dagtest.Expect(t, plan, string(request), string(reply))
}

func TestDecoderConfigsThatAreRefused(t *testing.T) {
	for _, c := range []struct{ model, keys, want string }{
		{"llama-sequence", `{"rope_scaling": {"type": "longrope", "factor": 2}}`, `rope_type is "longrope"`},
		{"llama-sequence", `{"rope_scaling": {"type": "yarn", "factor": 2, "mscale": 1}}`, `"mscale"`},
		{"llama-sequence", `{"rope_scaling": {"rope_type": "llama3", "factor": 8}}`, "low_freq_factor is 0"},
		{"llama-sequence", `{"rope_scaling": {"rope_type": "linear"}}`, "factor of the rope_type linear is 0"},
		{"llama-sequence", `{"rope_parameters": {"full_attention": {"rope_theta": 9}}}`, "one for all layers"},
		{"llama-sequence", `{"partial_rotary_factor": 0.5}`, "partial_rotary_factor to 0.5"},
		{"llama-sequence", `{"sliding_window": 3}`, `"sliding_window"`},
		{"llama-sequence", `{"num_key_value_heads": 3}`, "not a multiple of num_key_value_heads"},
		{"llama-sequence", `{"num_attention_heads": 0}`, "num_attention_heads is 0"},
		{"llama-sequence", `{"num_hidden_layers": 2000000000}`, "num_hidden_layers is 2000000000"},
		{"llama-sequence", `{"head_dim": 5}`, "an even count"},
		{"llama-sequence", `{"architectures": ["LlamaForQuestionAnswering"]}`, "question_answering is not implemented"},
		{"mistral-sequence", `{"sliding_window": 1}`, "sliding_window of its local layers is 1"},
		{"qwen3-sequence", `{"layer_types": ["sliding_attention", "full_attention"]}`, "sliding_window of its local layers is 0"},
		{"qwen3-sequence", `{"layer_types": ["linear_attention", "full_attention"]}`, `layer_types has "linear_attention"`},
		{"gemma3-sequence", `{"attn_logit_softcapping": 50}`, "attn_logit_softcapping to 50"},
		{"gemma3-sequence", `{"rope_scaling": {"rope_type": "linear", "factor": 2}}`, "remove one"},
		{"gemma3-sequence", `{"is_causal": false}`, "is_causal to false"},
	} {
		_, err := dagtest.Load(t, config(altered(t, c.model, c.keys), "", "logits"), kind)
		dagtest.ExpectError(t, err, c.want)
	}
}

func TestNextTokenKeysThatAreRefused(t *testing.T) {
	for _, c := range []struct{ model, keys, want string }{
		{"qwen3-next", "head: next_token", "go together"},
		{"qwen3-next", "token_ids: [1]", "go together"},
		{"qwen3-next", "head: next_token, token_ids: [1, 16]", "an id of token_ids is 16, expected 0 to 15"},
		{"qwen3-embedding", "head: next_token, token_ids: [1]", `no tensor "lm_head.weight"`},
		{"bert-sequence", "head: next_token, token_ids: [1]", "cannot have the head next_token"},
	} {
		t.Run(fmt.Sprint(c.model, " ", c.keys), func(t *testing.T) {
			_, err := dagtest.Load(t, config(tiny(c.model), c.keys, "logits"), kind)
			dagtest.ExpectError(t, err, c.want)
		})
	}
}
