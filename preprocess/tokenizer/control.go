package tokenizer

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/aligned"
)

// Template says that a text was made by filling in a template. A control token is then taken only from the
// template's own parts, and is plain text wherever else it is spelled out, even in part.
//
// The control tokens are the special tokens, and the added tokens of the model's chat template.
type Template struct {
	// Own lists the template's parts in order, each as a half-open range of byte offsets.
	Own [][2]int
}

var (
	errParts = errors.New("the template's parts must be in order, and within the text")
	// errNeedsOrigins ends the fast pass, which tracks no origins, at a control token in normalized text.
	// Only origins can tell whether the template wrote that token.
	errNeedsOrigins = errors.New("the origins of the text are needed")
)

// ControlTokens returns the ids of the control tokens that a text spells out.
func (t *Tokenizer) ControlTokens(text string) ([]int32, error) {
	w := t.acquireWorker()
	defer w.release()
	w.guard.record = true
	err := w.tokenize(&w.sequences[0], "", text, &Template{}, &Options{})
	ids := w.guard.refused
	w.guard.record = false
	w.guard.refused = nil
	return ids, err
}

// findControlTokens adds to the special tokens those that the settings name, and those that frame a chat.
func (t *Tokenizer) findControlTokens(s *settings, dir directory) error {
	for _, token := range s.specialTokens() {
		t.added.makeControl(token.Content)
	}
	for _, content := range s.chatTokens {
		t.added.makeControl(content)
	}
	// An added word, or a run of spaces, is ordinary text even if the chat template has it too.
	candidates := slices.DeleteFunc(slices.Collect(maps.Keys(t.added.ids)), func(content string) bool {
		return t.added.control[t.added.ids[content]] || !strings.ContainsAny(content, "<>[]|")
	})
	if s.chatTokens != nil || len(candidates) == 0 {
		return nil
	}
	template, err := dir.read(chatTemplateFile)
	if err != nil {
		return err
	}
	// Canonicalize undoes escapes such as \u003c.
	if template == nil && s.chatTemplate != nil && s.chatTemplate.Canonicalize() == nil {
		template = s.chatTemplate
	}
	for _, content := range candidates {
		if bytes.Contains(template, []byte(content)) {
			t.added.makeControl(content)
		}
	}
	return nil
}

// guard keeps control tokens out of the text that a template filled in.
type guard struct {
	on bool
	// own has the template's parts as bytes of the prefix and the text together.
	own [][2]int
	// ownChars has the same parts in code points, and is filled once a control token is found in normalized text.
	ownChars [][2]int
	// needsOrigins says that such a token was found in a text without origins.
	needsOrigins bool
	// refused lists the control tokens that were taken as plain text, if record is set.
	record  bool
	refused []int32
}

// startGuard prepares the guard for a text. A nil template turns the guard off.
func (w *worker) startGuard(prefix, text string, template *Template) error {
	g := &w.guard
	g.on = template != nil
	g.needsOrigins = false
	if !g.on {
		return nil
	}
	g.refused = nil
	g.own = append(g.own[:0], [2]int{0, len(prefix)})
	g.ownChars = g.ownChars[:0]
	done := 0
	for _, part := range template.Own {
		if part[0] < done || part[1] < part[0] || part[1] > len(text) {
			return errParts
		}
		g.own = append(g.own, [2]int{len(prefix) + part[0], len(prefix) + part[1]})
		done = part[1]
	}
	return nil
}

// countChars fills ownChars, given the prefix and the text together.
func (g *guard) countChars(text []byte) {
	done := 0
	chars := 0
	for _, part := range g.own {
		start := chars + utf8.RuneCount(text[done:part[0]])
		chars = start + utf8.RuneCount(text[part[0]:part[1]])
		g.ownChars = append(g.ownChars, [2]int{start, chars})
		done = part[1]
	}
}

// longestAllowed is given the longest added token that starts at a byte. It returns the longest one there that is either
// no control token or the template's own, with its end, or else -1.
func (w *worker) longestAllowed(f *finder, text *aligned.Text, id int32, start, end int) (int32, int) {
	for id >= 0 && w.added.control[id] && !w.isOwn(f, text, id, start, end) {
		if w.guard.record {
			w.guard.refused = append(w.guard.refused, id)
		}
		// Try shorter tokens: filled-in text must not hide the template's token by completing a longer one.
		id, end = f.trie.Longest(text.Bytes[:end-1], start)
	}
	return id, end
}

// isOwn reports whether one part of the template spells all of a token.
func (w *worker) isOwn(f *finder, text *aligned.Text, id int32, start, end int) bool {
	g := &w.guard
	if f == &w.added.raw {
		return partHolding(g.own, start, end) >= 0
	}
	if !text.Tracked {
		g.needsOrigins = true
		return true // ends the search, and the pass is then repeated with origins
	}
	if len(g.ownChars) == 0 {
		g.countChars(w.text.Bytes)
	}
	origin := text.Origin(start, end)
	part := partHolding(g.ownChars, int(origin.Start), int(origin.End))
	if part < 0 {
		return false
	}
	// Origins reproduce a bug of the reference, by which filled-in text can shift them. So the part must spell the token too.
	own, err := w.normalizeAlone(w.text.Bytes[g.own[part][0]:g.own[part][1]])
	return err == nil && bytes.Contains(own, []byte(w.added.byID[id].text))
}

// partHolding returns the index of the part that holds a range, or -1.
func partHolding(parts [][2]int, start, end int) int {
	i := sort.Search(len(parts), func(i int) bool { return parts[i][1] >= end })
	if i < len(parts) && parts[i][0] <= start {
		return i
	}
	return -1
}

func (w *worker) isControl(id int32) bool { return w.added.control[id] }

// spellsControl reports whether a text spells out a control token that is among its ids. Having the id is not enough,
// since the unknown token is a control token that stands for other text.
func (w *worker) spellsControl(text []byte, ids []int32) bool {
	var absent []int32
	for _, id := range ids {
		if !w.isControl(id) || slices.Contains(absent, id) {
			continue
		}
		if token, _ := w.Token(id); bytes.Contains(text, []byte(token)) {
			return true
		}
		absent = append(absent, id)
	}
	return false
}

// breakUp emits the tokens that the model gave for the word at the byte at, with each control token split into smaller ones.
// A vocabulary may have control tokens as ordinary entries too, as T5's does, and the model then finds them by itself.
func (w *worker) breakUp(text *aligned.Text, at int, ids []int32, spans []aligned.Span) error {
	ids = slices.Clone(ids)
	spans = slices.Clone(spans) // the model's next call reuses them
	for i, id := range ids {
		start := at + int(spans[i].Start)
		end := at + int(spans[i].End)
		// The token for unknown text is a control token too, and stays where it stands for other text.
		if token, _ := w.Token(id); !w.isControl(id) || token != string(text.Bytes[start:end]) {
			w.emit(text, at, ids[i:i+1], spans[i:i+1])
			continue
		}
		_, size := utf8.DecodeRune(text.Bytes[start:end])
		if start+size == end {
			return fmt.Errorf("the text that was filled in has the control token %d, which cannot be written as "+
				"plain text: leave it out", id)
		}
		if err := errors.Join(w.tokenizeWord(text, start, start+size), w.tokenizeWord(text, start+size, end)); err != nil {
			return err
		}
	}
	return nil
}
