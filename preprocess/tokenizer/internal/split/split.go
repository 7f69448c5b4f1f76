// Package split cuts normalized text into words, as the pre-tokenizers of a tokenizer.json do.
package split

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/aligned"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/bytelevel"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/regex"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/spec"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/ucd"
)

// A cutFunc cuts the bytes [start, end) of w.src into words, which it adds to w.words.
type cutFunc func(w *Work, start, end int) error

// A stage cuts each word of the stage before it.
type stage struct {
	cut cutFunc
	// rewrites says that the stage writes a new text, and that its words are ranges of that one.
	rewrites bool
}

// Chain is a list of pre-tokenizers. It is immutable.
type Chain struct {
	stages []stage
	table  *ucd.Table
	// RawBytes says that the words are still to be spelled in the byte-level alphabet.
	// The spelling is left to the model, which can mostly do without it.
	RawBytes bool
	// NeedsOrigins says that the chain must be given tracked text.
	NeedsOrigins bool
}

// Work is the memory of a run. It serves one goroutine at a time.
type Work struct {
	// Limit is the length past which a text is refused.
	Limit int
	// Matcher's budget is the caller's to set.
	Matcher regex.Matcher
	// OpensText says that no added token and no other text comes before the text of this run.
	OpensText bool

	src, dst, spare aligned.Text
	words, previous []aligned.Span
	found           []aligned.Span
}

func span(start, end int) aligned.Span { return aligned.Span{Start: int32(start), End: int32(end)} }

func (w *Work) addWord(start, end int) {
	if start < end {
		w.words = append(w.words, span(start, end))
	}
}

// Run returns a text and the ranges of it that are words, none of them empty. Both last until the next run.
func (ch *Chain) Run(w *Work, text aligned.Text) (*aligned.Text, []aligned.Span, error) {
	w.src = text
	w.words = w.words[:0]
	w.addWord(0, len(text.Bytes))
	for _, s := range ch.stages {
		w.previous, w.words = w.words, w.previous
		// Left to append, the list of a long text would be copied some twenty times.
		w.words = slices.Grow(w.words[:0], len(w.src.Bytes)/3)
		w.dst.Reset(text.Tracked)
		for _, word := range w.previous {
			if err := s.cut(w, int(word.Start), int(word.End)); err != nil {
				return nil, nil, err
			}
		}
		if len(w.dst.Bytes) > w.Limit {
			return nil, nil, aligned.ErrGrowth
		}
		if s.rewrites {
			// The two buffers take turns, so that the next stage does not write over the text that it reads.
			w.src = w.dst
			w.dst, w.spare = w.spare, w.dst
		}
	}
	return &w.src, w.words, nil
}

// New builds the chain that a file describes.
func New(root *spec.Component) (*Chain, error) {
	chain := &Chain{table: ucd.Load()}
	return chain, spec.Each("pre_tokenizer", root, "pretokenizers", func(c *spec.Component) error {
		if chain.RawBytes {
			chain.stages = append(chain.stages, stage{cut: spell, rewrites: true})
			chain.RawBytes = false
		}
		return chain.addComponent(c)
	})
}

func (ch *Chain) addCutter(cut cutFunc) {
	ch.stages = append(ch.stages, stage{cut: cut})
}

func (ch *Chain) addComponent(c *spec.Component) error {
	s := scanner{ch.table}
	switch c.Type {
	case "BertPreTokenizer":
		ch.addCutter(s.bert(ucd.Punctuation))
		return c.None()
	case "WhitespaceSplit":
		ch.addCutter(s.bert(0))
		return c.None()
	case "Whitespace":
		ch.addCutter(s.whitespace)
		return c.None()
	case "Punctuation":
		o := struct {
			Behavior behavior `json:"behavior"`
		}{isolated}
		err := c.Read(&o)
		ch.addCutter(o.Behavior.cutter(s.finderOf(ucd.Punctuation), false))
		return err
	case "Digits":
		var o struct {
			Individual bool `json:"individual_digits"`
		}
		err := c.Read(&o)
		digits := contiguous
		if o.Individual {
			digits = isolated
		}
		ch.addCutter(digits.cutter(s.finderOf(ucd.Numeric), false))
		return err
	case "CharDelimiterSplit":
		return ch.delimiter(c)
	case "FixedLength":
		return ch.fixedLength(c)
	case "Split":
		return ch.pattern(c, s)
	case "Metaspace":
		m, err := c.Metaspace()
		marker := &spaceMarker{Mark: m.Replacement, Prepend: m.PrependScheme, mark: []byte(m.Replacement), splits: m.Split, byOrigin: true}
		ch.stages = append(ch.stages, stage{cut: marker.markSpaces, rewrites: true})
		ch.NeedsOrigins = ch.NeedsOrigins || m.PrependScheme == "first"
		return err
	case "ByteLevel":
		o, err := c.ByteLevel()
		if o.AddPrefixSpace {
			ch.stages = append(ch.stages, stage{cut: prefixSpace, rewrites: true})
		}
		if o.UseRegex {
			ch.addCutter(s.gpt2)
		}
		ch.RawBytes = true
		return err
	}
	return spec.ErrUnknown
}

func (ch *Chain) delimiter(c *spec.Component) error {
	var o struct {
		Delimiter string `json:"delimiter"`
	}
	if err := c.Read(&o); err != nil {
		return err
	}
	_, notChar := spec.Char("delimiter", o.Delimiter)
	re, err := regex.Pattern{String: &o.Delimiter}.Compile()
	ch.addCutter(removed.cutter(matches(re), false))
	return errors.Join(notChar, err)
}

func (ch *Chain) fixedLength(c *spec.Component) error {
	o := struct {
		Length int `json:"length"`
	}{5}
	if err := c.Read(&o); err != nil {
		return err
	}
	if o.Length < 1 {
		return fmt.Errorf("length is %d, expected at least 1", o.Length)
	}
	ch.addCutter(func(w *Work, start, end int) error {
		for i, count := start, 1; i < end; count++ {
			_, n := ucd.Decode(w.src.Bytes, i)
			i += n
			if i == end || count%o.Length == 0 {
				w.addWord(start, i)
				start = i
			}
		}
		return nil
	})
	return nil
}

// splitOptions are those of the pre-tokenizer Split.
type splitOptions struct {
	Pattern  regex.Pattern `json:"pattern"`
	Behavior behavior      `json:"behavior"`
	Invert   bool          `json:"invert"`
}

func (ch *Chain) pattern(c *spec.Component, s scanner) error {
	o := splitOptions{Behavior: isolated}
	if err := c.Read(&o); err != nil {
		return err
	}
	// The patterns with a scanner leave no gaps, so these two ways both give just their matches.
	removesGaps := o.Behavior == removed && o.Invert
	if o.Pattern.Regex != nil && (o.Behavior == isolated || removesGaps) {
		if scan := s.forPattern(o.Pattern.Regex.Text); scan != nil {
			ch.addCutter(scan)
			return nil
		}
	}
	re, err := o.Pattern.Compile()
	ch.addCutter(o.Behavior.cutter(matches(re), o.Invert))
	return err
}

func spell(w *Work, start, end int) error {
	from := len(w.dst.Bytes)
	bytelevel.Spell(&w.dst, &w.src, start, end)
	w.addWord(from, len(w.dst.Bytes))
	return nil
}
