package transformer_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
)

// rotaryBERTs are the models that e2e/references/rotary_bert.py saves.
var rotaryBERTs = []string{
	"nomic-embedding", "nomic-sequence", "nomic-token", "nomic-authors",
	"gte-embedding", "gte-sequence", "gte-token", "new-embedding", "new-sequence",
}

func TestNomicAndGTEConfigsThatAreRefused(t *testing.T) {
	for _, c := range []struct{ model, keys, want string }{
		{"nomic-authors", `{"moe_every_n_layers": 2, "num_experts": 8, "moe_top_k": 2}`, "moe_every_n_layers to 2"},
		{"nomic-authors", `{"prenorm": true}`, "prenorm to true"},
		{"nomic-authors", `{"qkv_proj_bias": true}`, "qkv_proj_bias to true"},
		{"nomic-authors", `{"rotary_emb_fraction": 0.5}`, "rotary_emb_fraction to 0.5"},
		{"nomic-authors", `{"rotary_emb_interleaved": true}`, "rotary_emb_interleaved to true"},
		{"nomic-authors", `{"activation_function": "geglu"}`, `activation_function to "geglu"`},
		{"nomic-authors", `{"num_heads_kv": 1}`, `"num_heads_kv"`},
		{"nomic-authors", `{"num_attention_heads": 4}`, "n_head to 2 but num_attention_heads to 4"},
		{"nomic-authors", `{"hidden_act": "gelu"}`, `hidden_act to "gelu"`},
		{"nomic-authors", `{"rope_parameters": {"rope_theta": 1000}}`, "rotary_emb_base is 20 but rope_theta is 1000"},
		{"nomic-authors", `{"n_head": -1}`, "num_attention_heads is -1"},
		{"nomic-authors", `{"auto_map": {"AutoModel": "modeling_mine.NomicBertModel"}}`, `auto_map to "modeling_mine.NomicBertModel"`},
		{"nomic-sequence", `{"head_dim": 4}`, "head_dim is 4"},
		{"nomic-sequence", `{"architectures": ["NomicBertForQuestionAnswering"]}`, "question_answering is not implemented"},
		{"new-sequence", `{"auto_map": {"AutoModel": "modeling.NewerModel"}}`, "not the code of the family's authors"},
		{"new-sequence", `{"auto_map": ["modeling.NewModel"]}`, "auto_map to something other than an object"},
		{"new-sequence", `{"rope_scaling": {"type": "ntk", "factor": 2, "mixed_b": 0.6}}`, `"mixed_b"`},
		{"new-sequence", `{"rope_scaling": {"type": "ntk"}}`, "factor of the rope_type ntk is 0"},
		{"new-sequence", `{"rope_parameters": {"full_attention": {"rope_theta": 9}}}`, `"full_attention"`},
		{"new-sequence", `{"logn_attention_scale": true}`, "logn_attention_scale to true"},
		{"new-sequence", `{"position_embedding_type": "absolute"}`, `position_embedding_type to "absolute"`},
		{"new-sequence", `{"layer_norm_type": "rms_norm"}`, `layer_norm_type to "rms_norm"`},
		{"new-sequence", `{"num_attention_heads": 0}`, "num_attention_heads is 0"},
	} {
		_, err := dagtest.Load(t, config(altered(t, c.model, c.keys), "", "logits"), kind)
		dagtest.ExpectError(t, err, c.want)
	}
}

func TestNomicTakesRowsOnlyAsLongAsItsRotationIsFixed(t *testing.T) {
	const dynamic = `"rope_parameters": {"rope_type": "dynamic", "rope_theta": 20, "factor": 2}`
	for keys, longest := range map[string]int{
		`{}`:                  23,
		`{"n_positions": 40}`: 40,
		`{"n_positions": 40, "rotary_scaling_factor": 2, "max_trained_positions": 30}`: 30,
		`{"n_positions": 40, ` + dynamic + `}`:                                         23,
	} {
		plan := dagtest.Open(t, config(altered(t, "nomic-sequence", keys), "", "logits"), kind)
		for _, length := range []int{longest, longest + 1} {
			ones := strings.Repeat("1,", length-1) + "1"
			_, err := dagtest.Ask(t, plan, fmt.Sprintf(`{"input_ids": [%s], "attention_mask": [%[1]s]}`, ones))
			if length > longest {
				dagtest.ExpectError(t, err, fmt.Sprint("at most ", longest))
			} else if err != nil {
				t.Errorf("%s with %d tokens: %v", keys, length, err)
			}
		}
	}
}
