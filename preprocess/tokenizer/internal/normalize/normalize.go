// Package normalize rewrites text as the normalizers of a tokenizer.json do.
package normalize

import (
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/aligned"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/bytelevel"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/regex"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/spec"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/ucd"
)

// A stage writes the normalized form of src to dst. src is never empty, and dst starts out empty.
type stage func(w *Work, dst, src *aligned.Text) error

// Chain is a list of normalizers. It is immutable.
type Chain []stage

// Work is the memory of a run. It serves one goroutine at a time.
type Work struct {
	// Limit is the length past which a text is refused.
	Limit int
	// Matcher's budget is the caller's to set.
	Matcher regex.Matcher

	in       aligned.Text
	out      [2]aligned.Text
	spare    aligned.Text
	runes    []rune
	chars    []char
	consumed []int32
}

// Run returns the normalized text, which lasts until the next run.
func (c Chain) Run(w *Work, text aligned.Text) (aligned.Text, error) {
	w.in = text
	src := &w.in
	for i := 0; i < len(c) && len(src.Bytes) > 0; i++ {
		dst := &w.out[i%2]
		dst.Reset(text.Tracked)
		if err := c[i](w, dst, src); err != nil {
			return aligned.Text{}, err
		}
		src = dst
		if len(src.Bytes) > w.Limit {
			return aligned.Text{}, aligned.ErrGrowth
		}
	}
	return *src, nil
}

// New builds the chain that a file describes. The table is that of its version.
func New(root *spec.Component, table *ucd.Table) (Chain, error) {
	var chain Chain
	err := spec.Each("normalizer", root, "normalizers", func(c *spec.Component) error {
		s, err := newStage(c, table)
		chain = append(chain, s)
		return err
	})
	return chain, err
}

func newStage(c *spec.Component, table *ucd.Table) (stage, error) {
	switch c.Type {
	case "BertNormalizer":
		options := bertOptions{CleanText: true, HandleChineseChars: true, Lowercase: true}
		err := c.Read(&options)
		return newBert(options, table), err
	case "NFD":
		return form{table: table, kinds: ucd.Canonical}.run, c.None()
	case "NFKD":
		return form{table: table, kinds: ucd.Canonical | ucd.Compatible}.run, c.None()
	case "NFC":
		return form{table: table, kinds: ucd.Canonical, compose: true}.run, c.None()
	case "NFKC":
		return form{table: table, kinds: ucd.Canonical | ucd.Compatible, compose: true}.run, c.None()
	case "Lowercase":
		return newMapper(mapping{lower: true}, table).run, c.None()
	case "StripAccents":
		return newMapper(mapping{drop: ucd.Mark}, table).run, c.None()
	case "Nmt":
		return nmt, c.None()
	case "ByteLevel":
		return func(_ *Work, dst, src *aligned.Text) error {
			bytelevel.Spell(dst, src, 0, len(src.Bytes))
			return nil
		}, c.None()
	case "Strip":
		return newStrip(c)
	case "Prepend":
		var o struct {
			Prepend string `json:"prepend"`
		}
		return func(_ *Work, dst, src *aligned.Text) error {
			dst.Put(o.Prepend, src, 0)
			dst.Copy(src, 0, len(src.Bytes))
			return nil
		}, c.Read(&o)
	case "Replace":
		re, content, err := c.Replace()
		return func(w *Work, dst, src *aligned.Text) error {
			return w.Matcher.Replace(dst, src, re, content, w.Limit)
		}, err
	case "Precompiled":
		return newCharsmap(c)
	}
	return nil, spec.ErrUnknown
}

func newStrip(c *spec.Component) (stage, error) {
	var o struct {
		Left  bool `json:"strip_left"`
		Right bool `json:"strip_right"`
	}
	table := ucd.Load()
	return func(_ *Work, dst, src *aligned.Text) error {
		start := 0
		end := len(src.Bytes)
		if o.Left {
			start = table.Skip(src.Bytes, 0, ucd.Space)
		}
		if o.Right {
			end = table.SkipBack(src.Bytes, start, end, ucd.Space)
		}
		dst.Copy(src, start, end)
		return nil
	}, c.Read(&o)
}

// nmt is SentencePiece's clean-up for translation models.
func nmt(_ *Work, dst, src *aligned.Text) error {
	for i, r := range string(src.Bytes) {
		switch r {
		case '\t', '\n', '\f', '\r', 0x1680, 0x200B, 0x200C, 0x200D, 0x200E, 0x200F, 0x2028, 0x2029, 0x2581, 0xFEFF, 0xFFFD:
			dst.Put(" ", src, i)
		case 0x7F, 0x8F, 0x9F:
		default:
			if r == 0 || r >= ' ' {
				dst.PutRune(r, src, i)
			}
		}
	}
	return nil
}
