package tokenizer

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/auto"
)

// The files beside a vocabulary that transformers reads.
const (
	configFile       = "tokenizer_config.json"
	specialFile      = "special_tokens_map.json"
	addedFile        = "added_tokens.json"
	modelFile        = "config.json"
	chatTemplateFile = "chat_template.jinja"
)

// saneLength is the largest model_max_length that is taken as a limit. Transformers writes 1e30 for none.
const saneLength = 1 << 24

// classFlags are the settings that some tokenizer classes follow. As in transformers, the other classes ignore them.
var classFlags = []string{
	"do_lower_case", "strip_accents", "tokenize_chinese_chars", "keep_accents",
	"add_prefix_space", "trim_offsets", "legacy", "split_by_punct",
}

// harmlessKeys change neither the ids nor the decoded text in transformers 5, for any class that is implemented.
var harmlessKeys = []string{
	// Where and how the tokenizer was loaded before it was saved.
	"name_or_path", "_name_or_path", "_commit_hash", "_from_auto", "__type", "is_local", "local_files_only", "backend",
	"files_loaded", "from_slow", "use_fast", "is_fast", "slow_tokenizer_class", "trust_remote_code", "revision",
	"cache_dir", "verbose", "processor_class", "tokenizer_type", "transformers_version", "model_type", "vocab_size",
	"device", "device_map", "dtype", "torch_dtype", "use_auth_token", "force_download", "from_tf", "from_pt",
	"num_labels", "problem_type", "max_seq_length",
	"tokenizer_file", "full_tokenizer_file", "vocab_file", "merges_file", "special_tokens_map_file",
	// Arguments of a call, which a later call does not inherit.
	"max_length", "stride", "truncation", "truncation_strategy", "padding", "pad_to_max_length", "pad_to_multiple_of",
	"pad_token_type_id", "return_tensors", "return_token_type_ids", "return_attention_mask", "return_offsets_mapping",
	"return_special_tokens_mask", "return_overflowing_tokens", "is_split_into_words",
	// The post-processor of tokenizer.json decides these.
	"add_bos_token", "add_eos_token",
	// Only the tokenizers that were written in Python read these.
	"do_basic_tokenize", "never_split", "errors", "sp_model_kwargs", "spaces_between_special_tokens",
	"remove_space", "vocab_type",
	// For chats, which a template step writes.
	"use_default_system_prompt", "response_template", "response_schema", "sanitize_control_tokens",
}

// refusedKeys map the settings that are not implemented to the one value, besides null, that does nothing.
var refusedKeys = map[string]string{"init_inputs": "[]", "fix_mistral_regex": "false"}

// mistralTypes are the model types for which transformers follows fix_mistral_regex. It does so too where none is named.
var mistralTypes = []string{"", "mistral", "mistral3", "ministral", "pixtral", "voxtral"}

// settings are what the files beside a vocabulary say.
type settings struct {
	// found says that there is a tokenizer_config.json, or a config.json that names a model.
	found bool
	// anyFound says that found is true, or that there is a special_tokens_map.json or an added_tokens.json.
	anyFound bool
	// hasStrayKeys says that special_tokens_map.json has other settings than tokens.
	hasStrayKeys bool
	model        auto.Model
	flags        map[string]*bool
	tokenSettings

	maxLength, oldMaxLength     *float64
	truncationSide, paddingSide string
	inputNames                  []string
	splitSpecial                bool
	cleanUp, cleanUpBPE         bool
	extraIDs                    *uint16
	unknownID                   *int32
	chatTemplate                jsontext.Value
	chatTokens                  []string
}

// flag returns one of classFlags, or its usual value if the files leave it out. As in Python, null is false.
func (s *settings) flag(name string, usual bool) bool {
	value, given := s.flags[name]
	if !given {
		return usual
	}
	return value != nil && *value
}

// onUnlessOff returns a flag for which null stands for true.
func (s *settings) onUnlessOff(name string) bool { return s.flags[name] == nil || *s.flags[name] }

// readSettings reads the files beside a vocabulary. Each of their keys is followed, harmless or refused.
func readSettings(dir directory) (*settings, error) {
	s := &settings{flags: map[string]*bool{}}
	if _, err := dir.eachKey(modelFile, s.setModelKey); err != nil {
		return nil, err
	}
	found, err := dir.eachKey(configFile, s.set)
	if err != nil {
		return nil, err
	}
	s.found = found || s.model != auto.Model{}
	s.anyFound = s.found
	if s.listed != nil {
		return s, nil
	}
	// Folders without added_tokens_decoder keep their tokens in two older files.
	s.inConfig = s.extraTokens(nil)
	hasSpecial, err := dir.eachKey(specialFile, s.setSpecialFileKey)
	if err != nil {
		return nil, err
	}
	hasAdded, err := dir.eachKey(addedFile, s.setAddedFileToken)
	s.anyFound = s.found || hasSpecial || hasAdded
	return s, err
}

