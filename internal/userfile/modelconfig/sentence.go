package modelconfig

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"strings"
)

const (
	modulesFile  = "modules.json"
	sentenceFile = "config_sentence_transformers.json"
)

// Sentence is what the files of sentence-transformers add to a model.
type Sentence struct {
	SentenceEncoder
	// Found says that the folder has a modules.json. Without one, the library reads none of its other files.
	Found bool
	// EncoderPath is the subfolder with the encoder and its tokenizer.
	EncoderPath string
	// Trims says that the version that saved the folder removes the white space around a text.
	Trims bool

	// Pooling is a mode of the pool kind, or empty if there is no Pooling module.
	Pooling   string
	Normalize bool

	// Prompts has no empty prompt.
	Prompts map[string]string
	// DefaultPrompt is a key of Prompts, or empty.
	DefaultPrompt string

	// CrossEncoder says that the model takes a pair of texts.
	CrossEncoder bool
	// Activation is the PyTorch class that turns a cross-encoder's logits into scores, or empty.
	Activation string

	masksPrompts bool
}

// implementedModules are in the only order that is implemented. A model may end after any of them.
var implementedModules = []string{"Transformer", "Pooling", "Normalize"}

var (
	moduleKeys = Keys{
		Followed: []string{"path", "type"},
		Harmless: []string{"idx", "name", "kwargs"}, // kwargs names arguments that a caller of encode may pass on
	}
	normalizeKeys = Keys{Fixed: map[string]string{
		"module_input_name":  `"sentence_embedding"`,
		"module_output_name": `"sentence_embedding"`,
	}}
	sentenceKeys = Keys{
		Followed: []string{"__version__", "model_type", "prompts", "default_prompt_name", "activation_fn"},
		Harmless: []string{"similarity_fn_name", "requirements", "keep_in_fp32_modules"},
	}
)

// ReadSentence reads the files that sentence-transformers saved in a folder, and refuses what is not implemented.
func ReadSentence(ctx context.Context, root Folder) (Sentence, error) {
	var s Sentence
	err := s.readModules(ctx, root)
	if err == nil && s.Found {
		err = s.readSettings(ctx, root)
	}
	return s, err
}

func (s *Sentence) readModules(ctx context.Context, root Folder) (err error) {
	var objects []map[string]any
	var modules []struct {
		Path string `json:"path"`
		Type string `json:"type"`
	}
	s.Found, err = root.Read(ctx, modulesFile, &objects, &modules)
	if err != nil {
		return err
	}
	for i, module := range modules {
		class := strings.TrimPrefix(path.Ext(module.Type), ".")
		if i >= len(implementedModules) || class != implementedModules[i] || !strings.HasPrefix(module.Type, "sentence_transformers.") {
			return fmt.Errorf("%s has the module %.100q in place %d, and only %s, in that order, are implemented",
				modulesFile, module.Type, i+1, strings.Join(implementedModules, ", "))
		}
		if module.Path != "" && !filepath.IsLocal(module.Path) {
			return fmt.Errorf("%s has the path %.100q, which is outside the model's folder", modulesFile, module.Path)
		}
		if err := moduleKeys.Check(modulesFile, objects[i]); err != nil {
			return err
		}
		switch class {
		case "Transformer":
			s.EncoderPath = module.Path
			// The release that stopped trimming also moved this class. A version in sentenceFile overrides the clue.
			s.Trims = strings.HasPrefix(module.Type, "sentence_transformers.models.")
			s.SentenceEncoder, err = readEncoder(ctx, root.In(module.Path))
		case "Pooling":
			err = s.readPooling(ctx, root, path.Join(module.Path, File))
		case "Normalize":
			s.Normalize = true
			if module.Path != "" {
				_, err = root.readKeys(ctx, path.Join(module.Path, File), normalizeKeys)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Sentence) readSettings(ctx context.Context, root Folder) error {
	var settings struct {
		Type       string            `json:"model_type"`
		Prompts    map[string]string `json:"prompts"`
		Default    string            `json:"default_prompt_name"`
		Activation string            `json:"activation_fn"`
		Versions   struct {
			Library string `json:"sentence_transformers"`
		} `json:"__version__"`
	}
	if _, err := root.readKeys(ctx, sentenceFile, sentenceKeys, &settings); err != nil {
		return err
	}
	var major, minor int
	if _, err := fmt.Sscanf(settings.Versions.Library, "%d.%d", &major, &minor); err == nil {
		s.Trims = major < 5 || major == 5 && minor < 4
	}
	s.CrossEncoder = settings.Type == "CrossEncoder" || s.classifies
	s.Activation = settings.Activation

	prompt, known := settings.Prompts[settings.Default]
	if prompt != "" {
		s.DefaultPrompt = settings.Default
	}
	s.Prompts = settings.Prompts
	maps.DeleteFunc(s.Prompts, func(_, prompt string) bool { return prompt == "" })

	switch {
	case settings.Type != "" && settings.Type != "SentenceTransformer" && settings.Type != "CrossEncoder":
		return fmt.Errorf("%s sets model_type to %.40q, and only SentenceTransformer and CrossEncoder are implemented",
			sentenceFile, settings.Type)
	case s.CrossEncoder && s.Pooling != "":
		return fmt.Errorf("%s has a Pooling module, which is not implemented for a CrossEncoder", modulesFile)
	case settings.Default != "" && !known:
		return fmt.Errorf("%s has the default_prompt_name %.40q, but no such prompt", sentenceFile, settings.Default)
	case len(s.Prompts) > 0 && s.masksPrompts:
		return errors.New("the Pooling module sets include_prompt to false, which is not implemented")
	case len(s.Prompts) > 0 && s.Pooling == "":
		return fmt.Errorf("%s has prompts, which are implemented only for embedding models", sentenceFile)
	}
	return nil
}
