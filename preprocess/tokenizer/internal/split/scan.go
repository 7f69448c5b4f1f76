package split

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/ucd"
)

// scanner has the hand-written forms of the patterns that most models use.
type scanner struct{ *ucd.Table }

// forPattern returns the hand-written form of a pattern, or nil if there is none.
func (s scanner) forPattern(pattern string) cutFunc {
	const before = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}`
	const after = `| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	switch pattern {
	case `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`:
		return s.gpt2
	case before + `{1,3}` + after: // Llama 3 and GPT-4
		return s.gpt4(3)
	case before + after: // Qwen
		return s.gpt4(1)
	}
	return nil
}

// whitespace finds \w+|[^\w\s]+.
func (s scanner) whitespace(w *Work, start, end int) error {
	in := w.src.Bytes[:end]
	for i := s.Skip(in, start, ucd.Space); i < end; {
		stop := s.Skip(in, i, ucd.Word)
		if stop == i {
			stop = s.SkipOthers(in, i, ucd.Word|ucd.Space)
		}
		w.addWord(i, stop)
		i = s.Skip(in, stop, ucd.Space)
	}
	return nil
}

const notSymbol = ucd.Space | ucd.Letter | ucd.Number

// gpt2 scans GPT-2's pattern, the first in forPattern.
func (s scanner) gpt2(w *Work, start, end int) error {
	in := w.src.Bytes[:end]
	for i := start; i < end; {
		body := i
		if in[i] == ' ' && i+1 < end {
			body++
		}
		if stop := skipLatin(in, body); stop > body {
			if stop < end && in[stop] >= utf8.RuneSelf {
				stop = s.Skip(in, stop, ucd.Letter)
			}
			w.words = append(w.words, span(i, stop))
			i = stop
			continue
		}
		r, n := ucd.Decode(in, body)
		var stop int
		switch class := s.Class(r); {
		case class&ucd.Letter != 0:
			stop = s.Skip(in, body+n, ucd.Letter)
		case class&ucd.Number != 0:
			stop = s.Skip(in, body+n, ucd.Number)
		case class&ucd.Space != 0:
			stop = whitespaceEnd(in, i, s.Skip(in, i, ucd.Space))
		default:
			stop = contraction(in, i, false)
			if stop == i {
				stop = s.SkipOthers(in, body+n, notSymbol)
			}
		}
		w.words = append(w.words, span(i, stop))
		i = stop
	}
	return nil
}

// skipLatin returns the end of the run of ASCII letters at in[i]. It takes eight bytes at a time, so that the length
// of most words costs no wrongly predicted branch.
func skipLatin(in []byte, i int) int {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(in); i += 8 {
		eight := binary.LittleEndian.Uint64(in[i:])
		lower := eight&^tops | 0x20*ones
		// The top bit of each byte says whether it is at least 'a', at most 'z', and ASCII.
		letters := (lower + (0x80-'a')*ones) &^ (lower + (0x7F-'z')*ones) &^ eight
		if others := tops &^ letters; others != 0 {
			return i + bits.TrailingZeros64(others)/8
		}
	}
	for i < len(in) && in[i]|0x20-'a' <= 'z'-'a' {
		i++
	}
	return i
}

// gpt4 scans the pattern that takes digits in groups of a given size.
func (s scanner) gpt4(digits int) cutFunc {
	return func(w *Work, start, end int) error {
		in := w.src.Bytes[:end]
		for i := start; i < end; {
			stop := contraction(in, i, true)
			if stop == i {
				stop = s.gpt4Word(in, i, digits)
			}
			w.words = append(w.words, span(i, stop))
			i = stop
		}
		return nil
	}
}

// gpt4Word returns the end of the word at in[i], which is no contraction.
func (s scanner) gpt4Word(in []byte, i, digits int) int {
	class, n := s.At(in, i)
	if class&ucd.Number != 0 {
		for i += n; digits > 1 && i < len(in); digits, i = digits-1, i+n {
			class, n = s.At(in, i)
			if class&ucd.Number == 0 {
				break
			}
		}
		return i
	}
	if !isLineEnd(in[i]) {
		if stop := s.Skip(in, i+n, ucd.Letter); stop > i+n || class&ucd.Letter != 0 {
			return stop
		}
	}
	body := i
	if in[i] == ' ' {
		body++
	}
	if stop := s.SkipOthers(in, body, notSymbol); stop > body {
		for stop < len(in) && isLineEnd(in[stop]) {
			stop++
		}
		return stop
	}
	stop := s.Skip(in, i, ucd.Space)
	for last := stop; last > i; last-- {
		if isLineEnd(in[last-1]) {
			return last
		}
	}
	return whitespaceEnd(in, i, stop)
}

func isLineEnd(b byte) bool { return b == '\n' || b == '\r' }

// whitespaceEnd is \s+(?!\S)|\s+: a run of white space leaves its last character to the word after it.
func whitespaceEnd(in []byte, start, end int) int {
	last := end - 1
	for in[last]&0xC0 == 0x80 {
		last--
	}
	if end == len(in) || last == start {
		return end
	}
	return last
}

// contraction returns the end of 's, 't, 're, 've, 'm, 'll or 'd at in[i], or else i.
func contraction(in []byte, i int, anyCase bool) int {
	if in[i] != '\'' {
		return i
	}
	var next [2]byte
	copy(next[:], in[i+1:])
	if anyCase {
		if bytes.HasPrefix(in[i+1:], []byte("ſ")) {
			return i + len("'ſ")
		}
		next[0] |= 0x20 // to lower case
		next[1] |= 0x20
	}
	switch next[0] {
	case 's', 't', 'm', 'd':
		return i + 2
	}
	switch string(next[:]) {
	case "re", "ve", "ll":
		return i + 3
	}
	return i
}
