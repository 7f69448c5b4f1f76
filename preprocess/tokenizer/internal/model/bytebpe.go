package model

import (
	"slices"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/bytelevel"
)

// byteBPE is BPE for a byte-level vocabulary, on words that are not spelled out.
type byteBPE struct {
	*bpe
	ids [256]int32
	// joinable has a bit for each two bytes that some merge puts side by side. Between any others a word
	// falls into parts that are merged on their own.
	joinable [1 << 16 / 64]uint64
	first    [1 << 16]uint32 // the rank of the merge of two bytes that are joinable
	spelled  algorithm       // for a word with a byte that has no token
	gaps     bool            // whether there are such bytes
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
		m.first[both] = b.merges.rank(m.ids[x]&noID, m.ids[y]&noID)
	}
	m.gaps = slices.Min(m.ids[:]) < 0
	return m
}

func (m *byteBPE) split(w *Work, word []byte) error {
	if m.whole {
		w.key = w.key[:0]
		for _, c := range word {
			w.key = utf8.AppendRune(w.key, bytelevel.Char(c))
		}
		if id := m.ID(w.key); id >= 0 {
			w.emit(id, 0, len(word))
			return nil
		}
	}
	for i := 0; m.gaps && i < len(word); i++ {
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
		case end-start == 2 && m.first[twoBytes(word, start)] != noRank: // Many alphabets have two bytes a letter.
			w.emit(m.merges.id(m.first[twoBytes(word, start)]), start, end)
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

func twoBytes(word []byte, i int) uint16 { return uint16(word[i])<<8 | uint16(word[i+1]) }

// shortPart is the number of bytes up to which looking through all candidates beats keeping them in a heap.
const shortPart = 62

const places, noCandidate = shortPart + 2, noRank * (shortPart + 2)

// shortSymbols have the places 1 to n, in a linked list between two that never merge.
// A candidate is the guessed rank of a symbol's merge with the next, above its place.
type shortSymbols struct {
	candidates [places + 4]uint32
	ids        [places]int32
	prev, next [places]uint8
}

var unmerged = func() (s shortSymbols) {
	for i := range places {
		s.prev[i] = uint8(i - 1)
		s.next[i] = uint8(i + 1)
	}
	return s
}()

// least returns the first candidate. Inlined where that leads to an address, each min would become a branch.
//
//go:noinline
func (s *shortSymbols) least(n uint32) uint32 {
	least := uint32(noCandidate)
	for i := uint32(1); i < n; i += 4 {
		c := (*[4]uint32)(s.candidates[i%places:])
		least = min(least, min(min(c[0], c[1]), min(c[2], c[3])))
	}
	return least
}

// mergeShort is merge for a short part that starts at a byte of its word.
func (m *byteBPE) mergeShort(w *Work, part []byte, start int) {
	s := &w.short
	n := uint32(len(part))
	table := m.merges
	s.prev = unmerged.prev
	s.next = unmerged.next
	for i := uint32(1); i < n; i++ {
		s.ids[i%places] = m.ids[part[i-1]]
		s.candidates[i%places] = m.first[twoBytes(part, int(i-1))]*places + i
	}
	s.ids[0], s.ids[n], s.ids[n+1] = noID, m.ids[part[n-1]], noID
	*(*[4]uint32)(s.candidates[n:]) = [4]uint32{noCandidate, noCandidate, noCandidate, noCandidate}
	for least := s.least(n); least < noCandidate; least = s.least(n) {
		at := least % places
		rank := least / places
		before := s.prev[at] % places
		right := s.next[at] % places
		if !table.is(rank, s.ids[at], s.ids[right]) {
			s.candidates[at] = noCandidate
			continue
		}
		id := table.id(rank)
		after := s.next[right] % places
		s.ids[at] = id
		s.next[at] = after
		s.prev[after] = uint8(at)
		s.candidates[right] = noCandidate
		s.candidates[at] = table.guess(id, s.ids[after])*places + at
		s.candidates[before] = table.guess(s.ids[before], id)*places + uint32(before)
	}
	for i := uint8(1); uint32(i) <= n; i = s.next[i%places] {
		w.emit(s.ids[i%places], start+int(i)-1, start+int(s.next[i%places])-1)
	}
}
