package model

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/bytelevel"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/ucd"
)

type bpe struct {
	*Vocab
	merges         pairs // two ids to the rank of their merge and to its id
	prefix, suffix string
	unknown        int32 // or -1, and then unknown characters vanish
	lacks          error // of an unknown token that is named but not there
	fuse, whole    bool
	fallback       *fallback
}

// symbol is a token of a word that is being merged, in a linked list.
type symbol struct {
	id, size   int32
	merged     int32 // the id of its merge with the next symbol, if they have one
	prev, next int32
}

func (m *Model) bpe(c *Config, rawBytes bool) error {
	switch {
	case c.Merges == nil:
		return errors.New("merges is missing")
	case c.Dropout != nil && *c.Dropout != 0:
		return errors.New(`the option "dropout" is not implemented: it is for training, so set it to null`)
	}
	b := &bpe{Vocab: m.Vocab, prefix: c.Prefix, suffix: c.Suffix, unknown: -1, fuse: c.FuseUnknown, whole: c.IgnoreMerges}
	if c.ByteFallback {
		b.fallback = m.fallback()
	}
	plain := c.Prefix+c.Suffix == ""
	switch m.split = b.split; {
	case rawBytes && plain:
		m.split = b.splitBytes()
	case rawBytes:
		m.split = spelled(b.split)
	}
	if c.Unknown != nil {
		if b.unknown = m.ID([]byte(*c.Unknown)); b.unknown < 0 {
			// Some files name one that they lack, and never need it.
			b.lacks = fmt.Errorf("the text needs the unknown token %.40q, which is not in the vocabulary", *c.Unknown)
		}
	}
	if !rawBytes && plain && !b.whole && b.unknown >= 0 {
		m.mark = b.wordMark(&c.Vocab.tokens)
	}
	return b.index(c.Merges)
}

func (b *bpe) index(merges *Merges) error {
	b.merges = newPairs(len(merges.ends) / 2)
	var joined []byte
	for rank := range len(merges.ends) / 2 {
		left, right := merges.at(2*rank), merges.at(2*rank+1)
		joined = append(append(joined[:0], left...), right[min(len(b.prefix), len(right)):]...)
		x, y, id := b.ID(left), b.ID(right), b.ID(joined)
		if min(x, y, id) < 0 {
			return fmt.Errorf("the merge of %.40q and %.40q has a token that is not in the vocabulary", left, right)
		}
		slot, _ := b.merges.claim(pairKey(x, y))
		slot.x, slot.y = int32(rank), id
	}
	return nil
}

// wordMark returns SentencePiece's mark for a space, if no merge can join it to a word before it.
func (b *bpe) wordMark(tokens *list) []byte {
	mark := []byte("▁")
	if b.ID(mark) < 0 {
		return nil
	}
	for i := range tokens.ends {
		if token := tokens.at(i); partEnd(token, mark) < len(token) {
			return nil
		}
	}
	return mark
}

// splitBytes returns the algorithm for words that are not spelled out. One with a byte that has no token takes the long way.
func (b *bpe) splitBytes() algorithm {
	var ids [256]int32
	for i := range ids {
		ids[i] = b.ID(utf8.AppendRune(nil, bytelevel.Char(byte(i))))
	}
	long := spelled(b.split)
	return func(w *Work, word []byte) error {
		if b.whole {
			w.key = w.key[:0]
			for _, c := range word {
				w.key = utf8.AppendRune(w.key, bytelevel.Char(c))
			}
			if id := b.ID(w.key); id >= 0 {
				w.emit(id, 0, len(word))
				return nil
			}
		}
		w.symbols = slices.Grow(w.symbols[:0], len(word))[:len(word)]
		for i, c := range word {
			if w.symbols[i] = (symbol{id: ids[c], size: 1}); ids[c] < 0 {
				return long(w, word)
			}
		}
		b.merge(w, len(word))
		return nil
	}
}

