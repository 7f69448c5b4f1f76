// Package model turns words into tokens, by WordPiece, BPE, Unigram or a plain look-up.
//
// Start with Model in model.go. Each algorithm has a file, and cache.go has the cache of words in front of them all.
// The tables here avoid pointers and branches, because tokenizing waits mostly for memory.
package model

import (
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/aligned"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/bytelevel"
)

// Config is the "model" of a tokenizer.json.
type Config struct {
	Type         string   `json:"type"`
	Vocab        Entries  `json:"vocab"`
	Merges       *Merges  `json:"merges"`
	Unknown      *string  `json:"unk_token"`
	UnknownID    *int32   `json:"unk_id"`
	Prefix       string   `json:"continuing_subword_prefix"`
	Suffix       string   `json:"end_of_word_suffix"`
	MaxWordChars *int     `json:"max_input_chars_per_word"`
	Dropout      *float64 `json:"dropout"`
	FuseUnknown  bool     `json:"fuse_unk"`
	ByteFallback bool     `json:"byte_fallback"`
	IgnoreMerges bool     `json:"ignore_merges"`
	// ByteLevel stands, in version 2.0 of the format, for the pre-tokenizer of that name.
	ByteLevel bool `json:"byte_level"`
}

// An algorithm emits the tokens of a word, which is not empty.
type algorithm func(w *Work, word []byte) error

// Model is a vocabulary with the algorithm that splits words into its tokens. It is immutable.
type Model struct {
	*Vocab
	split algorithm
	// mark, if any, is text that no token has after other text, so that long words can be cut before it.
	mark []byte
	// Verbatim is the id of a token whose text is that of the input, not of the vocabulary, or -1.
	Verbatim int32
	// Unknown is the id of the token for unknown text, or -1.
	Unknown int32
}

// Kind returns the type of the model, which older files do not name.
func (c *Config) Kind() string {
	switch {
	case c.Type != "":
		return c.Type
	case c.Merges != nil:
		return "BPE"
	case c.Vocab.scores != nil:
		return "Unigram"
	case c.MaxWordChars != nil:
		return "WordPiece"
	}
	return "WordLevel"
}

// New builds a model. With rawBytes, its words come as bytes that the vocabulary spells in the byte-level alphabet.
func New(c *Config, rawBytes bool) (*Model, error) {
	kind := c.Kind()
	m := &Model{Verbatim: -1, Unknown: -1}
	if err := m.build(kind, c, rawBytes); err != nil {
		return nil, fmt.Errorf("model %.40q: %w", kind, err)
	}
	return m, nil
}

func (m *Model) build(kind string, c *Config, rawBytes bool) (err error) {
	build, known := map[string]func(*Config) error{
		"WordPiece": m.wordPiece,
		"WordLevel": m.wordLevel,
		"Unigram":   m.unigram,
		"BPE":       func(c *Config) error { return m.bpe(c, rawBytes) },
	}[kind]
	if !known {
		return errors.New("this type is not implemented")
	}
	m.Vocab, err = newVocab(&c.Vocab)
	if err != nil {
		return err
	}
	switch {
	case (c.Vocab.scores != nil) != (kind == "Unigram"):
		return errors.New("the vocabulary has the form of another type of model")
	case max(len(c.Prefix), len(c.Suffix)) > 64:
		return errors.New("continuing_subword_prefix or end_of_word_suffix is longer than the limit of 64 bytes")
	}
	switch {
	case kind == "Unigram" && c.UnknownID != nil:
		m.Unknown = *c.UnknownID
	case kind != "Unigram" && c.Unknown != nil:
		m.Unknown = m.ID([]byte(*c.Unknown))
	}
	err = build(c)
	if err == nil && rawBytes && kind != "BPE" {
		m.split = spelled(m.split)
	}
	return err
}

// spelled runs an algorithm on the byte-level spelling of a word, and gives spans of the word itself.
func spelled(split algorithm) algorithm {
	return func(w *Work, word []byte) error {
		text := &w.spelling
		text.Reset(true)
		for i, b := range word {
			text.Bytes = utf8.AppendRune(text.Bytes, bytelevel.Char(b))
			for len(text.Origins) < len(text.Bytes) {
				text.Origins = append(text.Origins, aligned.Span{Start: int32(i), End: int32(i + 1)})
			}
		}
		first := len(w.ids)
		err := split(w, text.Bytes)
		for i := first; i < len(w.ids); i++ {
			w.spans[i] = text.Origin(int(w.spans[i].Start), int(w.spans[i].End))
		}
		return err
	}
}
