package model

import (
	"slices"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/bytelevel"
)

// byteBPE is BPE for a byte-level vocabulary, on words that are not spelled out.
type byteBPE struct {
	*bpe
	ids [256]int32 // by byte; -1 for a byte that has no token
	// joinable has a bit for each two bytes that some merge puts side by side. Between any others a word
	// falls into parts that are merged on their own.
	joinable [1 << 16 / 64]uint64
	pairRank [1 << 16]uint32 // the rank of the merge of two bytes that are joinable
	spelled  algorithm       // for a word with a byte that has no token
	hasGaps  bool            // whether some byte has no token
}

func newByteBPE(b *bpe, merges *Merges) *byteBPE {
	m := &byteBPE{bpe: b, spelled: spelled(b.split)}
	for i := range m.ids {
		m.ids[i] = b.ID(utf8.AppendRune(nil, bytelevel.Char(byte(i))))
	}
	for i := 0; i < len(merges.ends); i += 2 {
		last, _ := utf8.DecodeLastRune(merges.at(i))
		first, _ := utf8.DecodeRune(merges.at(i + 1))
		x := bytelevel.Byte(last)
		y := bytelevel.Byte(first)
		if min(x, y) < 0 {
			continue
		}
		both := x<<8 | y
		m.joinable[both/64] |= 1 << (both % 64)
		m.pairRank[both] = b.merges.rank(m.ids[x]&noID, m.ids[y]&noID)
	}
	m.hasGaps = slices.Min(m.ids[:]) < 0
	return m
}

// split cuts a word between bytes that are not joinable, and merges each part in the way that is fastest for its length.
func (m *byteBPE) split(w *Work, word []byte) error {
	if m.ignoreMerges {
		if id := m.wholeID(w, word); id >= 0 {
			w.emit(id, 0, len(word))
			return nil
		}
	}
	for i := 0; m.hasGaps && i < len(word); i++ {
		if m.ids[word[i]] < 0 {
			return m.spelled(w, word)
		}
	}
	for start, end := 0, 1; start < len(word); start, end = end, end+1 {
		for ; end < len(word); end++ {
			if both := twoBytes(word, end-1); m.joinable[both/64]>>(both%64)&1 == 0 {
				break
			}
		}
		switch {
		case end-start == 1:
			w.emit(m.ids[word[start]], start, end)
		case end-start == 2 && m.pairRank[twoBytes(word, start)] != noRank: // Many alphabets have two bytes a letter.
			w.emit(m.merges.id(m.pairRank[twoBytes(word, start)]), start, end)
		case end-start <= shortPart:
			m.mergeShort(w, word[start:end], start)
		default:
			w.symbols = w.symbols[:0]
			for _, c := range word[start:end] {
				w.symbols = append(w.symbols, symbol{id: m.ids[c], size: 1})
			}
			m.merge(w, start, end)
		}
	}
	return nil
}

// wholeID returns the id of the token that is all of a word, or -1.
func (m *byteBPE) wholeID(w *Work, word []byte) int32 {
	w.key = w.key[:0]
	for _, c := range word {
		w.key = utf8.AppendRune(w.key, bytelevel.Char(c))
	}
	return m.ID(w.key)
}

func twoBytes(word []byte, i int) uint16 { return uint16(word[i])<<8 | uint16(word[i+1]) }

// shortPart is the number of bytes up to which looking through all candidates beats keeping them in a heap.
const shortPart = 62

const (
	// shortSlots has room for a short part and a sentinel at each end. As a power of two, it makes each % a mask,
	// which also spares the bounds check.
	shortSlots  = shortPart + 2
	noCandidate = noRank * shortSlots
)

// shortSymbols are the symbols of a short part, at the positions 1 to n of a linked list between two sentinels.
// A candidate is the guessed rank of a symbol's merge with the next, times shortSlots, plus the symbol's position.
type shortSymbols struct {
	candidates [shortSlots + 4]uint32
	ids        [shortSlots]int32
	prev, next [shortSlots]uint8
}

// unmerged has the links of a part before any merge, which are faster to copy than to compute.
var unmerged = func() (s shortSymbols) {
	for i := range shortSlots {
		s.prev[i] = uint8(i - 1)
		s.next[i] = uint8(i + 1)
	}
	return s
}()

// least returns the candidate to merge first. It must not be inlined: where its result is used as an index, the
// compiler would turn each min into a branch.
//
//go:noinline
func (s *shortSymbols) least(n uint32) uint32 {
	least := uint32(noCandidate)
	for i := uint32(1); i < n; i += 4 {
		c := (*[4]uint32)(s.candidates[i%shortSlots:])
		least = min(least, min(min(c[0], c[1]), min(c[2], c[3])))
	}
	return least
}

// mergeShort is bpe.merge for a short part, which begins at the byte start of its word.
func (m *byteBPE) mergeShort(w *Work, part []byte, start int) {
	s := &w.short
	n := uint32(len(part))
	table := m.merges
	s.prev = unmerged.prev
	s.next = unmerged.next
	for i := uint32(1); i < n; i++ {
		s.ids[i%shortSlots] = m.ids[part[i-1]]
		s.candidates[i%shortSlots] = m.pairRank[twoBytes(part, int(i-1))]*shortSlots + i
	}
	s.ids[0] = noID
	s.ids[n] = m.ids[part[n-1]]
	s.ids[n+1] = noID
	*(*[4]uint32)(s.candidates[n:]) = [4]uint32{noCandidate, noCandidate, noCandidate, noCandidate}
	for least := s.least(n); least < noCandidate; least = s.least(n) {
		at := least % shortSlots
		rank := least / shortSlots
		before := s.prev[at] % shortSlots
		right := s.next[at] % shortSlots
		if !table.confirm(rank, s.ids[at], s.ids[right]) {
			s.candidates[at] = noCandidate
			continue
		}
		id := table.id(rank)
		after := s.next[right] % shortSlots
		s.ids[at] = id
		s.next[at] = after
		s.prev[after] = uint8(at)
		s.candidates[right] = noCandidate
		s.candidates[at] = table.guess(id, s.ids[after])*shortSlots + at
		s.candidates[before] = table.guess(s.ids[before], id)*shortSlots + uint32(before)
	}
	for i := uint8(1); uint32(i) <= n; i = s.next[i%shortSlots] {
		w.emit(s.ids[i%shortSlots], start+int(i)-1, start+int(s.next[i%shortSlots])-1)
	}
}
