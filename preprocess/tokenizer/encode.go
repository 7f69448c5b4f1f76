package tokenizer

import (
	"errors"
	"fmt"
	"iter"
	"slices"
)

// Cut says which text of a pair gives up tokens. A single text is cut whatever it says.
type Cut int

// The ways to cut a pair.
const (
	CutLongest Cut = iota // the longer one, and both once they are as long as each other
	CutFirst
	CutSecond
)

// Options say how to encode. The zero value adds special tokens, cuts nothing and gives no offsets.
type Options struct {
	// MaxLength is the most tokens in an encoding, special tokens included. Zero is no limit.
	MaxLength int
	// Cut says which text of a pair is cut to fit MaxLength.
	Cut Cut
	// KeepEnd cuts tokens from the start of a text instead of its end.
	KeepEnd bool
	// Prefix is put before the first text, and tokenized together with it. It is never cut, and offsets leave it out.
	Prefix string
	// NoSpecialTokens leaves out the tokens that the tokenizer puts around texts, such as [CLS] and [SEP].
	NoSpecialTokens bool
	// SplitSpecialTokens treats a special token that is spelled out in a text as plain text.
	SplitSpecialTokens bool
	// Offsets asks for an encoding's Offsets and WordIDs, which take about as long again as the ids.
	Offsets bool
	// Templates say, for the first text and the second, which parts a template wrote. Nil is for any other text.
	// The control tokens of those parts and of Prefix are kept even with SplitSpecialTokens.
	Templates [2]*Template
}

// Span is a range of code points, with End excluded.
type Span struct{ Start, End int32 }

// Encoding holds the tokens of a text or of a pair. Encoding into it again reuses its memory.
type Encoding struct {
	IDs []int32
	// TypeIDs are the model's token_type_ids.
	TypeIDs []int32
	// SequenceIDs are 0 for the first text, 1 for the second, and -1 for inserted tokens: special ones and the prefix.
	SequenceIDs []int32
	// Offsets are ranges of each token's own text, and (0, 0) for inserted tokens.
	// A token that holds part of a character spans all of it. Empty unless Options.Offsets is set.
	Offsets []Span
	// WordIDs count the words of each text from 0, and are -1 for inserted tokens. Empty unless Options.Offsets is set.
	WordIDs []int32
	// Dropped is the number of tokens that were cut to fit Options.MaxLength.
	Dropped int
}

// ErrNoRoom is the error of a MaxLength that cannot be met by cutting what may be cut.
var ErrNoRoom = errors.New("no room for the text")

var errNoPairs = errors.New("the tokenizer's post-processor has no template that holds each text of a pair once")

// IDs returns the ids of a text, with special tokens and uncut.
func (t *Tokenizer) IDs(text string) ([]int32, error) { return t.AppendIDs(nil, text) }

// AppendIDs appends what IDs returns. It allocates nothing if dst has room.
func (t *Tokenizer) AppendIDs(dst []int32, text string) ([]int32, error) {
	w := t.acquireWorker()
	defer w.release()
	seq := &w.sequences[0]
	if err := w.tokenize(seq, "", text, nil, &Options{}); err != nil {
		return dst, err
	}
	dst = slices.Grow(dst, len(seq.ids)+len(t.layout.single)-1)
	for _, s := range t.layout.single {
		if s.text == specialSlot {
			dst = append(dst, s.id)
		} else {
			dst = append(dst, seq.ids...)
		}
	}
	return dst, nil
}

// Encode sets dst to the tokens of a text.
func (t *Tokenizer) Encode(dst *Encoding, text string, opt Options) error {
	return t.encode(dst, &opt, text)
}

// EncodePair sets dst to the tokens of two texts, such as a question and a passage.
func (t *Tokenizer) EncodePair(dst *Encoding, first, second string, opt Options) error {
	return t.encode(dst, &opt, first, second)
}

