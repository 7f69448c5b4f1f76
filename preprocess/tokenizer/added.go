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
	Control    bool   `json:"control"`

	text string // as it is searched for and decoded
}

// addedTokens indexes a tokenizer's added tokens.
type addedTokens struct {
	ids     map[string]int32 // by content
	byID    map[int32]*addedToken
	special map[string]bool // by content
	nextID  int32           // for a token that the model lacks
	// control says, by id, whether filled-in text must not become that token. A slice, since every token of such a text is checked.
	control []bool
	// raw searches the caller's text, and normalized searches what the normalizer made of the gaps.
	raw, normalized finder
}

// finder searches for a set of added tokens.
type finder struct {
	trie        *model.Trie
	isFirstByte [256]bool
	firstBytes  []byte // isFirstByte as a list
}

// addTokens gives ids to the added tokens, and builds their finders. A token that is listed twice has its last options.
func (t *Tokenizer) addTokens(tokens []addedToken) error {
	t.added = addedTokens{
		ids:     map[string]int32{},
		byID:    map[int32]*addedToken{},
		special: map[string]bool{},
		nextID:  int32(t.model.Size()),
	}
	for _, token := range tokens {
		if token.Content == "" {
			continue
		}
		if err := t.addToken(token); err != nil {
			return err
		}
	}

	added := &t.added
	added.control = make([]bool, t.Size())
	for _, listed := range tokens {
		id, ok := added.ids[listed.Content]
		if !ok {
			continue
		}
		if token := added.byID[id]; token.Normalized {
			added.normalized.add(token.text, id)
		} else {
			added.raw.add(token.text, id)
		}
		if listed.Special || listed.Control {
			added.makeControl(listed.Content)
		}
	}
	return nil
}

// addToken records one added token under the id that it already has, or else under the next free one.
func (t *Tokenizer) addToken(token addedToken) error {
	added := &t.added
	id, known := t.ID(token.Content)
	if !known {
		id = added.nextID
		added.nextID++
	}
	token.ID = int64(id)
	token.text = token.Content
	if token.Normalized {
		text, err := t.normalizeAlone([]byte(token.Content))
		if err != nil {
			return fmt.Errorf("added token %.40q: %w", token.Content, err)
		}
		token.text = string(text)
	}
	if token.text == "" || len(token.text) > model.MaxTokenBytes {
		return fmt.Errorf("added token %.40q: it has %d bytes once normalized, expected 1 to %d",
			token.Content, len(token.text), model.MaxTokenBytes)
	}
	added.ids[token.Content] = id
	added.byID[id] = &token
	added.special[token.Content] = added.special[token.Content] || token.Special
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
	if !f.isFirstByte[text[0]] {
		f.isFirstByte[text[0]] = true
		f.firstBytes = append(f.firstBytes, text[0])
	}
}

// searchState is the progress of a search through one text, for the leftmost and then the longest added token.
type searchState struct {
	at   int // where to look next
	done int // where the last token ended, with the white space that it took
}

// nextCandidate returns the first offset, from at on, where a token may start, or else the length of the text.
func (f *finder) nextCandidate(text []byte, at int) int {
	if len(f.firstBytes) == 1 { // the usual case, since nearly all added tokens start with < or with [
		skipped := bytes.IndexByte(text[at:], f.firstBytes[0])
		if skipped < 0 {
			return len(text)
		}
		return at + skipped
	}
	for at < len(text) && !f.isFirstByte[text[at]] {
		at++
	}
	return at
}

// findAdded returns the next added token and its range, or else -1 and the empty range at the end of the text.
func (w *worker) findAdded(f *finder, in *aligned.Text, s *searchState) (id int32, start, end int) {
	text := in.Bytes
	for f.trie != nil && s.at < len(text) {
		start = f.nextCandidate(text, s.at)
		if start == len(text) {
			break
		}
		id, end = f.trie.Longest(text, start)
		if w.guard.on {
			id, end = w.longestAllowed(f, in, id, start, end)
		}
		if id < 0 {
			s.at = start + 1
			continue
		}
		s.at = end

		token := w.added.byID[id]
		isPlainText := w.splitSpecial && w.added.special[token.Content]
		isInWord := token.SingleWord && touchesWord(text, start, end)
		if isInWord && !isPlainText && w.version2 {
			s.at = start + 1
		}
		if isPlainText || isInWord {
			continue
		}
		start, end = token.widen(text, s.done, start, end)
		if w.version2 {
			s.at = end
		}
		if start < end {
			s.done = end
			return id, start, end
		}
	}
	return -1, len(text), len(text)
}

// widen returns the range of a match with the white space that the token takes, of the text from the byte done on.
func (a *addedToken) widen(text []byte, done, start, end int) (int, int) {
	table := ucd.Load()
	if a.LStrip {
		start = table.SkipBack(text, done, max(start, done), ucd.Space)
	}
	if a.RStrip {
		end = table.Skip(text, max(end, done), ucd.Space)
	}
	return start, end
}

// touchesWord reports whether a word character comes right before or after a range of the text.
func touchesWord(text []byte, start, end int) bool {
	table := ucd.Load()
	before, _ := utf8.DecodeLastRune(text[:start])
	after, _ := utf8.DecodeRune(text[end:])
	return (table.Class(before)|table.Class(after))&ucd.Word != 0
}
