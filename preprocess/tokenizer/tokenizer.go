// Package tokenizer turns text into the token ids of a Hugging Face model, and ids back into text, in pure Go.
//
// The package reads tokenizer.json (WordPiece, BPE, Unigram and WordLevel), BERT's vocab.txt and DeBERTa's spm.model, and gives
// the ids, offsets and decoded text that the Rust library "tokenizers" gives. A component or an option that it does not
// implement is refused when loading, by name. Its Unicode tables are its own, so results do not change with
// the version of Go.
//
// A Tokenizer is immutable, and safe for concurrent use.
//
// To read the code, start with pipeline.go. A text is split at its added tokens (added.go), normalized
// (internal/normalize), cut into words (internal/split) and turned into ids (internal/model). Then encode.go truncates
// the ids and puts special tokens around them (layout.go). Loading starts in load.go. Comments call the Rust library
// "the reference".
package tokenizer

import (
	"maps"
	"slices"
	"sync"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/decode"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/model"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/normalize"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/split"
)

// Tokenizer is a loaded tokenizer.
type Tokenizer struct {
	added      addedTokens
	normalizer normalize.Chain
	splitter   *split.Chain
	model      *model.Model
	layout     layout
	decoder    *decode.Chain
	// cleanDecoder is nil unless the settings ask for clean_up_tokenization_spaces.
	cleanDecoder *decode.Chain
	// version2 asks for the rules of that version of the format, which version2.go lists.
	version2 bool

	named      map[string]string
	specialIDs []int32

	defaults  Options
	pad       int32 // or -1
	padsLeft  bool
	overrides Overrides
	workers   sync.Pool
}

// Defaults returns the options that the tokenizer's files ask for.
//
// MaxLength is model_max_length of tokenizer_config.json, or the truncation length of a tokenizer.json that stands alone,
// or else zero. Nothing is cut unless the caller passes these options on.
func (t *Tokenizer) Defaults() Options { return t.defaults }

// PadID returns the id of the padding token, if the tokenizer has one. Encodings are never padded.
func (t *Tokenizer) PadID() (int32, bool) { return max(t.pad, 0), t.pad >= 0 }

// UnknownID returns the id that the tokenizer's model gives to unknown text, if it has one.
func (t *Tokenizer) UnknownID() (int32, bool) { return max(t.model.Unknown, 0), t.model.Unknown >= 0 }

// NamedTokens returns the special tokens of a model's settings and class by their keys, such as eos_token.
func (t *Tokenizer) NamedTokens() map[string]string { return maps.Clone(t.named) }

// IsSpecial reports whether a model's settings or class name a token as special, as all_special_ids of transformers does.
func (t *Tokenizer) IsSpecial(id int32) bool { return slices.Contains(t.specialIDs, id) }

// PadsLeft reports whether a model's settings put padding before a text.
func (t *Tokenizer) PadsLeft() bool { return t.padsLeft }

// ID returns the id of a token, spelled as in the vocabulary.
func (t *Tokenizer) ID(token string) (int32, bool) {
	id, ok := t.added.ids[token]
	if !ok {
		id = t.model.ID([]byte(token))
	}
	return max(id, 0), id >= 0
}

// Token returns the token of an id, spelled as in the vocabulary.
func (t *Tokenizer) Token(id int32) (string, bool) {
	if token := t.added.byID[id]; token != nil {
		return token.Content, true
	}
	return t.model.Token(id)
}

// Size returns one more than the highest id.
func (t *Tokenizer) Size() int { return max(t.model.Bound(), int(t.added.nextID)) }