func (b *bpe) split(w *Work, word []byte) error {
	if b.whole {
		if id := b.ID(word); id >= 0 {
			w.emit(id, 0, len(word))
			return nil
		}
	}
	w.symbols = w.symbols[:0]
	unknown := 0 // bytes that wait to become the unknown token
	flush := func() {
		if unknown > 0 {
			w.symbols, unknown = append(w.symbols, symbol{id: b.unknown, size: int32(unknown)}), 0
		}
	}
	for i := 0; i < len(word); {
		_, n := ucd.Decode(word, i)
		if w.key = w.key[:0]; i > 0 {
			w.key = append(w.key, b.prefix...)
		}
		w.key = append(w.key, word[i:i+n]...)
		if i += n; i == len(word) {
			w.key = append(w.key, b.suffix...)
		}
		switch id := b.ID(w.key); {
		case id >= 0:
			flush()
			w.symbols = append(w.symbols, symbol{id: id, size: int32(n)})
		case b.fallback.covers(w.key):
			for _, c := range w.key {
				w.symbols = append(w.symbols, symbol{id: b.fallback[c], size: 1})
			}
		case b.lacks != nil:
			return b.lacks
		case b.unknown >= 0:
			if !b.fuse {
				flush()
			}
			unknown += n
		}
	}
	flush()
	b.merge(w, len(word))
	return nil
}

const (
	noMerge = math.MaxUint64
	// scanLimit is the number of symbols up to which looking through all of them beats keeping a heap.
	scanLimit = 48
)

// candidate returns the rank of the merge of two symbols above the place of the left one, so that
// the least candidate is the one to take. It notes the merge's id in the left symbol.
func (b *bpe) candidate(symbols []symbol, left, right int32) uint64 {
	merge := b.merges.slot(pairKey(symbols[left].id, symbols[right].id))
	if merge.key == 0 {
		return noMerge
	}
	symbols[left].merged = merge.y
	return uint64(merge.x)<<32 | uint64(left)
}

// merge joins the symbols of a word of so many bytes, the lowest rank first and then the leftmost, and emits them.
func (b *bpe) merge(w *Work, size int) {
	symbols, n := w.symbols, int32(len(w.symbols))
	w.ranks = slices.Grow(w.ranks[:0], len(symbols))[:n]
	ranks := w.ranks // the present candidate of each symbol
	for i := range n {
		symbols[i].prev, symbols[i].next, ranks[i] = i-1, i+1, noMerge
		if i+1 < n {
			ranks[i] = b.candidate(symbols, i, i+1)
		}
	}
	long := n > scanLimit
	if w.heap = w.heap[:0]; long {
		for _, rank := range ranks {
			w.heap.push(rank)
		}
	}
	for {
		least := uint64(noMerge)
		if long {
			least = w.heap.pop()
		} else {
			for _, rank := range ranks {
				least = min(least, rank)
			}
		}
		if least == noMerge {
			break
		}
		i := int32(least)
		if ranks[i] != least {
			continue // The heap kept a candidate that has since changed.
		}
		left, gone := &symbols[i], symbols[i].next
		left.id, left.size, left.next = left.merged, left.size+symbols[gone].size, symbols[gone].next
		ranks[i], ranks[gone] = noMerge, noMerge
		if left.next < n {
			symbols[left.next].prev = i
			ranks[i] = b.candidate(symbols, i, left.next)
		}
		if left.prev >= 0 {
			ranks[left.prev] = b.candidate(symbols, left.prev, i)
		}
		if long {
			w.heap.push(ranks[i])
			if left.prev >= 0 {
				w.heap.push(ranks[left.prev])
			}
		}
	}
	for i, at := int32(0), 0; i < n; i = symbols[i].next {
		// The fallback bytes of a prefix or a suffix count as text, and may run past the word.
		end := at + int(symbols[i].size)
		w.emit(symbols[i].id, min(at, size-1), min(end, size))
		at = end
	}
}

// heap is a min-heap of candidates. Those of container/heap would each be allocated.
type heap []uint64

func (h *heap) push(x uint64) {
	if x == noMerge {
		return
	}
	*h = append(*h, x)
	s, i := *h, len(*h)-1
	for ; i > 0 && s[(i-1)/2] > x; i = (i - 1) / 2 {
		s[i] = s[(i-1)/2]
	}
	s[i] = x
}

func (h *heap) pop() uint64 {
	s, n := *h, len(*h)-1
	if n < 0 {
		return noMerge
	}
	least, x, i := s[0], s[n], 0
	for child := 1; child < n; i, child = child, 2*child+1 {
		if child+1 < n && s[child+1] < s[child] {
			child++
		}
		if x <= s[child] {
			break
		}
		s[i] = s[child]
	}
	s[i], *h = x, s[:n]
	return least
}
