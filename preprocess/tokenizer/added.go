package tokenizer

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/aligned"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/model"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/normalize"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/ucd"
)

// addedToken is a token that is found in the text before the model sees it.
type addedToken struct {
	// ID is not trusted. As in the reference, a token that the model lacks gets the next free id.
	ID         int64  `json:"id"`
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"`
	LStrip     bool   `json:"lstrip"`
	RStrip     bool   `json:"rstrip"`
	Normalized bool   `json:"normalized"`
	Special    bool   `json:"special"`

	text string // as it is searched for and decoded
}

type addedTokens struct {
	ids     map[string]int32
	byID    map[int32]*addedToken
	special map[string]bool
	next    int32
	// control says of each id whether filled-in text must not become that token. It is asked for every token of such a text.
	control []bool
	// raw searches the caller's text, and normalized what the normalizer made of the rest.
	raw, normalized finder
}

// finder searches for a set of added tokens.
type finder struct {
	trie   *model.Trie
	starts [256]bool
	firsts []byte // the same as a list
}

func (t *Tokenizer) addTokens(tokens []addedToken) error {
	a := &t.added
	a.ids = map[string]int32{}
	a.byID = map[int32]*addedToken{}
	a.special = map[string]bool{}
	a.next = int32(t.model.Size())
	for _, token := range tokens {
		token.text = token.Content
		if token.Content == "" {
			continue
		}
		id, known := t.ID(token.Content)
		if !known {
			id = a.next
			a.next++
		}
		if token.Normalized {
			text, err := t.normalizeAlone([]byte(token.Content))
			if err != nil {
				return fmt.Errorf("added token %.40q: %w", token.Content, err)
			}
			token.text = string(text)
		}
		if token.text == "" || len(token.text) > model.MaxTokenBytes {
			return fmt.Errorf("added token %.40q: it has %d bytes once normalized, expected 1 to %d", token.Content, len(token.text), model.MaxTokenBytes)
		}
		token.ID = int64(id)
		a.ids[token.Content] = id
		a.byID[id] = &token
		a.special[token.Content] = a.special[token.Content] || token.Special
	}
	a.control = make([]bool, t.Size())
	for _, listed := range tokens {
		if id, ok := a.ids[listed.Content]; ok {
			if token := a.byID[id]; token.Normalized {
				a.normalized.add(token.text, id)
			} else {
				a.raw.add(token.text, id)
			}
			if listed.Special {
				a.makeControl(listed.Content)
			}
		}
	}
	return nil
}

// makeControl makes a control token of an added token, if there is one of that content.
func (a *addedTokens) makeControl(content string) {
	if id, ok := a.ids[content]; ok {
		a.control[id] = true
	}
}

// normalizeAlone normalizes a short text in memory of its own.
func (t *Tokenizer) normalizeAlone(text []byte) ([]byte, error) {
	work := normalize.Work{Limit: aligned.GrowthLimit(len(text))}
	work.Matcher.Allow(len(text))
	normalized, err := t.normalizer.Run(&work, aligned.Text{Bytes: text})
	return normalized.Bytes, err
}

func (f *finder) add(text string, id int32) {
	if f.trie == nil {
		f.trie = model.NewTrie(0)
	}
	f.trie.Add(text, id)
	if !f.starts[text[0]] {
		f.starts[text[0]] = true
		f.firsts = append(f.firsts, text[0])
	}
}

// search is a pass over one text, for the leftmost and then the longest of the tokens.
type search struct {
	at   int // where to look next
	done int // where the last token ended, with the white space that it took
}

// find returns the next token and its range, or else -1 and the empty range at the end of the text.
func (w *worker) find(f *finder, in *aligned.Text, s *search) (id int32, start, end int) {
	a := &w.added
	text := in.Bytes
	for f.trie != nil && s.at < len(text) {
		start = s.at
		if len(f.firsts) == 1 { // Nearly all start with < or with [.
			skipped := bytes.IndexByte(text[start:], f.firsts[0])
			if skipped < 0 {
				break
			}
			start += skipped
		}
		for start < len(text) && !f.starts[text[start]] {
			start++
		}
		id, end = f.trie.Longest(text, start)
		if w.guard.on {
			id, end = w.guarded(f, in, id, start, end)
		}
		if id < 0 {
			s.at = start + 1
			continue
		}
		s.at = end
		token := a.byID[id]
		table := ucd.Load()
		if w.splitSpecial && a.special[token.Content] || token.SingleWord && touchesWord(table, text, start, end) {
			continue
		}
		if token.LStrip {
			start = table.SkipBack(text, s.done, max(start, s.done), ucd.Space)
		}
		if token.RStrip {
			end = table.Skip(text, max(end, s.done), ucd.Space)
		}
		if start < end {
			s.done = end
			return id, start, end
		}
	}
	return -1, len(text), len(text)
}

func touchesWord(table *ucd.Table, text []byte, start, end int) bool {
	before, _ := utf8.DecodeLastRune(text[:start])
	after, _ := utf8.DecodeRune(text[end:])
	return (table.Class(before)|table.Class(after))&ucd.Word != 0
}