// setModelKey takes the keys of config.json that choose the tokenizer class. Its other keys are the model's.
func (s *settings) setModelKey(key string, value jsontext.Value) error {
	switch {
	case key == "model_type":
		return decodeSetting(value, &s.model.Type)
	case key == "tokenizer_class":
		return s.set(key, value)
	case key == "encoder" && value.Kind() == '{':
		var encoder struct {
			Type string `json:"model_type"`
		}
		err := decodeSetting(value, &encoder)
		s.model.EncoderType = encoder.Type
		return err
	case key == "model_name" && value.Kind() == '"':
		return decodeSetting(value, &s.model.Name)
	}
	return nil
}

// set takes one key of tokenizer_config.json.
func (s *settings) set(key string, value jsontext.Value) error {
	followed := map[string]any{
		"model_max_length":     &s.maxLength,
		"max_len":              &s.oldMaxLength,
		"model_input_names":    &s.inputNames,
		"split_special_tokens": &s.splitSpecial,
		"extra_ids":            &s.extraIDs,
		"unk_id":               &s.unknownID,
		"chat_template":        &s.chatTemplate,
		"chat_control_tokens":  &s.chatTokens,

		"clean_up_tokenization_spaces":                                            &s.cleanUp,
		"clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output": &s.cleanUpBPE,
	}
	switch {
	case followed[key] != nil:
		return decodeSetting(value, followed[key])
	case slices.Contains(classFlags, key):
		var flag *bool
		err := decodeSetting(value, &flag)
		s.flags[key] = flag
		return err
	case slices.Contains(harmlessKeys, key):
		return nil
	case key == "fix_mistral_regex" && !slices.Contains(mistralTypes, s.model.Type):
		return nil
	case isTokenKey(key, value):
		return s.setTokens(key, value)
	case value.Kind() == 'n':
		return nil
	case key == "tokenizer_class":
		return decodeSetting(value, &s.model.Class)
	case key == "truncation_side":
		return decodeSide(value, &s.truncationSide)
	case key == "padding_side":
		return decodeSide(value, &s.paddingSide)
	case key == "auto_map":
		return checkAutoMap(value)
	case value.Compact() == nil && string(value) == refusedKeys[key]:
		return nil
	}
	return fmt.Errorf("this setting is not implemented, and is %.60s: remove it if the model does without it, or %s",
		value, howToStandAlone)
}

const howToStandAlone = "name a tokenizer.json outright, as in MODEL/tokenizer.json, which is then used without the files beside it"

func decodeSetting(value jsontext.Value, into any) error {
	if json.Unmarshal(value, into, jsontext.AllowDuplicateNames(true)) != nil {
		return fmt.Errorf("%.60s is not a value that transformers takes for it", value)
	}
	return nil
}

func decodeSide(value jsontext.Value, side *string) error {
	if json.Unmarshal(value, side) != nil || !slices.Contains([]string{"left", "right"}, *side) {
		return fmt.Errorf(`expected "left" or "right", but got %.60s`, value)
	}
	return nil
}

// checkAutoMap refuses a model that brings Python code for its tokenizer.
func checkAutoMap(value jsontext.Value) error {
	var classes map[string]any
	if json.Unmarshal(value, &classes) == nil && classes["AutoTokenizer"] == nil {
		return nil
	}
	return fmt.Errorf("the model's own tokenizer code is not run: if the model does without it, %s", howToStandAlone)
}

// applySettings takes the defaults, the pad token and the decoding from a model's settings.
func (t *Tokenizer) applySettings(s *settings, c *class, f *file) {
	if s.found { // Transformers takes only the side from the truncation of tokenizer.json.
		t.defaults = Options{KeepEnd: t.defaults.KeepEnd}
	}
	if length := cmp.Or(s.maxLength, s.oldMaxLength); length != nil && *length >= 1 && *length <= saneLength {
		t.defaults.MaxLength = int(*length)
	}
	if s.truncationSide != "" {
		t.defaults.KeepEnd = s.truncationSide == "left"
	}
	t.defaults.SplitSpecialTokens = s.splitSpecial

	t.padsLeft = c.padsLeft
	if f.Padding != nil && s.found {
		t.padsLeft = f.Padding.Direction == "Left"
	}
	if s.paddingSide != "" {
		t.padsLeft = s.paddingSide == "left"
	}
	if id, ok := t.ID(s.content("pad_token")); ok && s.content("pad_token") != "" {
		t.pad = id
	}

	givesTypeIDs := c.givesTypeIDs
	if s.inputNames != nil {
		givesTypeIDs = slices.Contains(s.inputNames, "token_type_ids")
	}
	if !givesTypeIDs { // a model that is given none takes zeros
		t.layout.clearTypeIDs()
	}
	mayCleanUp := f.Model.Kind() != "BPE" || s.cleanUpBPE
	if s.cleanUp && mayCleanUp {
		t.cleanDecoder = t.decoder.WithCleanUp()
	}
}
