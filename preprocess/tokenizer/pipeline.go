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

// maxPooledBytes is the length of text up to which a worker's memory is worth keeping for the next call.
const maxPooledBytes = 256 << 10

// ErrEncoding is the error of a text that is not UTF-8.
var ErrEncoding = errors.New("the text is not valid UTF-8")

// sequence holds the tokens of one text, before cutting and before special tokens are put around them.
type sequence struct {
	ids     []int32
	origins []tokenOrigin // by token; empty unless origins are tracked
	// How many of the first tokens, code points and words belong to Options.Prefix.
	prefixTokens             int
	prefixChars, prefixWords int32
}

// tokenOrigin says where a token came from.
type tokenOrigin struct {
	aligned.Span
	word        int32
	lead, trail int32 // spaces at its ends, which the layout may trim from the span
}

// worker is the scratch memory of one call, which is pooled. Its cache of words ties it to one tokenizer.
type worker struct {
	*Tokenizer
	text        aligned.Text
	normalizing normalize.Work
	splitting   split.Work
	cache       model.Work
	sequences   [2]sequence
	large       bool // a text has grown the buffers too much to pool them

	// The state of the current text.
	seq          *sequence
	word         int32 // the index of the current word
	bytesLeft    int   // how much more text the pre-tokenizer may put out
	splitSpecial bool
	guard        guard
}

func (t *Tokenizer) acquireWorker() *worker {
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

func checkText(text string) error {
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
	track := opt.Offsets || prefix != "" || w.splitter.NeedsOrigins
	err := w.tokenizeOnce(seq, prefix, text, template, opt, track)
	if errors.Is(err, errNeedsOrigins) {
		return w.tokenizeOnce(seq, prefix, text, template, opt, true)
	}
	return err
}

// tokenizeOnce is one attempt of tokenize. With track, it records the origin of each byte and token, which is slower.
func (w *worker) tokenizeOnce(seq *sequence, prefix, text string, template *Template, opt *Options, track bool) error {
	if err := errors.Join(checkText(prefix), checkText(text), w.startGuard(prefix, text, template)); err != nil {
		return err
	}
	size := len(prefix) + len(text)
	w.large = w.large || size > maxPooledBytes
	w.bytesLeft = aligned.GrowthLimit(size)
	w.normalizing.Limit = w.bytesLeft
	w.splitting.Limit = w.bytesLeft
	w.normalizing.Matcher.Allow(size)
	w.splitting.Matcher.Allow(size)
	w.text.Set(prefix, text, track)
	*seq = sequence{ids: seq.ids[:0], origins: seq.origins[:0], prefixChars: int32(utf8.RuneCountInString(prefix))}
	w.seq = seq
	w.word = 0
	w.splitting.OpensText = true
	w.splitSpecial = opt.SplitSpecialTokens && !w.guard.on
	if err := w.splitAtAdded(&w.added.raw, w.text); err != nil {
		return err
	}
	if prefix != "" {
		for seq.prefixTokens < len(seq.ids) && seq.origins[seq.prefixTokens].End <= seq.prefixChars {
			seq.prefixTokens++
		}
		if seq.prefixTokens < len(seq.ids) {
			seq.prefixWords = seq.origins[seq.prefixTokens].word
		}
	}
	return nil
}

// splitAtAdded emits the added tokens that f finds, and hands the gaps between them to tokenizeGap. It runs twice over:
// on the caller's text with the raw finder, and on each normalized gap with the normalized finder.
func (w *worker) splitAtAdded(f *finder, text aligned.Text) error {
	for s := (searchState{}); s.done < len(text.Bytes); {
		from := s.done
		id, start, end := w.findAdded(f, &text, &s)
		if w.guard.needsOrigins {
			return errNeedsOrigins
		}
		if from < start {
			if err := w.tokenizeGap(f, text.Slice(from, start)); err != nil {
				return err
			}
		}
		if id < 0 {
			break
		}
		w.splitting.OpensText = false
		w.seq.ids = append(w.seq.ids, id)
		if text.Tracked {
			origin := tokenOrigin{Span: text.Origin(start, end), word: w.word}
			if len(w.layout.trims) > 0 {
				origin.lead, origin.trail = countEdgeSpaces(string(text.Bytes[start:end]))
			}
			w.seq.origins = append(w.seq.origins, origin)
		}
		w.word++
	}
	return nil
}

// tokenizeGap emits the tokens of a text in which the given finder has found no added token.
func (w *worker) tokenizeGap(searched *finder, text aligned.Text) error {
	if searched == &w.added.normalized {
		return w.tokenizeNormalized(text)
	}
	text, err := w.normalizer.Run(&w.normalizing, text)
	if err != nil {
		return err
	}
	return w.splitAtAdded(&w.added.normalized, text)
}

// tokenizeNormalized cuts normalized text into words, and emits their tokens.
func (w *worker) tokenizeNormalized(normalized aligned.Text) error {
	text, words, err := w.splitter.Run(&w.splitting, normalized)
	if err != nil {
		return err
	}
	w.bytesLeft -= len(text.Bytes)
	if w.bytesLeft < 0 {
		return aligned.ErrGrowth
	}
	w.seq.ids = slices.Grow(w.seq.ids, len(words)+len(words)/4)
	if !text.Tracked { // the fast path, which looks up many words at once
		before := len(w.seq.ids)
		w.seq.ids, err = w.model.AppendIDs(&w.cache, w.seq.ids, text.Bytes, words)
		if err != nil || !w.guard.on || !w.spellsControl(text.Bytes, w.seq.ids[before:]) {
			return err
		}
		w.seq.ids = w.seq.ids[:before] // only the slower way below can break a control token up
	}
	for _, word := range words {
		end := int(word.End)
		for at := int(word.Start); at < end; {
			size := w.model.PartLen(text.Bytes[at:end])
			if err := w.tokenizeWord(text, at, at+size); err != nil {
				return err
			}
			at += size
		}
		w.word++
	}
	return nil
}

// tokenizeWord emits the tokens of a word, or of a part of one.
func (w *worker) tokenizeWord(text *aligned.Text, start, end int) error {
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

// emit adds the tokens of the word that starts at the byte at, with their origins if the text is tracked.
func (w *worker) emit(text *aligned.Text, at int, ids []int32, spans []aligned.Span) {
	w.seq.ids = append(w.seq.ids, ids...)
	if !text.Tracked {
		return
	}
	for i, span := range spans {
		start := at + int(span.Start)
		end := at + int(span.End)
		origin := tokenOrigin{Span: text.Origin(start, end), word: w.word}
		if len(w.layout.trims) > 0 {
			token, _ := w.model.Token(ids[i])
			if ids[i] == w.model.Verbatim {
				token = string(text.Bytes[start:end])
			}
			origin.lead, origin.trail = countEdgeSpaces(token)
		}
		w.seq.origins = append(w.seq.origins, origin)
	}
}

// countEdgeSpaces counts the white space at each end of a token.
func countEdgeSpaces(token string) (lead, trail int32) {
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
