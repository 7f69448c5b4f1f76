package split

import (
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/aligned"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/regex"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/ucd"
)

// behavior says what becomes of a delimiter.
type behavior int

const (
	removed behavior = iota + 1
	isolated
	mergedWithPrevious
	mergedWithNext
	contiguous
)

// UnmarshalText reads a behavior by its name in a file.
func (b *behavior) UnmarshalText(name []byte) error {
	names := []string{"Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"}
	*b = behavior(slices.Index(names, string(name)) + 1)
	if *b == 0 {
		return fmt.Errorf("the behavior %.40q is not implemented", name)
	}
	return nil
}

// A finder returns the delimiters in a word.
type finder func(w *Work, word []byte) ([]aligned.Span, error)

func matches(re *regex.Regex) finder {
	return func(w *Work, word []byte) ([]aligned.Span, error) { return w.Matcher.FindAll(re, word) }
}

// finderOf finds the characters of a class, one by one.
func (s scanner) finderOf(facts ucd.Class) finder {
	starts := s.FirstBytes(facts)
	return func(w *Work, word []byte) ([]aligned.Span, error) {
		w.found = w.found[:0]
		for i, b := range word {
			if !starts[b] {
				continue
			}
			if class, n := s.At(word, i); class&facts != 0 {
				w.found = append(w.found, span(i, i+n))
			}
		}
		return w.found, nil
	}
}

// joins reports whether two neighbouring parts stay one word, given which of them are delimiters.
func (b behavior) joins(left, right bool) bool {
	switch b {
	case mergedWithPrevious:
		return !left && right
	case mergedWithNext:
		return left && !right
	case contiguous:
		return left == right
	}
	return false
}

// cutter returns a cutFunc whose delimiters are what find returns or, if inverted, what lies between.
func (b behavior) cutter(find finder, invert bool) cutFunc {
	return func(w *Work, start, end int) error {
		found, err := find(w, w.src.Bytes[start:end])
		word := start
		at := start
		lastWasDelimiter := false
		advance := func(to int, delimiter bool) {
			if !b.joins(lastWasDelimiter, delimiter) {
				w.addWord(word, at)
				word = at
			}
			if b == removed && delimiter {
				word = to
			}
			at = to
			lastWasDelimiter = delimiter
		}
		for _, match := range found {
			if from := start + int(match.Start); from > at {
				advance(from, invert)
			}
			advance(start+int(match.End), !invert)
		}
		if at < end {
			advance(end, invert)
		}
		w.addWord(word, end)
		return err
	}
}
