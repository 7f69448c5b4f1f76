// Package aligned holds text that remembers where in the caller's text each of its bytes came from.
package aligned

import (
	"errors"
	"unicode/utf8"
)

// Span is a range, with End excluded.
type Span struct{ Start, End int32 }

// ErrGrowth is the error of a tokenizer that makes a text longer than any real one does.
var ErrGrowth = errors.New("the tokenizer's rules make the text over 32 times as long; its file is probably damaged")

// GrowthLimit returns the length that rewriting may give to a text of n bytes.
// The longest expansion in Unicode is 11 times, and marking spaces or bytes adds to that.
func GrowthLimit(n int) int { return min(32*n+4096, 1<<30) }

// Text is valid UTF-8, with the origin of each byte if it is tracked.
type Text struct {
	Bytes []byte
	// Origins has, for each byte, the code points of the caller's text that it stands for. It is empty unless Tracked.
	Origins []Span
	Tracked bool
}

// Reset empties the text and keeps its memory.
func (t *Text) Reset(tracked bool) {
	t.Bytes = t.Bytes[:0]
	t.Origins = t.Origins[:0]
	t.Tracked = tracked
}

// Set makes t the caller's text: prefix and then s.
func (t *Text) Set(prefix, s string, tracked bool) {
	t.Reset(tracked)
	t.Bytes = append(append(t.Bytes, prefix...), s...)
	if !tracked {
		return
	}
	chars := int32(0)
	for _, c := range t.Bytes {
		if utf8.RuneStart(c) {
			chars++
		}
		t.Origins = append(t.Origins, Span{chars - 1, chars})
	}
}

// Slice returns a view of the bytes from start to end.
func (t *Text) Slice(start, end int) Text {
	if !t.Tracked {
		return Text{Bytes: t.Bytes[start:end]}
	}
	return Text{Bytes: t.Bytes[start:end], Origins: t.Origins[start:end], Tracked: true}
}

// Origin returns the code points that the bytes from start to end stand for. The text must be tracked.
func (t *Text) Origin(start, end int) Span {
	return Span{t.Origins[start].Start, t.Origins[end-1].End}
}

// Copy appends the bytes of src from start to end.
func (t *Text) Copy(src *Text, start, end int) {
	t.Bytes = append(t.Bytes, src.Bytes[start:end]...)
	if t.Tracked {
		t.Origins = append(t.Origins, src.Origins[start:end]...)
	}
}

// Put appends s, with the origin of the byte of src at i.
func (t *Text) Put(s string, src *Text, i int) {
	t.Bytes = append(t.Bytes, s...)
	t.Attribute(src, i)
}

// PutRune appends r, with the origin of the byte of src at i.
func (t *Text) PutRune(r rune, src *Text, i int) {
	t.Bytes = utf8.AppendRune(t.Bytes, r)
	t.Attribute(src, i)
}

// Attribute gives the origin of the byte of src at i to the bytes that have none yet.
// An i of -1 is the empty place before src.
func (t *Text) Attribute(src *Text, i int) {
	if !t.Tracked {
		return
	}
	origin := src.Origins[max(i, 0)]
	if i < 0 {
		origin.End = origin.Start
	}
	for len(t.Origins) < len(t.Bytes) {
		t.Origins = append(t.Origins, origin)
	}
}

// Realign gives origins to the bytes that were written from src without them. consumed says, for each character written,
// how many characters of src it replaces. A character gets the origin of the first of those or, if it replaces none,
// that of the last character replaced before it.
func (t *Text) Realign(src *Text, consumed []int32) {
	if !t.Tracked {
		return
	}
	at := 0
	char := -1
	var origin Span
	for _, c := range t.Bytes[len(t.Origins):] {
		if utf8.RuneStart(c) {
			char++
			if consumed[char] == 0 {
				origin = src.Origins[max(at-1, 0)]
			} else {
				origin = src.Origins[min(at, len(src.Origins)-1)]
			}
			for n := consumed[char]; n > 0 && at < len(src.Bytes); n-- {
				for at++; at < len(src.Bytes) && !utf8.RuneStart(src.Bytes[at]); {
					at++
				}
			}
		}
		t.Origins = append(t.Origins, origin)
	}
}
