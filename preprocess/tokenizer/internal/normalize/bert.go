package normalize

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/aligned"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/ucd"
)

// mapping says how to rewrite each character on its own. The changes apply in the order of the fields.
type mapping struct {
	clean     bool      // drop control characters, and make all white space ' '
	spaceOut  bool      // put spaces around ideographs
	decompose ucd.Class // zero, or ucd.Canonical
	drop      ucd.Class
	lower     bool
}

// mapper applies a mapping, with tables that let it pass quickly over the characters that stay as they are.
type mapper struct {
	mapping
	table    *ucd.Table
	affected ucd.Class // a character with none of these facts stays as it is
	ascii    [256]byte // what an ASCII byte becomes, or zero where one byte cannot say
}

func newMapper(m mapping, table *ucd.Table) *mapper {
	p := &mapper{mapping: m, table: table, affected: m.decompose | m.drop}
	if m.clean {
		p.affected |= ucd.Control | ucd.Space
	}
	if m.spaceOut {
		p.affected |= ucd.Ideograph
	}
	if m.decompose != 0 {
		p.affected |= ucd.Combining
	}
	if m.lower {
		p.affected |= ucd.Upper
	}
	for r := range rune(utf8.RuneSelf) {
		if out, _ := p.appendChar(new(Work), nil, r); len(out) == 1 {
			p.ascii[r] = out[0]
		}
	}
	return p
}

// appendChar appends what r becomes. It fails if that includes a mark which a decomposition may have to reorder.
func (p *mapper) appendChar(w *Work, dst []byte, r rune) ([]byte, bool) {
	class := p.table.Class(r)
	switch {
	case p.clean && class&ucd.Control != 0:
		return dst, true
	case p.clean && class&ucd.Space != 0:
		return append(dst, ' '), true
	}
	spaced := p.spaceOut && class&ucd.Ideograph != 0
	if spaced {
		dst = append(dst, ' ')
	}
	w.runes = p.table.AppendDecomposed(w.runes[:0], r, p.decompose)
	for _, part := range w.runes {
		switch class := p.table.Class(part); {
		case class&p.drop != 0:
		case class&ucd.Combining != 0 && p.decompose != 0:
			return dst, false
		case class&ucd.Upper != 0 && p.lower:
			for _, lower := range p.table.Lower(part) {
				dst = utf8.AppendRune(dst, lower)
			}
		default:
			dst = utf8.AppendRune(dst, part)
		}
	}
	if spaced {
		dst = append(dst, ' ')
	}
	return dst, true
}

// mapPrintable maps printable ASCII eight bytes at a time, and returns how many it has taken. No mapping does more to those
// than to lower them.
func (p *mapper) mapPrintable(out, in []byte) (taken int) {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	var lowers uint64
	if p.lower {
		lowers = tops
	}
	for ; taken+8 <= len(in); taken += 8 {
		eight := binary.LittleEndian.Uint64(in[taken:])
		// The top bit of each byte of a sum says whether that byte is at least some value.
		seven := eight &^ tops
		upper := (seven + (0x80-'A')*ones) &^ (seven + (0x7F-'Z')*ones) & lowers
		binary.LittleEndian.PutUint64(out[taken:], eight|upper>>2)
		if others := (eight | (seven + ones) | ^(seven + (0x80-' ')*ones)) & tops; others != 0 {
			return taken + bits.TrailingZeros64(others)/8
		}
	}
	return taken
}

// rewrite maps a whole text, and fails as appendChar does.
func (p *mapper) rewrite(w *Work, dst, src *aligned.Text) bool {
	in := src.Bytes
	for i := 0; i < len(in); {
		// First the run that keeps its length, which is most text.
		start := i
		done := len(dst.Bytes)
		dst.Bytes = slices.Grow(dst.Bytes, len(in)-i)
		out := dst.Bytes[done : done+len(in)-i]
		r := rune(0)
		n := 0
		for i < len(in) {
			if c := p.ascii[in[i]]; c != 0 {
				out[i-start] = c
				i++
				i += p.mapPrintable(out[i-start:], in[i:])
				continue
			}
			r, n = ucd.Decode(in, i)
			if p.table.Class(r)&p.affected != 0 {
				break
			}
			for end := i + n; i < end; i++ {
				out[i-start] = in[i]
			}
		}
		dst.Bytes = dst.Bytes[:done+i-start]
		if dst.Tracked {
			dst.Origins = append(dst.Origins, src.Origins[start:i]...)
		}
		if i == len(in) {
			break
		}
		var ok bool
		dst.Bytes, ok = p.appendChar(w, dst.Bytes, r)
		if !ok {
			return false
		}
		dst.Attribute(src, i)
		i += n
	}
	return true
}

// run is the stage of a mapper that does not decompose, and so cannot fail.
func (p *mapper) run(w *Work, dst, src *aligned.Text) error {
	p.rewrite(w, dst, src)
	return nil
}

// bertOptions are the options of a BertNormalizer.
type bertOptions struct {
	CleanText          bool  `json:"clean_text"`
	HandleChineseChars bool  `json:"handle_chinese_chars"`
	StripAccents       *bool `json:"strip_accents"` // nil follows Lowercase
	Lowercase          bool  `json:"lowercase"`
}

// newBert returns BERT's normalizer.
func newBert(o bertOptions, table *ucd.Table) stage {
	m := mapping{clean: o.CleanText, spaceOut: o.HandleChineseChars, lower: o.Lowercase}
	stripsAccents := o.Lowercase
	if o.StripAccents != nil {
		stripsAccents = *o.StripAccents
	}
	if !stripsAccents {
		return newMapper(m, table).run
	}
	m.decompose = ucd.Canonical
	m.drop = ucd.Accent
	onePass := newMapper(m, table)
	before := newMapper(mapping{clean: m.clean, spaceOut: m.spaceOut}, table)
	nfd := form{table: table, kinds: ucd.Canonical}
	after := newMapper(mapping{drop: m.drop, lower: m.lower}, table)
	return func(w *Work, dst, src *aligned.Text) error {
		if onePass.rewrite(w, dst, src) {
			return nil
		}
		// The order of marks matters in this text, so take the steps one by one.
		dst.Reset(src.Tracked)
		w.spare.Reset(src.Tracked)
		before.rewrite(w, dst, src)
		nfd.rewrite(w, &w.spare, dst)
		dst.Reset(src.Tracked)
		return after.run(w, dst, &w.spare)
	}
}
