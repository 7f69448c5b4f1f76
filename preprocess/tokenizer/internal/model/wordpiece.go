package model

import (
	"errors"
	"unicode/utf8"
)

func (m *Model) unknown(c *Config) (int32, error) {
	if c.Unknown == nil {
		return 0, errors.New("unk_token is missing")
	}
	return m.unknownID(*c.Unknown)
}

// wordLevel makes one token of each word.
func (m *Model) wordLevel(c *Config) error {
	unknown, err := m.unknown(c)
	m.split = func(w *Work, word []byte) error {
		id := m.ID(word)
		if id < 0 {
			id = unknown
		}
		w.emit(id, 0, len(word))
		return nil
	}
	return err
}

// wordPiece splits a word greedily, longest token first. A word that cannot be split to its end is one unknown token.
func (m *Model) wordPiece(c *Config) error {
	unknown, err := m.unknown(c)
	if err != nil {
		return err
	}
	if c.MaxWordChars == nil {
		return errors.New("max_input_chars_per_word is missing")
	}
	trie, err := m.trie()
	if err != nil {
		return err
	}
	limit := *c.MaxWordChars
	afterPrefix := trie.node(c.Prefix)
	m.split = func(w *Work, word []byte) error {
		if id := m.ID(word); id >= 0 && len(word) <= limit { // One look-up beats a walk through the trie.
			w.emit(id, 0, len(word))
			return nil
		}
		first := len(w.ids)
		at := 0
		if len(word) <= limit || utf8.RuneCount(word) <= limit {
			for node := int32(0); at < len(word); node = afterPrefix {
				id, end := trie.longest(node, word, at)
				if id < 0 {
					break
				}
				w.emit(id, at, end)
				at = end
			}
		}
		if at < len(word) {
			w.truncate(first)
			w.emit(unknown, 0, len(word))
		}
		return nil
	}
	return nil
}
