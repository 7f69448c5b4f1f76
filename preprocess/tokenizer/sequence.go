package tokenizer

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/aligned"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/bytelevel"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/model"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/normalize"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/split"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/ucd"
)

// MaxTextBytes is the length of the longest text that is accepted.
const MaxTextBytes = 32 << 20

// keptBytes is the length of text up to which a worker's memory is worth keeping for the next call.
const keptBytes = 256 << 10

// ErrEncoding is the error of a text that is not UTF-8.
var ErrEncoding = errors.New("the text is not valid UTF-8")

// sequence holds the tokens of one text, before cutting and before special tokens are put around them.
type sequence struct {
	ids   []int32
	marks []mark // if tracked
	// The tokens before fixed come from the prefix, which has so many characters and words.
	fixed        int
	chars, words int32
}

// mark says where a token came from.
type mark struct {
	aligned.Span
	word        int32
	lead, trail int32 // spaces at its ends, which the layout may trim from the span
}

// worker is the memory of one call. It includes a cache of words, so it belongs to one tokenizer.
type worker struct {
	*Tokenizer
	text        aligned.Text
	normalizing normalize.Work
	splitting   split.Work
	cache       model.Work
	sequences   [2]sequence
	large       bool

	// The state of the current text.
	seq          *sequence
	word         int32
	room         int // how many more bytes of words it may come to
	splitSpecial bool
	guard        guard
}

func (t *Tokenizer) worker() *worker {
	if w, ok := t.workers.Get().(*worker); ok {
		return w
	}
	return &worker{Tokenizer: t}
}

func (w *worker) release() {
	if !w.large {
		w.workers.Put(w)
	}
}

func check(text string) error {
	if len(text) > MaxTextBytes {
		return fmt.Errorf("the text has %d bytes, over the limit of %d", len(text), MaxTextBytes)
	}
	if utf8.ValidString(text) {
		return nil
	}
	for at := 0; ; {
		r, n := utf8.DecodeRuneInString(text[at:])
		if r == utf8.RuneError && n == 1 {
			return fmt.Errorf("%w at byte %d: convert it to that encoding", ErrEncoding, at)
		}
		at += n
	}
}

// tokenize fills seq with the tokens of prefix and text together.
func (w *worker) tokenize(seq *sequence, prefix, text string, template *Template, opt *Options) error {
	err := w.pass(seq, prefix, text, template, opt, opt.Offsets || prefix != "" || w.splitter.NeedsOrigins)
	if errors.Is(err, errNeedsOrigins) {
		return w.pass(seq, prefix, text, template, opt, true)
	}
	return err
}

// pass is one try of tokenize, which tracks the origin of each byte or not.
func (w *worker) pass(seq *sequence, prefix, text string, template *Template, opt *Options, track bool) error {
	if err := errors.Join(check(prefix), check(text), w.startGuard(prefix, text, template)); err != nil {
		return err
	}
	size := len(prefix) + len(text)
	w.large = w.large || size > keptBytes
	w.room = aligned.GrowthLimit(size)
	w.normalizing.Limit = w.room
	w.splitting.Limit = w.room
	w.normalizing.Matcher.Allow(size)
	w.splitting.Matcher.Allow(size)
	w.text.Set(prefix, text, track)
	*seq = sequence{ids: seq.ids[:0], marks: seq.marks[:0], chars: int32(utf8.RuneCountInString(prefix))}
	w.seq = seq
	w.word = 0
	w.splitSpecial = opt.SplitSpecialTokens && !w.guard.on
	if err := w.between(&w.added.raw, w.text); err != nil {
		return err
	}
	if prefix != "" {
		for seq.fixed < len(seq.ids) && seq.marks[seq.fixed].End <= seq.chars {
			seq.fixed++
		}
		if seq.fixed < len(seq.ids) {
			seq.words = seq.marks[seq.fixed].word
		}
	}
	return nil
}

// between emits the added tokens that f finds, and takes the text between them a step further.
func (w *worker) between(f *finder, text aligned.Text) error {
	for s := (search{}); s.done < len(text.Bytes); {
		from := s.done
		id, start, end := w.find(f, &text, &s)
		if w.guard.needsOrigins {
			return errNeedsOrigins
		}
		if from < start {
			if err := w.advance(f, text.Slice(from, start)); err != nil {
				return err
			}
		}
		if id < 0 {
			break
		}
		w.seq.ids = append(w.seq.ids, id)
		if text.Tracked {
			m := mark{Span: text.Origin(start, end), word: w.word}
			if len(w.layout.trims) > 0 {
				m.lead, m.trail = spaces(string(text.Bytes[start:end]))
			}
			w.seq.marks = append(w.seq.marks, m)
		}
		w.word++
	}
	return nil
}

func (w *worker) advance(after *finder, text aligned.Text) error {
	if after == &w.added.normalized {
		return w.words(text)
	}
	text, err := w.normalizer.Run(&w.normalizing, text)
	if err != nil {
		return err
	}
	return w.between(&w.added.normalized, text)
}

// words emits the tokens of normalized text.
func (w *worker) words(normalized aligned.Text) error {
	text, words, err := w.splitter.Run(&w.splitting, normalized)
	if err != nil {
		return err
	}
	w.room -= len(text.Bytes)
	if w.room < 0 {
		return aligned.ErrGrowth
	}
	w.seq.ids = slices.Grow(w.seq.ids, len(words)+len(words)/4)
	if !text.Tracked {
		before := len(w.seq.ids)
		w.seq.ids, err = w.model.AppendIDs(&w.cache, w.seq.ids, text.Bytes, words)
		if err != nil || !w.guard.on || !w.spellsControl(text.Bytes, w.seq.ids[before:]) {
			return err
		}
		w.seq.ids = w.seq.ids[:before] // only the slower way below can break a control token up
	}
	for _, word := range words {
		for at, end := int(word.Start), int(word.End); at < end; {
			size := w.model.Part(text.Bytes[at:end])
			if err := w.wordPart(text, at, at+size); err != nil {
				return err
			}
			at += size
		}
		w.word++
	}
	return nil
}

// wordPart emits the tokens of a word, or of a part of one.
func (w *worker) wordPart(text *aligned.Text, start, end int) error {
	ids, spans, err := w.model.Tokens(&w.cache, text.Bytes[start:end])
	if err != nil {
		return err
	}
	if w.guard.on && w.spellsControl(text.Bytes[start:end], ids) {
		return w.breakUp(text, start, ids, spans)
	}
	w.emit(text, start, ids, spans)
	return nil
}

// emit adds the tokens of the word that starts at a byte of text, with their marks if that is tracked.
func (w *worker) emit(text *aligned.Text, at int, ids []int32, spans []aligned.Span) {
	w.seq.ids = append(w.seq.ids, ids...)
	if !text.Tracked {
		return
	}
	for i, span := range spans {
		start := at + int(span.Start)
		end := at + int(span.End)
		m := mark{Span: text.Origin(start, end), word: w.word}
		if len(w.layout.trims) > 0 {
			token, _ := w.model.Token(ids[i])
			if ids[i] == w.model.Verbatim {
				token = string(text.Bytes[start:end])
			}
			m.lead, m.trail = spaces(token)
		}
		w.seq.marks = append(w.seq.marks, m)
	}
}

// spaces counts the white space at each end of a token.
func spaces(token string) (lead, trail int32) {
	table := ucd.Load()
	inside := false
	for _, r := range token {
		trail++
		if r != bytelevel.Space && table.Class(r)&ucd.Space == 0 {
			inside = true
			trail = 0
		} else if !inside {
			lead++
		}
	}
	return lead, trail
}