// Windows yields a text in windows of opt.MaxLength tokens, each of which repeats the last overlap tokens
// of the text in the one before. Every window has the special tokens and the prefix. A text with no tokens
// has no window. An encoding is valid until the next is yielded, and an error ends the sequence.
func (t *Tokenizer) Windows(text string, overlap int, opt Options) iter.Seq2[*Encoding, error] {
	return t.windows(overlap, opt, text)
}

// PairWindows is like Windows for the second text, and repeats the first in every window.
func (t *Tokenizer) PairWindows(first, second string, overlap int, opt Options) iter.Seq2[*Encoding, error] {
	return t.windows(overlap, opt, first, second)
}

// tokenRange is the range of a sequence's tokens that an encoding holds, besides those of the prefix.
type tokenRange struct{ start, end int }

func (p tokenRange) size() int { return p.end - p.start }

// prepare tokenizes the texts. It returns the full range of each, and the number of special and prefix tokens to insert.
func (w *worker) prepare(opt *Options, texts []string) (parts [2]tokenRange, inserted int, err error) {
	template := w.layout.template(len(texts) == 2)
	if template == nil {
		return parts, 0, errNoPairs
	}
	for i, prefix := range []string{opt.Prefix, ""}[:len(texts)] {
		seq := &w.sequences[i]
		if err := w.tokenize(seq, prefix, texts[i], opt.Templates[i], opt); err != nil {
			return parts, 0, err
		}
		parts[i] = tokenRange{start: seq.prefixTokens, end: len(seq.ids)}
	}
	inserted = w.sequences[0].prefixTokens
	if !opt.NoSpecialTokens {
		inserted += template.inserted()
	}
	return parts, inserted, nil
}

func (t *Tokenizer) encode(dst *Encoding, opt *Options, texts ...string) error {
	w := t.acquireWorker()
	defer w.release()
	parts, inserted, err := w.prepare(opt, texts)
	if err != nil {
		return err
	}
	pair := len(texts) == 2
	dropped := 0
	if total := inserted + parts[0].size() + parts[1].size(); opt.MaxLength != 0 && total > opt.MaxLength {
		parts, err = w.truncate(parts, opt.MaxLength-inserted, pair, opt)
		if err != nil {
			return err
		}
		dropped = total - opt.MaxLength
	}
	w.assemble(dst, opt, pair, parts)
	dst.Dropped = dropped
	return nil
}

// truncate narrows the ranges of the texts, so that together they have room tokens.
func (w *worker) truncate(parts [2]tokenRange, room int, pair bool, opt *Options) ([2]tokenRange, error) {
	cut := opt.Cut
	if !pair {
		cut = CutFirst
	}
	keep := divideRoom(room, parts[0].size(), parts[1].size(), w.sequences[0].prefixTokens, cut)
	losesFirst := pair && cut == CutFirst && keep[0] <= 0
	losesSecond := pair && cut == CutSecond && keep[1] <= 0
	if room < 0 || losesFirst || losesSecond {
		return parts, fmt.Errorf("%w: the maximum length is %d tokens, and %d are taken by what is not cut",
			ErrNoRoom, opt.MaxLength, opt.MaxLength-min(room, keep[0], keep[1]))
	}
	for i := range parts {
		if opt.KeepEnd {
			parts[i].start = parts[i].end - keep[i]
		} else {
			parts[i].end = parts[i].start + keep[i]
		}
	}
	return parts, nil
}

// divideRoom returns how many tokens to keep of each of two texts, whose lengths together exceed room.
// The tokens of the prefix count towards the length of the first.
func divideRoom(room, first, second, prefix int, cut Cut) [2]int {
	switch cut {
	case CutFirst:
		return [2]int{room - second, second}
	case CutSecond:
		return [2]int{first, room - first}
	}
	// The shorter text gets up to half. The odd token goes to the longer, or to the second if neither is.
	half := (room + prefix) / 2
	if first+prefix > second {
		second = min(second, half, room)
		return [2]int{room - second, second}
	}
	first = max(min(first, half-prefix), 0)
	return [2]int{first, room - first}
}

