package model

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/aligned"
)

// The bounds of the cache of words, which come to about 6 MB. When one is reached, it starts again.
const (
	minSlots, maxSlots = 1 << 8, 1 << 16
	maxCachedTokens    = 1 << 18
	maxCachedText      = 1 << 20
	maxCachedWord      = 48
)

// Work is the memory of one model's runs, with the words that they have seen. It serves one goroutine at a time.
type Work struct {
	// The tokens of the cached words, and after those the tokens of the current word.
	ids   []int32
	spans []aligned.Span
	kept  int

	slots []cached
	count int
	mix   key // random, so that no text can be made to collide
	words []byte
	sink  uint32 // keeps the compiler from dropping the reads of Expect

	spelling aligned.Text
	key      []byte
	symbols  []symbol
	heap     heap
	short    [shortPart + 2]shortSymbol
	paths    []path
}

// key is a short word, with its length in the last byte. For a longer one it is a hash, and the length
// above the place of the word in Work.words. It is zero in a free slot.
type key struct{ lo, hi uint64 }

const shortWord = 15

// cached takes half a cache line, which for most words is all that finding their ids reads.
type cached struct {
	key
	first, count uint32   // of its tokens
	ids          [2]int32 // the same again, if there are no more
}

func shortKey(word []byte) key {
	n := uint(len(word))
	if cap(word) < 16 {
		var padded [16]byte
		word = padded[:copy(padded[:], word)]
	}
	word = word[:16]
	lo := binary.LittleEndian.Uint64(word) & (1<<(8*n) - 1)
	hi := binary.LittleEndian.Uint64(word[8:]) & (1<<(8*(max(n, 8)-8)) - 1)
	return key{lo, hi | uint64(n)<<56}
}

// place returns the first slot to try for a key.
func (w *Work) place(k key) uint64 {
	if k.hi>>56 > shortWord {
		return k.lo
	}
	hi, lo := bits.Mul64(k.lo^w.mix.lo, k.hi^w.mix.hi)
	return (hi ^ lo) * golden >> 32
}

// slot returns the slot that has the word, or else the free one where it belongs, with the key for that.
func (w *Work) slot(seed maphash.Seed, word []byte) (*cached, key) {
	mask := uint64(len(w.slots) - 1)
	if len(word) <= shortWord {
		k := shortKey(word)
		for i := w.place(k); ; i++ {
			if s := &w.slots[i&mask]; s.key == k || s.hi == 0 {
				return s, k
			}
		}
	}
	k := key{maphash.Bytes(seed, word), uint64(len(word))<<56 | uint64(len(w.words))}
	for i := w.place(k); ; i++ {
		s := &w.slots[i&mask]
		if s.hi == 0 || s.lo == k.lo && s.hi>>56 == k.hi>>56 && bytes.HasPrefix(w.words[uint32(s.hi):], word) {
			return s, k
		}
	}
}

func (w *Work) emit(id int32, start, end int) {
	w.ids, w.spans = append(w.ids, id), append(w.spans, aligned.Span{Start: int32(start), End: int32(end)})
}

func (w *Work) rewind(n int) { w.ids, w.spans = w.ids[:n], w.spans[:n] }

// Expect says that some words of a text are about to be looked up. Reading their slots all at once lets the
// processor wait for memory once, instead of once a word.
func (w *Work) Expect(text []byte, words []aligned.Span) {
	if len(w.slots) < maxSlots/4 {
		return
	}
	var places [Batch]uint32
	mask := uint64(len(w.slots) - 1)
	for i, word := range words {
		places[i] = uint32(w.place(shortKey(text[word.Start:min(word.End, word.Start+shortWord)])) & mask)
	}
	sum := uint32(0)
	for _, at := range places[:len(words)] {
		sum += w.slots[at].count
	}
	w.sink = sum
}

// Batch is the most words that Expect takes.
const Batch = 32

// Tokens returns the ids of a word, which must not be empty, and their ranges in it. Both last until the next call.
func (m *Model) Tokens(w *Work, word []byte) ([]int32, []aligned.Span, error) {
	if len(word) > maxCachedWord {
		w.rewind(w.kept)
		err := m.split(w, word)
		return w.ids[w.kept:], w.spans[w.kept:], err
	}
	if w.count*4 >= len(w.slots)*3 || w.kept > maxCachedTokens || len(w.words) > maxCachedText {
		w.makeRoom()
	}
	s, k := w.slot(m.seed, word)
	if s.hi == 0 {
		w.rewind(w.kept)
		if err := m.split(w, word); err != nil {
			return nil, nil, err
		}
		*s = cached{key: k, first: uint32(w.kept), count: uint32(len(w.ids) - w.kept)}
		copy(s.ids[:], w.ids[w.kept:])
		if w.count, w.kept = w.count+1, len(w.ids); len(word) > shortWord {
			w.words = append(w.words, word...)
		}
	}
	end := s.first + s.count
	if s.count <= uint32(len(s.ids)) {
		return s.ids[:s.count], w.spans[s.first:end], nil
	}
	return w.ids[s.first:end], w.spans[s.first:end], nil
}

// makeRoom grows the cache, or else empties it.
func (w *Work) makeRoom() {
	if len(w.slots) == maxSlots || w.count*4 < len(w.slots)*3 {
		clear(w.slots)
		w.words, w.count, w.kept = w.words[:0], 0, 0
		return
	}
	old := w.slots
	w.slots, w.mix = make([]cached, max(minSlots, 4*len(old))), key{rand.Uint64(), rand.Uint64()}
	// Growing these along with the slots leaves less garbage than appending would.
	room := len(w.slots) * (maxCachedTokens / maxSlots)
	w.ids, w.spans = slices.Grow(w.ids, room), slices.Grow(w.spans, room)
	mask := uint64(len(w.slots) - 1)
	for _, moved := range old {
		for i := w.place(moved.key); moved.hi != 0; i++ {
			if s := &w.slots[i&mask]; s.hi == 0 {
				*s = moved
				break
			}
		}
	}
}

// Part returns the length of the first part of a word that gives the same tokens on its own.
// It lets the cache serve models that take a whole text as one word.
func (m *Model) Part(word []byte) int {
	if m.mark == nil {
		return len(word)
	}
	return partEnd(word, m.mark)
}

// partEnd returns the place of the first mark that follows other text, or else the length of the text.
func partEnd(text, mark []byte) int {
	rest := text
	for bytes.HasPrefix(rest, mark) {
		rest = rest[len(mark):]
	}
	if i := bytes.Index(rest, mark); i >= 0 {
		return len(text) - len(rest) + i
	}
	return len(text)
}
