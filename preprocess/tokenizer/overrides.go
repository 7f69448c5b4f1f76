package tokenizer

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/model"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/spec"
)

// Overrides say in what a model's settings may make its tokenizer differ from its tokenizer.json alone.
// A false field means that there is certainly no difference.
type Overrides struct {
	// Encoding covers all of an Encoding, apart from the limit on its length, and the token to pad it with.
	Encoding bool
	// MaxLength says that another limit has replaced the truncation length of the file.
	MaxLength bool
	Decoding  bool
}

// Overrides returns what the files beside the vocabulary have changed.
func (t *Tokenizer) Overrides() Overrides { return t.overrides }

// compareWith returns the overrides of a tokenizer. The settings turned the original file into f, from which t was built.
func (t *Tokenizer) compareWith(original, f *file, s *settings) Overrides {
	// A vocabulary has no rules of its own to compare with, and version 2.0 spells its rules in another way than a class does.
	if f.onlyVocab || original.Version == version2 || s.hasStrayKeys {
		return Overrides{Encoding: s.anyFound, Decoding: s.anyFound}
	}
	// alone gets the defaults that the original file would give.
	alone := &Tokenizer{defaults: Options{MaxLength: t.defaults.MaxLength, KeepEnd: s.truncationSide == "left"}}
	layout, layoutErr := newLayout(original.PostProcessor)
	readable := cmp.Or(layoutErr, alone.setTruncation(original.Truncation)) == nil
	sameLength := alone.defaults.MaxLength == t.defaults.MaxLength
	alone.defaults.MaxLength = t.defaults.MaxLength

	// The normalizer counts for decoding too, since it spells the added tokens.
	sameTokens := readable &&
		slices.Equal(distinct(original.AddedTokens), distinct(f.AddedTokens)) &&
		sameComponents("normalizers", original.Normalizer, f.Normalizer)
	sameEncoding := sameTokens &&
		alone.defaults == t.defaults &&
		reflect.DeepEqual(layout, t.layout) &&
		sameModel(original.Model, f.Model) &&
		t.pad == t.padID(original) &&
		sameComponents("pretokenizers", original.PreTokenizer, f.PreTokenizer) &&
		!t.hasPlainControlToken()
	sameDecoding := sameTokens && t.cleanDecoder == nil && sameComponents("decoders", original.Decoder, f.Decoder)
	return Overrides{Encoding: !sameEncoding, MaxLength: !sameLength, Decoding: !sameDecoding}
}

// hasPlainControlToken reports whether some control token is not a special token.
func (t *Tokenizer) hasPlainControlToken() bool {
	for content, id := range t.added.ids {
		if t.added.control[id] && !t.added.special[content] {
			return true
		}
	}
	return false
}

// distinct returns each token once, in the place of its first entry and with the options of its last.
func distinct(tokens []addedToken) []addedToken {
	var list []addedToken
	places := map[string]int{}
	for _, token := range tokens {
		token.ID = 0
		if at, seen := places[token.Content]; seen {
			list[at] = token
			continue
		}
		places[token.Content] = len(list)
		list = append(list, token)
	}
	return list
}

// sameModel reports whether a class has left a model as it was. A rebuilt Unigram model always differs, because a class
// rounds its scores in another way.
func sameModel(original, rebuilt *model.Config) bool {
	if original == rebuilt {
		return true
	}
	return rebuilt.Kind() != "Unigram" && reflect.DeepEqual(rulesOf(original), rulesOf(rebuilt))
}

// rulesOf returns a model without its vocabulary and its merges.
func rulesOf(c *model.Config) model.Config {
	rules := *c
	rules.Type = c.Kind()
	rules.Vocab = model.Entries{}
	rules.Merges = nil
	return rules
}

// sameComponents reports whether two components, or the sequences of them under a key, do the same.
func sameComponents(key string, a, b *spec.Component) bool {
	flatten := func(root *spec.Component) (all []any, err error) {
		err = spec.Each(key, root, key, func(c *spec.Component) error {
			o, err := optionsOf(c)
			all = append(all, c.Type, o)
			return err
		})
		return all, err
	}
	first, firstErr := flatten(a)
	second, secondErr := flatten(b)
	return firstErr == nil && secondErr == nil && reflect.DeepEqual(first, second)
}

// optionsOf returns the options of a component, in one form for the types whose spelling has changed over time.
func optionsOf(c *spec.Component) (any, error) {
	switch {
	case c.Type == "ByteLevel":
		return c.ByteLevel()
	case c.Type == "Metaspace":
		m, err := c.Metaspace()
		return spec.Metaspace{Replacement: m.Replacement, PrependScheme: m.PrependScheme, Split: m.Split}, err
	case len(c.Options) == 0:
		return options{}, nil
	}
	var o options
	err := json.Unmarshal(c.Options, &o)
	return o, err
}