func (t *Tokenizer) windows(overlap int, opt Options, texts ...string) iter.Seq2[*Encoding, error] {
	return func(yield func(*Encoding, error) bool) {
		w := t.acquireWorker()
		defer w.release()
		parts, repeated, err := w.prepare(&opt, texts)
		if err != nil {
			yield(nil, err)
			return
		}
		last := len(texts) - 1 // the text that is windowed
		if last == 1 {
			repeated += parts[0].size()
		}
		all := parts[last]
		room, err := windowRoom(opt.MaxLength, repeated, overlap, all.size())
		if err != nil {
			yield(nil, err)
			return
		}
		var window Encoding
		for start, end := all.start, all.start; end < all.end; start = end - overlap {
			end = min(start+room, all.end)
			parts[last] = tokenRange{start: start, end: end}
			w.assemble(&window, &opt, last == 1, parts)
			if !yield(&window, nil) {
				return
			}
		}
	}
}

// windowRoom returns how many of a text's total tokens fit in a window, beside those that every window repeats.
func windowRoom(maxLength, repeated, overlap, total int) (int, error) {
	room := maxLength - repeated
	switch {
	case overlap < 0:
		return 0, fmt.Errorf("the overlap is %d, expected 0 or more", overlap)
	case maxLength == 0:
		return total, nil
	case room <= overlap && total > max(room, 0):
		return 0, fmt.Errorf("%w: of a window's %d tokens, %d are in every window and %d are overlap",
			ErrNoRoom, maxLength, repeated, overlap)
	}
	return room, nil
}

// assemble sets e to the given ranges of the texts, laid out with the prefix and the special tokens.
func (w *worker) assemble(e *Encoding, opt *Options, pair bool, parts [2]tokenRange) {
	template := w.layout.template(pair)
	size := len(template) + w.sequences[0].prefixTokens + parts[0].size() + parts[1].size()
	*e = Encoding{
		IDs:         slices.Grow(e.IDs[:0], size),
		TypeIDs:     slices.Grow(e.TypeIDs[:0], size),
		SequenceIDs: slices.Grow(e.SequenceIDs[:0], size),
		Offsets:     e.Offsets[:0],
		WordIDs:     e.WordIDs[:0],
	}
	if opt.Offsets {
		e.Offsets = slices.Grow(e.Offsets, size)
		e.WordIDs = slices.Grow(e.WordIDs, size)
	}
	for _, s := range template {
		if s.text == specialSlot {
			if !opt.NoSpecialTokens {
				e.insert(opt, s.typeID, s.id)
			}
			continue
		}
		seq := &w.sequences[s.text]
		kept := parts[s.text]
		e.insert(opt, s.typeID, seq.ids[:seq.prefixTokens]...)
		e.add(s.typeID, s.text, seq.ids[kept.start:kept.end])
		if !opt.Offsets {
			continue
		}
		for i, origin := range seq.origins[kept.start:kept.end] {
			start, end := w.layout.span(origin, seq.prefixTokens+i == 0)
			e.Offsets = append(e.Offsets, Span{max(start-seq.prefixChars, 0), max(end-seq.prefixChars, 0)})
			e.WordIDs = append(e.WordIDs, origin.word-seq.prefixWords)
		}
	}
}

// add appends the ids of the text with the given sequence id. TypeIDs and SequenceIDs must have the capacity.
func (e *Encoding) add(typeID, text int32, ids []int32) {
	from := len(e.IDs)
	e.IDs = append(e.IDs, ids...)
	e.TypeIDs = e.TypeIDs[:len(e.IDs)]
	e.SequenceIDs = e.SequenceIDs[:len(e.IDs)]
	for i := from; i < len(e.IDs); i++ {
		e.TypeIDs[i] = typeID
		e.SequenceIDs[i] = text
	}
}

// insert appends special or prefix tokens, which belong to no text.
func (e *Encoding) insert(opt *Options, typeID int32, ids ...int32) {
	e.add(typeID, -1, ids)
	if opt.Offsets {
		for range ids {
			e.Offsets = append(e.Offsets, Span{})
			e.WordIDs = append(e.WordIDs, -1)
		}
	}
}
