package normalize

import (
	"bytes"
	"encoding/binary"
	"errors"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/aligned"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/spec"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/ucd"
)

// wholeCluster is the length from which the reference maps a grapheme cluster character by character.
const wholeCluster = 6

// charsmap is SentencePiece's table of rules: a double-array trie whose leaves point into a list of replacements.
type charsmap struct {
	units        []uint32
	replacements []byte // each ends with a zero
	graphemes    *ucd.Graphemes
	kept         [256]bool // the ASCII bytes that have no rule
}

func newCharsmap(c *spec.Component) (stage, error) {
	var o struct {
		Data []byte `json:"precompiled_charsmap"`
	}
	if err := c.Read(&o); err != nil {
		return nil, err
	}
	damaged := errors.New("precompiled_charsmap is empty or damaged")
	if len(o.Data) < 8 {
		return nil, damaged
	}
	size := int64(binary.LittleEndian.Uint32(o.Data))
	data := o.Data[4:]
	if size == 0 || size%4 != 0 || size > int64(len(data)) || !utf8.Valid(data[size:]) {
		return nil, damaged
	}
	m := &charsmap{
		units:        make([]uint32, size/4),
		replacements: append(bytes.Clone(data[size:]), 0),
		graphemes:    ucd.LoadGraphemes(),
	}
	for i := range m.units {
		m.units[i] = binary.LittleEndian.Uint32(data[4*i:])
	}
	if !m.leavesAreValid() {
		return nil, damaged
	}
	for b := range byte(utf8.RuneSelf) {
		_, found := m.lookup([]byte{b})
		m.kept[b] = !found && b != '\r'
	}
	return m.run, nil
}

// leavesAreValid reports whether every leaf is within the trie and points at a character, which lookup relies on.
func (m *charsmap) leavesAreValid() bool {
	for i, unit := range m.units {
		if unit&isValue != 0 || unit&hasValue == 0 {
			continue
		}
		leaf := uint32(i) ^ children(unit)
		if int64(leaf) >= int64(len(m.units)) {
			return false
		}
		if at := m.units[leaf] &^ isValue; int(at) >= len(m.replacements) || !utf8.RuneStart(m.replacements[at]) {
			return false
		}
	}
	return true
}

// The flags of a unit of the trie.
const (
	isValue  = 1 << 31 // the unit is a leaf, and its other bits are an offset in replacements
	hasValue = 1 << 8  // the unit has a leaf among its children
)

// children returns what to xor a unit's place with, to reach its block of children.
func children(unit uint32) uint32 { return unit >> 10 << (unit & 0x200 >> 6) }

// lookup returns the replacement of the shortest rule that text starts with.
func (m *charsmap) lookup(text []byte) ([]byte, bool) {
	at := children(m.units[0])
	for _, b := range text {
		at ^= uint32(b)
		if b == 0 || int(at) >= len(m.units) || m.units[at]&(isValue|0xFF) != uint32(b) {
			break
		}
		unit := m.units[at]
		at ^= children(unit)
		if unit&hasValue != 0 {
			rest := m.replacements[m.units[at]&^isValue:]
			return rest[:bytes.IndexByte(rest, 0)], true
		}
	}
	return nil, false
}

func (m *charsmap) run(w *Work, dst, src *aligned.Text) error {
	in := src.Bytes
	done := 0
	w.consumed = w.consumed[:0]
	replace := func(start, end int) bool {
		with, found := m.lookup(in[start:end])
		if found {
			w.appendKept(dst, in[done:start])
			w.appendReplaced(dst, in[start:end], with)
			done = end
		}
		return found
	}
	for i := 0; i < len(in); {
		// An ASCII byte is a whole cluster unless a wider character follows it.
		if m.kept[in[i]] && (i+1 == len(in) || in[i+1] < utf8.RuneSelf) {
			i++
			continue
		}
		_, n := ucd.Decode(in, i)
		end := m.graphemes.End(in, i)
		if end-i < wholeCluster { // a short cluster is tried whole, before its characters are
			replaced := replace(i, end)
			if replaced || i+n == end {
				i = end
			}
		}
		for ; i < end && len(dst.Bytes) <= w.Limit; i += n {
			_, n = ucd.Decode(in, i)
			replace(i, i+n)
		}
		if len(dst.Bytes) > w.Limit {
			return aligned.ErrGrowth
		}
	}
	w.appendKept(dst, in[done:])
	dst.Realign(src, w.consumed)
	return nil
}

// appendKept appends text that no rule changed.
func (w *Work) appendKept(dst *aligned.Text, text []byte) {
	dst.Bytes = append(dst.Bytes, text...)
	if dst.Tracked {
		for range utf8.RuneCount(text) {
			w.consumed = append(w.consumed, 1)
		}
	}
}

// appendReplaced appends a replacement, whose characters stand for the old ones in turn. Old ones that are left over go to
// the last character written. At the start of a text there is none, and later offsets shift as the reference's do.
func (w *Work) appendReplaced(dst *aligned.Text, old, with []byte) {
	dst.Bytes = append(dst.Bytes, with...)
	if !dst.Tracked {
		return
	}
	left := int32(utf8.RuneCount(old))
	for range utf8.RuneCount(with) {
		w.consumed = append(w.consumed, min(left, 1))
		left = max(left-1, 0)
	}
	if len(w.consumed) > 0 {
		w.consumed[len(w.consumed)-1] += left
	}
}
