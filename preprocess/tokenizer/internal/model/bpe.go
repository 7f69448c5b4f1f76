package model

import (
	"errors"
	"fmt"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/ucd"
)

// bpe is byte-pair encoding: a word starts as single characters, and neighbours merge in the order of the merges' ranks.
type bpe struct {
	*Vocab
	merges                    *mergeTable
	prefix, suffix            string
	unknown                   int32 // or -1, and then unknown characters vanish
	errUnknownMissing         error // not nil if the file names an unknown token that its vocabulary lacks
	fuseUnknown, ignoreMerges bool
	fallback                  *fallback
}

// symbol is a token of a word that is being merged, in a linked list.
type symbol struct {
	id, size   int32
	prev, next int32
	rank       uint32 // of its merge with the next
}

func (m *Model) bpe(c *Config, rawBytes bool) error {
	switch {
	case c.Merges == nil:
		return errors.New("merges is missing")
	case c.Dropout != nil && *c.Dropout != 0:
		return errors.New(`the option "dropout" is not implemented: it is for training, so set it to null`)
	}
	b := &bpe{
		Vocab:        m.Vocab,
		prefix:       c.Prefix,
		suffix:       c.Suffix,
		unknown:      -1,
		fuseUnknown:  c.FuseUnknown,
		ignoreMerges: c.IgnoreMerges,
	}
	if c.ByteFallback {
		b.fallback = m.fallback()
	}
	if c.Unknown != nil {
		b.unknown = m.ID([]byte(*c.Unknown))
		if b.unknown < 0 {
			// Some files name one that they lack, and never need it.
			b.errUnknownMissing = fmt.Errorf("the text needs the unknown token %.40q, which is not in the vocabulary",
				*c.Unknown)
		}
	}
	if err := b.index(c.Merges); err != nil {
		return err
	}
	plain := c.Prefix+c.Suffix == ""
	m.split = b.split
	switch {
	case rawBytes && plain:
		m.split = newByteBPE(b, c.Merges).split
	case rawBytes:
		m.split = spelled(b.split)
	case plain && !b.ignoreMerges && b.unknown >= 0:
		m.mark = b.wordMark(&c.Vocab.tokens)
	}
	return nil
}

// index builds the table of merges.
func (b *bpe) index(merges *Merges) error {
	count := len(merges.ends) / 2
	if b.Bound() >= noID || count >= noRank {
		return fmt.Errorf("it is larger than the limit of %d tokens and %d merges", noID-1, noRank-1)
	}
	keys := make([]uint64, count)
	ids := make([]int32, count)
	var joined []byte
	for rank := range count {
		left := merges.at(2 * rank)
		right := merges.at(2*rank + 1)
		joined = append(append(joined[:0], left...), right[min(len(b.prefix), len(right)):]...)
		leftID := b.ID(left)
		rightID := b.ID(right)
		id := b.ID(joined)
		if min(leftID, rightID, id) < 0 {
			return fmt.Errorf("the merge of %.40q and %.40q has a token that is not in the vocabulary", left, right)
		}
		keys[rank] = mergeKey(leftID, rightID)
		ids[rank] = id
	}
	b.merges = newMergeTable(keys, ids)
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

func (b *bpe) split(w *Work, word []byte) error {
	if b.ignoreMerges {
		if id := b.ID(word); id >= 0 {
			w.emit(id, 0, len(word))
			return nil
		}
	}
	w.symbols = w.symbols[:0]
	unknown := 0 // bytes that wait to become the unknown token
	flush := func() {
		if unknown > 0 {
			w.symbols = append(w.symbols, symbol{id: b.unknown, size: int32(unknown)})
			unknown = 0
		}
	}
	for i := 0; i < len(word); {
		_, n := ucd.Decode(word, i)
		w.key = w.key[:0]
		if i > 0 {
			w.key = append(w.key, b.prefix...)
		}
		w.key = append(w.key, word[i:i+n]...)
		i += n
		if i == len(word) {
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
		case b.errUnknownMissing != nil:
			return b.errUnknownMissing
		case b.unknown >= 0:
			if !b.fuseUnknown {
				flush()
			}
			unknown += n
		}
	}
	flush()
	b.merge(w, 0, len(word))
	return nil
}

// merge merges w.symbols, which stand for the bytes [start, end) of the word, and emits them. The lowest rank merges
// first, and then the leftmost: a candidate in the heap has its rank in the high half, and its position in the low half.
func (b *bpe) merge(w *Work, start, end int) {
	symbols := w.symbols
	n := int32(len(w.symbols))
	consider := func(i int32) {
		s := &symbols[i]
		s.rank = noRank
		if s.next < n {
			s.rank = b.merges.rank(s.id, symbols[s.next].id)
		}
		if s.rank != noRank {
			w.heap.push(uint64(s.rank)<<32 | uint64(i))
		}
	}
	for i := range n {
		symbols[i].prev = i - 1
		symbols[i].next = i + 1
		consider(i)
	}
	for len(w.heap) > 0 {
		least := w.heap.pop()
		i := int32(least)
		left := &symbols[i]
		if left.rank != uint32(least>>32) {
			continue // a stale candidate: the symbol or its neighbour has merged since
		}
		right := &symbols[left.next]
		left.id = b.merges.id(left.rank)
		left.size += right.size
		left.next = right.next
		right.rank = noRank
		consider(i)
		if left.next < n {
			symbols[left.next].prev = i
		}
		if left.prev >= 0 {
			consider(left.prev)
		}
	}
	for i := int32(0); i < n; i = symbols[i].next {
		// The fallback bytes of a prefix or a suffix count as text, and may run past the word.
		next := start + int(symbols[i].size)
		w.emit(symbols[i].id, min(start, end-1), min(next, end))
		start = next
	}
}
