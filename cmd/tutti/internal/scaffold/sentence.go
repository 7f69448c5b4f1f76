package scaffold

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// sentence is what the files of sentence-transformers add to a model.
type sentence struct {
	found       bool
	encoderPath string // the subfolder with the encoder and its tokenizer
	maxLength   int
	lowerCase   bool

	pooling      string // a mode of the pool kind, or empty if there is no Pooling module
	normalize    bool
	masksPrompts bool

	prompts       map[string]string // none is empty
	defaultPrompt string            // a key of prompts, or empty
}

// poolingModes maps the names that a Pooling module has for the pool kind's modes.
var poolingModes = map[string]string{
	"mean": "mean", "mean_tokens": "mean", "cls": "cls", "cls_token": "cls", "max": "max", "max_tokens": "max", "lasttoken": "last",
}

func (s *sentence) readModules(ctx context.Context, root folder) (err error) {
	var modules []struct {
		Path string `json:"path"`
		Type string `json:"type"`
	}
	if s.found, err = root.read(ctx, "modules.json", &modules); err != nil || !s.found {
		return err
	}
	expected := []string{"Transformer", "Pooling", "Normalize"}
	for i, module := range modules {
		if i >= len(expected) || !strings.HasPrefix(module.Type, "sentence_transformers.") || !strings.HasSuffix(module.Type, "."+expected[i]) {
			return fmt.Errorf("modules.json has the module %.100q in place %d, and only %s, in that order, are implemented",
				module.Type, i+1, strings.Join(expected, ", "))
		}
		if module.Path != "" && !filepath.IsLocal(module.Path) {
			return fmt.Errorf("modules.json has the path %.100q, which is outside the model's folder", module.Path)
		}
		switch expected[i] {
		case "Transformer":
			s.encoderPath = module.Path
			err = s.readEncoder(ctx, root.in(module.Path))
		case "Pooling":
			err = s.readPooling(ctx, root.in(module.Path))
		case "Normalize":
			s.normalize = true
		}
		if err != nil {
			return err
		}
	}
	return s.readPrompts(ctx, root)
}

func (s *sentence) readEncoder(ctx context.Context, module folder) error {
	var settings struct {
		MaxLength int            `json:"max_seq_length"`
		LowerCase bool           `json:"do_lower_case"`
		Tokenizer map[string]any `json:"tokenizer_args"`
		Config    map[string]any `json:"config_args"`
	}
	if _, err := module.read(ctx, "sentence_bert_config.json", &settings); err != nil {
		return err
	}
	if len(settings.Tokenizer)+len(settings.Config) > 0 {
		return errors.New("sentence_bert_config.json sets tokenizer_args or config_args, which are not implemented")
	}
	s.maxLength, s.lowerCase = settings.MaxLength, settings.LowerCase
	return nil
}

func (s *sentence) readPooling(ctx context.Context, module folder) error {
	settings := map[string]any{"pooling_mode_mean_tokens": true}
	if found, err := module.read(ctx, "config.json", &settings); err != nil {
		return err
	} else if !found {
		return fmt.Errorf("modules.json has a Pooling module, but %s is missing", join(module.ref, "config.json"))
	}
	var modes []string
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if mode, ok := strings.CutPrefix(key, "pooling_mode_"); ok && settings[key] == true {
			modes = append(modes, mode)
		}
	}
	if mode := settings["pooling_mode"]; mode != nil { // a name or a list of names, which overrides the flags
		modes = strings.Fields(strings.Trim(fmt.Sprint(mode), "[]"))
	}
	if len(modes) != 1 || poolingModes[modes[0]] == "" {
		return fmt.Errorf("the Pooling module has the modes %.100q, and only one of mean, cls, max and lasttoken is implemented", modes)
	}
	s.pooling, s.masksPrompts = poolingModes[modes[0]], settings["include_prompt"] == false
	return nil
}

func (s *sentence) readPrompts(ctx context.Context, root folder) error {
	const file = "config_sentence_transformers.json"
	var settings struct {
		Prompts map[string]string `json:"prompts"`
		Default string            `json:"default_prompt_name"`
		Width   int               `json:"truncate_dim"`
	}
	if _, err := root.read(ctx, file, &settings); err != nil {
		return err
	}
	prompt, known := settings.Prompts[settings.Default]
	maps.DeleteFunc(settings.Prompts, func(_, prompt string) bool { return prompt == "" })
	for name, prompt := range settings.Prompts {
		if strings.HasSuffix(strings.TrimRight(prompt, "{"), `\`) { // it would escape the placeholder that follows
			return fmt.Errorf("%s has the prompt %.40q, which ends in a backslash, and a template cannot", file, name)
		}
	}
	switch {
	case settings.Default != "" && !known:
		return fmt.Errorf("%s has the default_prompt_name %.40q, but no such prompt", file, settings.Default)
	case settings.Width != 0:
		return fmt.Errorf("%s sets truncate_dim, which is not implemented", file)
	case len(settings.Prompts) > 0 && s.masksPrompts:
		return errors.New("the Pooling module sets include_prompt to false, which is not implemented")
	case len(settings.Prompts) > 0 && s.pooling == "":
		return fmt.Errorf("%s has prompts, which are implemented only for embedding models", file)
	}
	if s.prompts = settings.Prompts; prompt != "" {
		s.defaultPrompt = settings.Default
	}
	return nil
}
