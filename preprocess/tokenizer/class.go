package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/auto"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/model"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/spec"
)

// class is what a tokenizer class of transformers builds from its settings. From tokenizer.json a class takes the vocabulary,
// the merges, the map of characters and sometimes the post-processor, and nothing else.
type class struct {
	// model lacks the vocabulary and the merges, and is nil for a class that takes tokenizer.json as it is.
	model                                *model.Config
	normalizers, preTokenizers, decoders []*spec.Component
	// single and pair lay out the tokens, unless they are empty. Their words are A, B or the key of a special token,
	// and end in :1 for the type id 1. With prefersFileLayout, a post-processor in tokenizer.json replaces them.
	single, pair      string
	prefersFileLayout bool
	trims             []bool // as in layout

	// tokens are the special tokens by their keys, and extra those that have none, where the files name no others.
	tokens map[string]string
	extra  []namedToken
	// maskTakesSpace gives lstrip to a mask token without options. resetsSpecial drops the options of all special tokens.
	maskTakesSpace, resetsSpecial bool

	givesTypeIDs, padsLeft bool
	// wordEnd is a suffix of tokens that is decoded as a space.
	wordEnd string
}

// chooseClass returns the class that transformers would use for a file and the settings beside it.
func chooseClass(f *file, s *settings) (*class, error) {
	name := auto.Class(s.model)
	isGeneric := name == "" || name == auto.Generic
	isSentencePiece := f.onlyVocab && f.Model.Type == "Unigram"
	switch {
	case isSentencePiece && name != "DebertaV2Tokenizer":
		return nil, errors.New("a SentencePiece model is read only for the tokenizer_class DebertaV2Tokenizer: " + howToConvert)
	case isGeneric && f.onlyVocab:
		name = "BertTokenizer"
	case isGeneric:
		return &class{givesTypeIDs: !s.found}, nil // a tokenizer.json with nothing beside it has the last word
	}
	cause := fmt.Sprintf("the tokenizer_class %.60q", name)
	if !strings.HasPrefix(s.model.Class, name) {
		cause += fmt.Sprintf(", which goes with the model_type %.60q,", s.model.Type)
	}
	advice := howToStandAlone
	if f.onlyVocab {
		advice = howToConvert
	}
	build, known := classes[name]
	if !known {
		return nil, fmt.Errorf("%s is not implemented: %s", cause, advice)
	}
	c := build(s, f)
	if c.model == nil {
		return c, nil
	}
	if kind := f.Model.Kind(); kind != c.model.Type {
		return nil, fmt.Errorf("%s needs a %s vocabulary, and this one is %.40s: name the right class in %s, or %s",
			cause, c.model.Type, kind, configFile, advice)
	}
	if c.model.Type == "WordPiece" && s.flags["do_lower_case"] == nil && f.Model.Vocab.Index("A") >= 0 {
		return nil, fmt.Errorf("the vocabulary has capital letters, but nothing says whether to keep them: "+
			`put {"do_lower_case": false} or true in a %s beside it`, configFile)
	}
	return c, nil
}

// rebuild replaces the parts of a file with those of the class, and adds the tokens of the settings.
func (c *class) rebuild(f *file, s *settings) {
	for _, key := range roles {
		if _, given := s.named[key]; !given && c.tokens[key] != "" {
			s.putNamed(key, plainToken(c.tokens[key]))
		}
	}
	if mask := s.named["mask_token"]; mask.plain && c.maskTakesSpace {
		mask.LStrip = true
		s.putNamed("mask_token", mask)
	}
	if _, given := s.named["pad_token"]; !given && c.tokens == nil && f.Padding != nil && s.found {
		s.putNamed("pad_token", plainToken(f.Padding.Token))
	}
	s.extra = s.extraTokens(c.extra)
	f.AddedTokens = s.addedTokens(f.AddedTokens, c.model == nil)
	if c.resetsSpecial {
		for _, token := range s.specialTokens() {
			f.AddedTokens = append(f.AddedTokens, plainToken(token.Content).added())
		}
	}
	if c.model == nil {
		return
	}
	c.model.Vocab = f.Model.Vocab.WithExactScores()
	c.model.Merges = f.Model.Merges
	f.Model = c.model
	f.Version = version1 // the classes are those of a transformers that uses release 0.23 of the reference
	f.Normalizer = sequenceOf("normalizers", c.normalizers...)
	f.PreTokenizer = sequenceOf("pretokenizers", c.preTokenizers...)
	f.Decoder = sequenceOf("decoders", c.decoders...)
	if c.prefersFileLayout && f.PostProcessor != nil {
		c.single = ""
	}
	if c.single != "" {
		f.PostProcessor = nil
	}
}

// finish gives a tokenizer what the class can make only once all tokens have their ids.
func (c *class) finish(t *Tokenizer, s *settings) error {
	if c.wordEnd != "" {
		t.decoder = t.decoder.WithWordEnds(c.wordEnd)
	}
	if c.single == "" {
		return nil
	}
	single, singleErr := t.parseClassTemplate(c.single, s)
	pair, pairErr := t.parseClassTemplate(c.pair, s)
	t.layout = layout{single: single, pair: pair, trims: c.trims}
	return cmp.Or(singleErr, pairErr)
}

// parseClassTemplate reads class.single or class.pair.
func (t *Tokenizer) parseClassTemplate(words string, s *settings) (template, error) {
	var slots template
	for word := range strings.FieldsSeq(words) {
		var next slot
		key, second := strings.CutSuffix(word, ":1")
		if second {
			next.typeID = 1
		}
		switch key {
		case "A":
			next.text = 0
		case "B":
			next.text = 1
		default:
			content := s.content(key)
			id, known := t.ID(content)
			// Transformers would give a missing [CLS] a new id, which no model was trained with.
			hasTrainedID := s.isListed(content) || t.model.ID([]byte(content)) >= 0
			if !known || !hasTrainedID {
				return nil, fmt.Errorf("the vocabulary lacks %.40q: name its own as %s in %s", content, key, configFile)
			}
			next.text = specialSlot
			next.id = id
		}
		slots = append(slots, next)
	}
	return slots, nil
}

// options are the JSON options of a component.
type options map[string]any

func component(kind string, o options) *spec.Component {
	data, _ := json.Marshal(o) // the classes give only values that JSON has
	return &spec.Component{Type: kind, Options: data}
}

// sequenceOf returns a Sequence of the components that are not nil, under a key.
func sequenceOf(key string, components ...*spec.Component) *spec.Component {
	return component("Sequence", options{key: components})
}

// when returns the component if the condition holds, and otherwise nil, which a sequence skips.
func when(condition bool, c *spec.Component) *spec.Component {
	if condition {
		return c
	}
	return nil
}

// findNormalizer returns the first normalizer of a type in a file, or nil.
func (f *file) findNormalizer(kind string) *spec.Component {
	var found *spec.Component
	// A normalizer that cannot be read is reported when it is built.
	_ = spec.Each("normalizer", f.Normalizer, "normalizers", func(c *spec.Component) error {
		if found == nil && c.Type == kind {
			found = c
		}
		return nil
	})
	return found
}
