package split

import (
	"slices"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/ucd"
)

// The parts that a byte may play in BERT's splitting.
const (
	inWord uint8 = iota
	isSpace
	isAlone
	notASCII
)

// asciiRun is how many bytes are looked at in one go, which bounds the room that is set aside for their words.
const asciiRun = 512

// A bertScanner drops white space, and makes a word of each character that has one of the facts in isolate. No letter may have one.
type bertScanner struct {
	scanner
	isolate ucd.Class
	parts   [256]uint8
}

func (s scanner) bert(isolate ucd.Class) cutFunc {
	b := &bertScanner{scanner: s, isolate: isolate}
	for c := range b.parts {
		switch class := s.Class(rune(c)); {
		case c >= utf8.RuneSelf:
			b.parts[c] = notASCII
		case class&ucd.Space != 0:
			b.parts[c] = isSpace
		case class&isolate != 0:
			b.parts[c] = isAlone
		}
	}
	return b.cut
}

func (b *bertScanner) cut(w *Work, start, end int) error {
	in := w.src.Bytes[:end]
	for i := start; i < end; {
		if in[i] < utf8.RuneSelf {
			i = b.cutASCII(w, in[:min(end, i+asciiRun)], i)
		}
		i = b.cutWord(w, in, i)
	}
	return nil
}

// cutWord takes the word at in[i], which may be empty, and the character that ends it. It returns where the next may start.
func (b *bertScanner) cutWord(w *Work, in []byte, i int) int {
	stop := b.SkipOthers(in, skipLatin(in, i), ucd.Space|b.isolate)
	w.addWord(i, stop)
	if stop == len(in) {
		return stop
	}
	r, n := ucd.Decode(in, stop)
	if b.Class(r)&ucd.Space == 0 {
		w.addWord(stop, stop+n)
	}
	return stop + n
}

// edges say whether a word ends (1) and whether one starts (2) between two bytes, by four times the first one's part
// plus the second's.
var edges = [16]uint8{
	4*inWord + isSpace:  1,
	4*inWord + isAlone:  3,
	4*isSpace + inWord:  2,
	4*isSpace + isAlone: 2,
	4*isAlone + inWord:  3,
	4*isAlone + isSpace: 1,
	4*isAlone + isAlone: 3,
}

// cutASCII takes the words from in[i] up to the first byte that is not ASCII, but for a last one that may go on. It returns
// where that starts. It notes every place as an end and as a start, and keeps only the real ones, since a processor cannot
// predict the length of a word.
func (b *bertScanner) cutASCII(w *Work, in []byte, i int) int {
	first := len(w.words)
	w.words = slices.Grow(w.words, len(in)-i+1)
	words := w.words[first:cap(w.words)]
	var started, ended int
	before := isSpace
	for ; i < len(in); i++ {
		part := b.parts[in[i]]
		if part == notASCII {
			break
		}
		edge := edges[(4*before+part)%16]
		words[ended].End = int32(i)
		words[started].Start = int32(i)
		ended += int(edge & 1)
		started += int(edge >> 1)
		before = part
	}
	w.words = w.words[:first+ended]
	if started > ended {
		return int(words[ended].Start)
	}
	return i
}
