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
		x, y := bytelevel.Byte(last), bytelevel.Byte(first)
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

// mergeShort is merge for a short part that starts at a byte of its word. Its symbols have the places 1 to n,
// between two that never merge. A candidate is a rank above a place.
func (m *byteBPE) mergeShort(w *Work, part []byte, start int) {
	const places, none = shortPart + 2, noRank * (shortPart + 2)
	s, n, table := &w.short, uint32(len(part)), m.merges
	for i := uint32(1); i < n; i++ {
		s[i%places] = shortSymbol{m.ids[part[i-1]], m.first[twoBytes(part, int(i-1))]*places + i, i - 1, i + 1}
	}
	s[0].id, s[n], s[n+1].id = noID, shortSymbol{m.ids[part[n-1]], none, n - 1, n + 1}, noID
	for live := s[1:n]; ; {
		least := uint32(none)
		for i := range live {
			least = min(least, live[i].candidate)
		}
		if least >= none {
			break
		}
		at, id := least%places, table.id(least/places)
		left := &s[at]
		right, before := &s[left.next%places], &s[left.prev%places]
		after := &s[right.next%places]
		left.id, left.next, after.prev, right.candidate = id, right.next, at, none
		left.candidate = table.rank(id, after.id)*places + at
		before.candidate = table.rank(before.id, id)*places + left.prev
	}
	for i := uint32(1); i <= n; i = s[i].next {
		w.emit(s[i].id, start+int(i)-1, start+int(s[i].next)-1)
	}
}

type shortSymbol struct {
	id                    int32
	candidate, prev, next uint32
}
