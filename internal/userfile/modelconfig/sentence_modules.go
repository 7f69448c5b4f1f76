package modelconfig

import (
	"context"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// A feature is the library's name for what one module hands to the next.
type feature string

const (
	text              feature = "" // what the first module takes
	tokenEmbeddings   feature = "token_embeddings"
	sentenceEmbedding feature = "sentence_embedding"
	causalLogits      feature = "causal_logits"
	scores            feature = "scores"
	// ownChoice stands for a feature that a module's settings name. Its reader checks and sets Sentence.gives.
	ownChoice feature = "*"
)

// A moduleClass is one of the library's modules.
type moduleClass struct {
	takes, gives feature
	// read adds the settings in the module's folder to s.
	read func(s *Sentence, ctx context.Context, m module) error
}

// moduleClasses are those that are implemented, besides the Router, whose place the modules of one route take.
var moduleClasses = map[string]moduleClass{
	"Transformer": {text, ownChoice, (*Sentence).readTransformer},
	"Pooling":     {tokenEmbeddings, sentenceEmbedding, (*Sentence).readPooling},
	"Dense":       {ownChoice, ownChoice, (*Sentence).readDense},
	"LayerNorm":   {sentenceEmbedding, sentenceEmbedding, (*Sentence).readLayerNorm},
	"Dropout":     {sentenceEmbedding, sentenceEmbedding, (*Sentence).readDropout},
	"Normalize":   {ownChoice, ownChoice, (*Sentence).readNormalize},
	"LogitScore":  {causalLogits, scores, (*Sentence).readLogitScore},

	"StaticEmbedding":       {text, sentenceEmbedding, (*Sentence).readTable},
	"SparseStaticEmbedding": {text, sparseEmbedding, (*Sentence).readTable},
	"MLMTransformer":        {text, ownChoice, (*Sentence).readMaskedTransformer},
	"SpladePooling":         {tokenEmbeddings, sparseEmbedding, (*Sentence).readSplade},
}

const maxModules = 64

var moduleKeys = Keys{
	Followed: []string{"path", "type"},
	Harmless: []string{"idx", "name", "kwargs"}, // kwargs names arguments that a caller of encode may pass on
}

// A module is an entry of modules.json, or of a Router's route.
type module struct {
	Path string `json:"path"`
	// Type is the full name of the module's class in Python.
	Type string `json:"type"`
}

// class returns the name of the module's class, or "" if that is not one of the library's own.
func (m module) class() string {
	if !strings.HasPrefix(m.Type, "sentence_transformers.") {
		return ""
	}
	return strings.TrimPrefix(path.Ext(m.Type), ".")
}

// file returns the path of the module's config.json.
func (m module) file() string { return path.Join(m.Path, File) }

func (m module) checkPath() error {
	if m.Path != "" && !filepath.IsLocal(m.Path) {
		return fmt.Errorf("%s has the path %.100q, which is outside the model's folder", modulesFile, m.Path)
	}
	return nil
}

func (s *Sentence) readModules(ctx context.Context, route string) (err error) {
	var objects []map[string]any
	var modules []module
	s.Found, err = s.Root.Read(ctx, modulesFile, &objects, &modules)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if err := moduleKeys.Check(modulesFile, object); err != nil {
			return err
		}
	}
	modules, err = s.followRoute(ctx, modules, route)
	if err != nil {
		return err
	}
	if len(modules) > maxModules {
		return fmt.Errorf("the model has %d modules, and the limit is %d", len(modules), maxModules)
	}

	for i, m := range modules {
		if err := s.readModule(ctx, m); err != nil {
			return fmt.Errorf("%s has the module %.100q in place %d: %w", modulesFile, m.Type, i+1, err)
		}
	}
	s.Normalize = len(s.Layers) > 0 && len(s.MorePoolings) == 0 && !slices.ContainsFunc(s.Layers, Layer.HasWeights)
	return nil
}

func (s *Sentence) readModule(ctx context.Context, m module) error {
	class, known := moduleClasses[m.class()]
	if !known {
		return fmt.Errorf("only the library's own %s and one Router are implemented",
			strings.Join(slices.Sorted(maps.Keys(moduleClasses)), ", "))
	}
	if class.takes != ownChoice && class.takes != s.gives {
		return fmt.Errorf("it takes %s, and what comes before it gives %s", class.takes, s.gives)
	}
	if err := m.checkPath(); err != nil {
		return err
	}
	if class.gives != ownChoice {
		s.gives = class.gives
	}
	return class.read(s, ctx, m)
}

func (f feature) String() string {
	if f == text {
		return "text"
	}
	return fmt.Sprintf("%.40s", string(f))
}

// readSettingsOf reads the config.json that a module must have.
func (s *Sentence) readSettingsOf(ctx context.Context, m module, keys Keys, target any) error {
	found, err := s.Root.readChecked(ctx, m.file(), keys, target)
	if err == nil && !found {
		return fmt.Errorf("%s is missing", s.Root.Join(m.file()))
	}
	return err
}

func (s *Sentence) readTransformer(ctx context.Context, m module) (err error) {
	s.EncoderPath = m.Path
	// The release that stopped trimming also moved this class. A version in sentenceFile overrides the clue.
	s.Trims = strings.HasPrefix(m.Type, "sentence_transformers.models.")
	s.SentenceEncoder, err = readEncoder(ctx, s.Root.In(m.Path))
	s.gives = encoderTasks[s.task].gives
	return err
}

var logitScoreKeys = Keys{
	Followed: []string{"true_token_id", "false_token_id"},
	Fixed:    map[string]string{"module_input_name": `"causal_logits"`},
}

func (s *Sentence) readLogitScore(ctx context.Context, m module) error {
	var settings struct {
		True  *int `json:"true_token_id"`
		False *int `json:"false_token_id"`
	}
	if err := s.readSettingsOf(ctx, m, logitScoreKeys, &settings); err != nil {
		return err
	}
	if settings.True == nil {
		return fmt.Errorf("%s has no true_token_id", m.file())
	}
	s.AnswerTokens = []int{*settings.True}
	if settings.False != nil {
		s.AnswerTokens = append(s.AnswerTokens, *settings.False)
	}
	return nil
}
