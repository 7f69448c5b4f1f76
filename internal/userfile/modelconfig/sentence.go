package modelconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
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

	// masksPrompts says that the Pooling module leaves out the tokens of a prompt.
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
	if err := s.readModules(ctx, root); err != nil || !s.Found {
		return s, err
	}
	err := s.readSettings(ctx, root)
	return s, err
}

// A module is an entry of modules.json.
type module struct {
	Path string `json:"path"`
	// Type is the full name of the module's class in Python.
	Type string `json:"type"`
}

func (m module) class() string { return strings.TrimPrefix(path.Ext(m.Type), ".") }

// check refuses a module that is not implemented at its index in the list.
func (m module) check(index int) error {
	isExpected := index < len(implementedModules) && m.class() == implementedModules[index]
	if !isExpected || !strings.HasPrefix(m.Type, "sentence_transformers.") {
		return fmt.Errorf("%s has the module %.100q in place %d, and only %s, in that order, are implemented",
			modulesFile, m.Type, index+1, strings.Join(implementedModules, ", "))
	}
	if m.Path != "" && !filepath.IsLocal(m.Path) {
		return fmt.Errorf("%s has the path %.100q, which is outside the model's folder", modulesFile, m.Path)
	}
	return nil
}

func (s *Sentence) readModules(ctx context.Context, root Folder) (err error) {
	var objects []map[string]any
	var modules []module
	s.Found, err = root.Read(ctx, modulesFile, &objects, &modules)
	if err != nil {
		return err
	}
	for i, module := range modules {
		if err := cmp.Or(module.check(i), moduleKeys.Check(modulesFile, objects[i])); err != nil {
			return err
		}
		if err := s.readModule(ctx, root, module); err != nil {
			return err
		}
	}
	return nil
}

// readModule reads the settings of one of the implementedModules.
func (s *Sentence) readModule(ctx context.Context, root Folder, m module) (err error) {
	switch m.class() {
	case "Transformer":
		s.EncoderPath = m.Path
		// The release that stopped trimming also moved this class. A version in sentenceFile overrides the clue.
		s.Trims = strings.HasPrefix(m.Type, "sentence_transformers.models.")
		s.SentenceEncoder, err = readEncoder(ctx, root.In(m.Path))
	case "Pooling":
		err = s.readPooling(ctx, root, path.Join(m.Path, File))
	case "Normalize":
		s.Normalize = true
		if m.Path != "" {
			_, err = root.readChecked(ctx, path.Join(m.Path, File), normalizeKeys)
		}
	}
	return err
}

// readSettings reads sentenceFile, after the modules.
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
	if _, err := root.readChecked(ctx, sentenceFile, sentenceKeys, &settings); err != nil {
		return err
	}

	var major, minor int
	if _, err := fmt.Sscanf(settings.Versions.Library, "%d.%d", &major, &minor); err == nil {
		s.Trims = slices.Compare([]int{major, minor}, []int{5, 4}) < 0 // before version 5.4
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
