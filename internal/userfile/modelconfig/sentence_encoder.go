package modelconfig

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// SentenceEncoder is what sentence-transformers adds to the settings of an encoder and its tokenizer.
type SentenceEncoder struct {
	// MaxLength overrides the tokenizer's model_max_length, unless it is 0.
	MaxLength int
	// LowerCase says that a text is put in lower case before it is tokenized.
	LowerCase bool
	// Chat is nil unless a text goes through the tokenizer's chat template.
	Chat *Chat

	// task is a key of encoderTasks.
	task string
}

// encoderFiles are the names that the encoder's settings have had. The first file that is not empty counts.
var encoderFiles = []string{
	"sentence_bert_config.json", "sentence_roberta_config.json", "sentence_distilbert_config.json", "sentence_camembert_config.json",
	"sentence_albert_config.json", "sentence_xlm-roberta_config.json", "sentence_xlnet_config.json",
}

const featureExtraction = "feature-extraction"

var encoderKeys = Keys{
	Followed: []string{
		"max_seq_length", "do_lower_case", "transformer_task", "processing_kwargs", "modality_config",
		"processor_kwargs", "tokenizer_args", "model_kwargs", "model_args", "config_kwargs", "config_args",
	},
	Harmless: []string{"unpad_inputs"},
}

// An encoderTask says which of the model's outputs the Transformer module takes, and what it calls that.
type encoderTask struct {
	output string
	gives  feature
}

// encoderTasks go by transformer_task.
var encoderTasks = map[string]encoderTask{
	featureExtraction:         {"last_hidden_state", tokenEmbeddings},
	"sequence-classification": {"logits", scores},
	"text-generation":         {"logits", causalLogits},
	fillMask:                  {"logits", tokenEmbeddings},
}

var (
	// The library drops trust_remote_code wherever a file has it.
	configArguments = Keys{Harmless: []string{"trust_remote_code"}}
	modelArguments  = configArguments.With(Keys{
		Harmless: []string{"dtype", "torch_dtype", "attn_implementation", "add_pooling_layer"},
	})
	tokenizerArguments = configArguments.With(Keys{Followed: []string{"model_max_length"}})
	callArguments      = Keys{
		Followed: []string{"max_length", "truncation"},
		Harmless: []string{"padding", "pad_to_multiple_of", "return_tensors"},
		Fixed:    map[string]string{"add_special_tokens": "true"},
	}
)

// nestedKeys go by the path of an object inside the file.
var nestedKeys = map[string]Keys{
	"config_args":              configArguments,
	"config_kwargs":            configArguments,
	"model_args":               modelArguments,
	"model_kwargs":             modelArguments,
	"tokenizer_args":           tokenizerArguments,
	"processor_kwargs":         tokenizerArguments,
	"processing_kwargs":        {Followed: []string{"common", "text"}, Harmless: []string{"audio", "image", "video", "chat_template"}},
	"processing_kwargs.common": callArguments,
	"processing_kwargs.text":   callArguments,
}

type encoderSettings struct {
	Task         string                    `json:"transformer_task"`
	MaxLength    int                       `json:"max_seq_length"`
	LowerCase    bool                      `json:"do_lower_case"`
	Tokenizer    *tokenizerSettings        `json:"processor_kwargs"`
	OldTokenizer *tokenizerSettings        `json:"tokenizer_args"`
	Modalities   map[string]map[string]any `json:"modality_config"`
	Calls        struct {
		Common callSettings `json:"common"`
		Text   callSettings `json:"text"`
		Chat   callSettings `json:"chat_template"`
	} `json:"processing_kwargs"`
}

type tokenizerSettings struct {
	MaxLength int `json:"model_max_length"`
}

type callSettings struct {
	MaxLength  int `json:"max_length"`
	Truncation any `json:"truncation"`
}

// firstModuleFolder matches the name of the folder of a model's first module, or of a route's.
var firstModuleFolder = regexp.MustCompile(`^0_|_0_\w*Transformer$`)

// ReadSentenceEncoder reads the settings of the encoder in a folder, and refuses those that are not implemented.
// They are zero unless sentence-transformers saved the folder, as a model or as a model's first module.
func ReadSentenceEncoder(ctx context.Context, folder Folder) (SentenceEncoder, error) {
	if !firstModuleFolder.MatchString(path.Base(folder.Ref)) {
		if found, err := folder.Read(ctx, modulesFile); err != nil || !found {
			return SentenceEncoder{}, err
		}
	}
	return readEncoder(ctx, folder)
}

func readEncoder(ctx context.Context, module Folder) (SentenceEncoder, error) {
	for _, file := range encoderFiles {
		var object map[string]any
		var settings encoderSettings
		if _, err := module.Read(ctx, file, &object, &settings); err != nil {
			return SentenceEncoder{}, err
		}
		if len(object) > 0 {
			return settings.encoder(file, object)
		}
	}
	return SentenceEncoder{task: featureExtraction}, nil
}

// encoder refuses settings that are not implemented. object has all the keys of the file that s was read from.
func (s encoderSettings) encoder(file string, object map[string]any) (encoder SentenceEncoder, err error) {
	s.Task = cmp.Or(s.Task, featureExtraction)
	if err := s.check(file, object); err != nil {
		return encoder, err
	}
	calls, _ := object["processing_kwargs"].(map[string]any)
	arguments, _ := calls["chat_template"].(map[string]any)
	encoder = SentenceEncoder{MaxLength: s.maxLength(), LowerCase: s.LowerCase, task: s.Task}
	encoder.Chat, err = readModalities(file, s.Modalities, encoderTasks[s.Task].output, arguments)
	return encoder, err
}

// maxLength picks among the limits in the library's order, which is another for a chat.
func (s encoderSettings) maxLength() int {
	ofCall := cmp.Or(s.Calls.Common.MaxLength, s.Calls.Text.MaxLength)
	if _, chats := s.Modalities["message"]; chats {
		ofCall = cmp.Or(s.Calls.Chat.MaxLength, s.Calls.Text.MaxLength, s.Calls.Common.MaxLength)
	}
	tokenizer := cmp.Or(s.OldTokenizer, s.Tokenizer, &tokenizerSettings{})
	return cmp.Or(ofCall, tokenizer.MaxLength, s.MaxLength)
}

func (s encoderSettings) check(file string, object map[string]any) error {
	task, ok := encoderTasks[s.Task]
	if !ok {
		return fmt.Errorf("%s sets transformer_task to %.40q, and only %s are implemented",
			file, s.Task, strings.Join(slices.Sorted(maps.Keys(encoderTasks)), ", "))
	}
	outputName := Keys{Fixed: map[string]string{"module_output_name": fmt.Sprintf("%q", task.gives)}}
	if err := encoderKeys.With(outputName).Check(file, object); err != nil {
		return err
	}

	for _, keyPath := range slices.Sorted(maps.Keys(nestedKeys)) {
		nested := object
		for key := range strings.SplitSeq(keyPath, ".") {
			nested, _ = nested[key].(map[string]any)
		}
		if err := nestedKeys[keyPath].Check(keyPath+" in "+file, nested); err != nil {
			return err
		}
	}

	for _, truncation := range []any{s.Calls.Common.Truncation, s.Calls.Text.Truncation, s.Calls.Chat.Truncation} {
		if truncation != nil && truncation != true && truncation != "longest_first" {
			return fmt.Errorf("processing_kwargs in %s sets truncation to %.40v, and only longest_first is implemented", file, truncation)
		}
	}
	if s.maxLength() < 0 {
		return fmt.Errorf("%s limits a text to %d tokens, expected at least 1", file, s.maxLength())
	}
	return nil
}
