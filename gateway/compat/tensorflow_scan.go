package compat

import (
	"bytes"
	"iter"

	"github.com/go-json-experiment/json/jsontext"
)

// TensorFlow Serving's JSON has NaN and the infinities as bare words, which no JSON decoder accepts.
// This file finds its way through such a text.

var bareWords = []string{"NaN", "Infinity", "-Infinity"}

// outsideStrings yields each byte of a JSON text that is no part of a string, with its offset.
func outsideStrings(text []byte) iter.Seq2[int, byte] {
	return func(yield func(int, byte) bool) {
		inString := false
		for i := 0; i < len(text); i++ {
			switch c := text[i]; {
			case c == '"':
				inString = !inString
			case inString && c == '\\':
				i++ // past the escaped byte
			case !inString && !yield(i, c):
				return
			}
		}
	}
}

// replaceBareWords returns a text with what replace writes in the place of each bare word.
// A text that has no such word is not copied.
func replaceBareWords(text []byte, replace func(dst []byte, word string) []byte) []byte {
	if !bytes.Contains(text, []byte("NaN")) && !bytes.Contains(text, []byte("Infinity")) {
		return text
	}
	replaced := make([]byte, 0, len(text))
	copied := 0
	for i := range outsideStrings(text) {
		for _, word := range bareWords {
			if i >= copied && bytes.HasPrefix(text[i:], []byte(word)) {
				replaced = append(replaced, text[copied:i]...)
				replaced = replace(replaced, word)
				copied = i + len(word)
			}
		}
	}
	return append(replaced, text[copied:]...)
}

// appendMask writes a padded number as long as a bare word, so that a text can be checked as JSON, and an error has the
// right offset.
func appendMask(dst []byte, word string) []byte { return append(dst, " 0       "[:len(word)]...) }

// objectMembers yields the names and values of an object that is valid JSON but for bare words.
func objectMembers(object jsontext.Value) iter.Seq2[string, jsontext.Value] {
	return func(yield func(string, jsontext.Value) bool) {
		start := 1 // of the current member
		colon := 0
		depth := 0
		for i, c := range outsideStrings(object) {
			endsValue := c == ',' || c == '}'
			switch {
			case depth == 1 && c == ':':
				colon = i
			case depth == 1 && colon > start && endsValue:
				name, _ := jsontext.AppendUnquote(nil, bytes.TrimSpace(object[start:colon])) // the name is valid
				if !yield(string(name), bytes.TrimSpace(object[colon+1:i])) {
					return
				}
				start = i + 1
			case c == '{' || c == '[':
				depth++
			case c == '}' || c == ']':
				depth--
			}
		}
	}
}

// isBase64Object reports whether an object is {"b64": ...}.
func isBase64Object(object jsontext.Value) bool {
	found := false
	for name := range objectMembers(object) {
		if name != "b64" {
			return false
		}
		found = true
	}
	return found
}
