package transformer_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

// altered copies a tiny model, with some keys of its config.json replaced.
func altered(t *testing.T, model, keys string) string {
	t.Helper()
	folder := t.TempDir()
	var settings map[string]json.RawMessage
	err := errors.Join(
		os.CopyFS(folder, os.DirFS(tiny(model))),
		json.Unmarshal(testenv.Read(t, filepath.Join(tiny(model), "config.json")), &settings),
		json.Unmarshal([]byte(keys), &settings),
	)
	if err != nil {
		t.Fatal(err)
	}
	data, _ := json.Marshal(settings)
	write(t, filepath.Join(folder, "config.json"), data)
	return folder
}

func write(t *testing.T, path string, data []byte) {
	t.Helper()
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestConfigsThatAreRefused(t *testing.T) {
	const export = "optimum-cli export onnx"
	for keys, want := range map[string][]string{
		`{"model_type": "xlnet", "architectures": ["XLNetModel"]}`: {`"XLNetModel" (model_type "xlnet")`, "torch.onnx.export"},
		`{"position_embedding_type": "relative_key"}`:              {`position_embedding_type to "relative_key"`, export},
		`{"is_decoder": true}`:                                     {"is_decoder to true", export},
		`{"pruned_heads": {"0": [1]}}`:                             {"pruned_heads", export},
		`{"auto_map": {"AutoModel": "own.Model"}}`:                 {"auto_map", "trust_remote_code=True"},
		`{"hidden_act": "mish"}`:                                   {`hidden_act to "mish"`, export},
		`{"architectures": ["BertLMHeadModel"]}`:                   {`"BertLMHeadModel" is not implemented`},
		`{"architectures": ["ColBertModel"]}`:                      {`"ColBertModel" is not implemented`},
		`{"num_hidden_layers": 1000000000}`:                        {"num_hidden_layers is 1000000000, expected 1 to 256"},
		`{"num_hidden_layers": 200}`:                               {`no tensor "encoder.layer.2.attention.self.query.weight"`},
		`{"num_attention_heads": 0}`:                               {"num_attention_heads is 0"},
		`{"num_attention_heads": 3}`:                               {"not a multiple"},
		`{"hidden_size": "8"}`:                                     {"hidden_size is a JSON string, expected int"},
		`{"hidden_size": 1e300}`:                                   {"hidden_size is a JSON number"},
		`{"vocab_size": 16000000}`:                                 {"has shape [16 8], but config.json asks for [16000000 8]"},
		`{"max_position_embeddings": -1}`:                          {"max_position_embeddings is -1"},
		`{"layer_norm_eps": -1}`:                                   {"layer_norm_eps is -1"},
		`{"id2label": {"0": "a", "2": "b"}}`:                       {"id2label must name each class from 0 to 1"},
		`{"num_labels": 4000000000}`:                               {"num_labels is 4000000000"},

		`{"model_type": "roberta", "architectures": [], "pad_token_id": 9223372036854775807}`: {"pad_token_id is"},
	} {
		t.Run(keys, func(t *testing.T) {
			_, err := dagtest.Load(t, config(altered(t, "bert-sequence", keys), "", "logits"), kind)
			dagtest.ExpectError(t, err, want...)
		})
	}
}

func TestWeightsThatAreRefused(t *testing.T) {
	sound := testenv.Read(t, filepath.Join(tiny("bert-token"), "model.safetensors"))
	endingIn := func(v float32) []byte {
		return binary.LittleEndian.AppendUint32(bytes.Clone(sound[:len(sound)-4]), math.Float32bits(v))
	}
	for want, weights := range map[string][]byte{
		"is it cut short?":                 sound[:len(sound)-1],
		"holds +Inf":                       endingIn(float32(math.Inf(1))),
		"too large for precision fp16":     endingIn(1e6),
		`"I32", expected F32, F16 or BF16`: bytes.Replace(sound, []byte(`"F32"`), []byte(`"I32"`), 1),
	} {
		folder := altered(t, "bert-token", "{}")
		scratch := t.TempDir()
		t.Setenv("TMPDIR", scratch)
		write(t, filepath.Join(folder, "model.safetensors"), weights)
		_, err := dagtest.Load(t, config(folder, "precision: fp16", "logits"), kind)
		dagtest.ExpectError(t, err, want)
		if left, _ := os.ReadDir(scratch); len(left) > 0 {
			t.Errorf("%s: %v is left behind", want, left)
		}
	}
}

func TestCheckNeedsOnlyTheConfigFile(t *testing.T) {
	settings := testenv.Read(t, filepath.Join(tiny("mpnet-token"), "config.json"))
	folder := filepath.Dir(testenv.File(t, "config.json", "\uFEFF"+string(settings)))
	text := config(folder, "", "logits")
	checked, err := configs.Load(t.Context(), testenv.File(t, "m.yaml", text), configs.Options{Kinds: []dag.Kind{kind}, CheckOnly: true})
	if err != nil {
		t.Fatal(err)
	}
	if got := checked.Plans()[0].Outputs()[0].Type.String(); got != "fp32[-1,3]" {
		t.Errorf("logits are %s", got)
	}
	_, err = dagtest.Load(t, text, kind)
	dagtest.ExpectError(t, err, "model.safetensors", "save_pretrained")
	_, err = dagtest.Load(t, config(t.TempDir(), "", "logits"), kind)
	dagtest.ExpectError(t, err, "config.json", "a folder that transformers saved")
}

func TestLoadsWithoutATemporaryFolder(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	for precision, limit := range map[string]float64{"fp32": 5e-5, "auto": 3e-3} {
		if fromPyTorch, _ := distance(t, "bert-qa", "precision: "+precision); !(fromPyTorch <= limit) {
			t.Errorf("%s is %.2g from PyTorch", precision, fromPyTorch)
		}
	}
}

func TestAnOpenStepOutlivesItsFiles(t *testing.T) {
	const row = `{"input_ids": [3,4], "attention_mask": [1,1]}`
	folder := altered(t, "bert-embedding", "{}")
	text := config(folder, "", "last_hidden_state")
	first := dagtest.Open(t, text, kind)
	before, err := dagtest.Ask(t, first, row)
	if err != nil {
		t.Fatal(err)
	}
	dagtest.Expect(t, dagtest.Open(t, text, kind), row, before)
	dagtest.Expect(t, dagtest.Open(t, config(folder, "spread: false, device: cpu", "last_hidden_state"), kind), row, before)

	settings := filepath.Join(folder, "config.json")
	write(t, settings, []byte(strings.Replace(string(testenv.Read(t, settings)), `"gelu"`, `"relu"`, 1)))
	if after, err := dagtest.Ask(t, dagtest.Open(t, text, kind), row); err != nil || after == before {
		t.Errorf("a changed config.json gave the old answer, or %v", err)
	}
	write(t, filepath.Join(folder, "model.safetensors"), nil)
	dagtest.Expect(t, first, row, before)
}

func TestModernBERTConfigsThatAreRefused(t *testing.T) {
	for keys, want := range map[string]string{
		`{"causal_mask": true}`: "causal_mask to true",
		`{"rope_parameters": null, "rope_scaling": {"type": "yarn"}}`:     "has no rope_type",
		`{"attention_bias": true}`:                                        "attention_bias to true",
		`{"rope_scaling": {"factor": 2}}`:                                 "rope_scaling",
		`{"rope_parameters": {"full_attention": {"rope_type": "axial"}}}`: `rope_type is "axial"`,
		`{"hidden_activation": "mish"}`:                                   `hidden_activation to "mish"`,
		`{"layer_types": ["full_attention"]}`:                             "1 entries for 2 layers",
		`{"layer_types": null, "global_attn_every_n_layers": 0}`:          "global_attn_every_n_layers is 0",
		`{"local_attention": 1}`:                                          "local_attention is 1",
		`{"num_attention_heads": 0}`:                                      "num_attention_heads is 0",
		`{"classifier_pooling": "max"}`:                                   `classifier_pooling is "max"`,
	} {
		_, err := dagtest.Load(t, config(altered(t, "modernbert-sequence", keys), "", "logits"), kind)
		dagtest.ExpectError(t, err, want)
	}
}
