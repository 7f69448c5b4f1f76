package modelconfig

import (
	"cmp"
	"context"
	"fmt"
	"maps"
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
	Router
	SparseSettings
	// Found says that the folder has a modules.json. Without one, the library reads none of its other files.
	Found bool
	// Root is the folder that has that file.
	Root Folder
	// EncoderPath is the subfolder with the encoder and its tokenizer.
	EncoderPath string
	// Table is set if that subfolder has a table in place of an encoder.
	Table Table
	// Trims says that the version that saved the folder removes the white space around a text.
	Trims bool

	// Pooling is a mode of the pool kind, or empty if there is no Pooling module.
	Pooling string
	// MorePoolings are the modes whose vectors are joined to the end of that of Pooling.
	MorePoolings []string
	// SkipsPrompts says that the Pooling module leaves out the tokens of a prompt.
	SkipsPrompts bool

	// Layers are the modules that work on a text's vector, in order.
	Layers []Layer
	// Normalize says that all they do is to scale one vector to length 1, which the step that makes it can do as well.
	Normalize bool
	// TruncateDim, if not 0, is how many numbers are kept of the last module's vector.
	TruncateDim int
	// AnswerTokens are those of a LogitScore module. The score is the first one's logit, less the second's if there is one.
	AnswerTokens []int

	// Prompts has no empty prompt.
	Prompts map[string]string
	// DefaultPrompt is a key of Prompts, or empty.
	DefaultPrompt string

	// CrossEncoder says that the model takes a pair of texts.
	CrossEncoder bool
	// Activation is the PyTorch class that turns a cross-encoder's logits into scores, or empty.
	Activation string

	// gives is what the last module that has been read gives.
	gives feature
}

// modelTypes are the library's classes that are implemented.
var modelTypes = []string{"SentenceTransformer", "CrossEncoder", "SparseEncoder"}

var sentenceKeys = Keys{
	Followed: []string{"__version__", "model_type", "prompts", "default_prompt_name", "activation_fn", "truncate_dim", "max_active_dims"},
	Harmless: []string{"similarity_fn_name", "requirements", "keep_in_fp32_modules"},
}

// ReadSentence is ReadRoute for a reader that runs only the encoder and one pooling. It refuses a model that does more.
func ReadSentence(ctx context.Context, root Folder) (Sentence, error) {
	s, err := ReadRoute(ctx, root, "")
	if more := s.BeyondPooling(); err == nil && more != "" {
		return s, fmt.Errorf("the model has %s, which takes more than this step and a pool step: "+
			"start from the config that `tutti config --model` writes", more)
	}
	return s, err
}

// ReadRoute reads the files that sentence-transformers saved in a folder, and refuses what is not implemented.
// route is one of the Routes of a Router module. It is empty for the default one, and for a model with no such module.
func ReadRoute(ctx context.Context, root Folder, route string) (Sentence, error) {
	s := Sentence{Root: root}
	if err := s.readModules(ctx, route); err != nil || !s.Found {
		return s, err
	}
	err := s.readSettings(ctx)
	return s, err
}

// NeedsLayers reports whether a step of its own must run the Layers.
func (s Sentence) NeedsLayers() bool { return len(s.Layers) > 0 && !s.Normalize }

// BeyondPooling names the first thing that the model does and that an encoder with one pool step does not, or returns "".
// Prompts, trimming and normalizing do not count.
func (s Sentence) BeyondPooling() string {
	weighted := slices.IndexFunc(s.Layers, Layer.HasWeights)
	switch {
	case len(s.Routes) > 0:
		return "a Router module"
	case weighted >= 0:
		return "a " + s.Layers[weighted].Class + " module"
	case s.SparsePooling != "":
		return "a SpladePooling module"
	case len(s.AnswerTokens) > 0:
		return "a LogitScore module"
	case len(s.MorePoolings) > 0:
		return "several pooling modes"
	case s.SkipsPrompts && len(s.Prompts) > 0:
		return "prompts that its pooling leaves out (include_prompt is false)"
	case s.TruncateDim > 0:
		return "a truncate_dim"
	case s.Chat != nil:
		return "a modality_config that puts each text in its chat template"
	}
	return ""
}

// readSettings reads sentenceFile, after the modules.
func (s *Sentence) readSettings(ctx context.Context) error {
	var settings struct {
		Type        string            `json:"model_type"`
		Prompts     map[string]string `json:"prompts"`
		Default     string            `json:"default_prompt_name"`
		Activation  string            `json:"activation_fn"`
		TruncateDim *int              `json:"truncate_dim"`
		MaxActive   *int              `json:"max_active_dims"`
		Versions    struct {
			Library string `json:"sentence_transformers"`
		} `json:"__version__"`
	}
	if _, err := s.Root.readChecked(ctx, sentenceFile, sentenceKeys, &settings); err != nil {
		return err
	}

	var major, minor int
	if _, err := fmt.Sscanf(settings.Versions.Library, "%d.%d", &major, &minor); err == nil {
		s.Trims = slices.Compare([]int{major, minor}, []int{5, 4}) < 0 // before version 5.4
	}
	s.CrossEncoder = settings.Type == "CrossEncoder" || s.gives == scores
	s.Activation = settings.Activation
	if settings.TruncateDim != nil && !s.CrossEncoder {
		s.TruncateDim = *settings.TruncateDim
		if s.TruncateDim < 1 {
			return fmt.Errorf("%s sets truncate_dim to %d, expected at least 1", sentenceFile, s.TruncateDim)
		}
	}

	prompt, known := settings.Prompts[settings.Default]
	if prompt != "" {
		s.DefaultPrompt = settings.Default
	}
	s.Prompts = settings.Prompts
	maps.DeleteFunc(s.Prompts, func(_, prompt string) bool { return prompt == "" })

	switch {
	case settings.Type != "" && !slices.Contains(modelTypes, settings.Type):
		return fmt.Errorf("%s sets model_type to %.40q, and only %s are implemented",
			sentenceFile, settings.Type, strings.Join(modelTypes, ", "))
	case settings.Default != "" && !known:
		return fmt.Errorf("%s has the default_prompt_name %.40q, but no such prompt", sentenceFile, settings.Default)
	}
	return cmp.Or(s.checkSparse(settings.Type, settings.MaxActive), s.checkResult())
}

// checkResult refuses a list of modules that ends before it has what the model is to give.
func (s *Sentence) checkResult() error {
	want := sentenceEmbedding
	if s.CrossEncoder {
		want = scores
	}
	isEncoderAlone := s.gives == tokenEmbeddings || s.gives == text // what it is for then follows from its config.json
	if s.gives == want || isEncoderAlone || s.gives == sparseEmbedding && !s.CrossEncoder {
		return nil
	}
	return fmt.Errorf("the last module of %s gives %.40q as its module_output_name, expected %s", modulesFile, s.gives, want)
}
