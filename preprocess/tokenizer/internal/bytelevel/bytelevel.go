// Package bytelevel is the alphabet in which byte-level vocabularies spell bytes, one visible character for each.
package bytelevel

import (
	"strings"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/aligned"
)

// Space spells the byte ' '.
const Space = 'Ġ'

// chars maps a byte to its character, and bytes maps that back, with -1 for a character outside the alphabet.
var chars, bytes = func() (chars [256]rune, bytes [0x144]int16) {
	for i := range bytes {
		bytes[i] = -1
	}
	spare := rune(256)
	for b := range rune(256) {
		chars[b] = b
		highControl := 0x7F <= b && b <= 0xA0
		if b <= ' ' || highControl || b == 0xAD { // invisible in Latin-1
			chars[b] = spare
			spare++
		}
		bytes[chars[b]] = int16(b)
	}
	return chars, bytes
}()

// Char returns the character that spells b.
func Char(b byte) rune { return chars[b] }

// Byte returns the byte that r spells, or -1.
func Byte(r rune) int {
	if int(r) >= len(bytes) {
		return -1
	}
	return int(bytes[r])
}

// Spell appends to dst the spelling of the bytes of src from start to end.
func Spell(dst, src *aligned.Text, start, end int) {
	for i := start; i < end; i++ {
		dst.PutRune(chars[src.Bytes[i]], src, i)
	}
}

// Spelling returns the spelling of the bytes of a text.
func Spelling(text string) string {
	spelled := make([]rune, len(text))
	for i := range spelled {
		spelled[i] = chars[text[i]]
	}
	return string(spelled)
}

// Completed returns a token with each of its characters that are outside the alphabet spelled in it.
func Completed(token string) string {
	at := strings.IndexFunc(token, func(r rune) bool { return Byte(r) < 0 })
	if at < 0 {
		return token
	}
	completed := []byte(token[:at])
	for _, r := range token[at:] {
		if Byte(r) < 0 {
			completed = append(completed, Spelling(string(r))...)
		} else {
			completed = utf8.AppendRune(completed, r)
		}
	}
	return string(completed)
}

// AppendBytes appends the bytes that token spells. A token with a character outside the alphabet is plain text.
func AppendBytes(dst []byte, token string) []byte {
	start := len(dst)
	for _, r := range token {
		if Byte(r) < 0 {
			return append(dst[:start], token...)
		}
		dst = append(dst, byte(bytes[r]))
	}
	return dst
}
