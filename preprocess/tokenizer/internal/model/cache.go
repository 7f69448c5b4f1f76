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

// The bounds of the cache of words, which come to about 6 MB. When one is reached, the cache is emptied.
const (
	minSlots        = 1 << 8
	maxSlots        = 1 << 16
	maxCachedTokens = 1 << 18
	maxCachedText   = 1 << 20
	maxCachedWord   = 48
)

// Work is the scratch memory of one model's runs, with a cache of the words that they have seen.
// A Work serves one goroutine at a time.
type Work struct {
	// The tokens of the cached words, and after those the tokens of the current word.
	ids          []int32
	spans        []aligned.Span
	cachedTokens int // how many of ids belong to cached words

	slots []cacheSlot
	count int    // of the slots in use
	mix   key    // random, so that no text can be made to collide
	words []byte // the text of the cached words that are too long for a key
	sink  uint32 // keeps the compiler from dropping the reads of prefetch

	// Scratch memory of the algorithms.
	spelling aligned.Text
	key      []byte
	symbols  []symbol
	heap     heap
	short    shortSymbols
	paths    []path
}

// key identifies a word in the cache, and is zero in a free slot. The top byte of hi is the word's length.
// A short word is the rest of the key itself. For a longer one, lo is a hash, and the rest of hi is its offset in Work.words.
type key struct{ lo, hi uint64 }

const (
	shortWord = 15        // the longest word that fits in a key
	noWord    = 1<<64 - 1 // no key has it as hi
	inlineIDs = 3         // the most ids that fit in a cacheSlot
)

// cacheSlot is one cached word. It takes half a cache line, and for most words a look-up reads nothing else.
type cacheSlot struct {
	key
	tokens uint32           // the index of the first token in Work.ids << 8 | the number of tokens
	ids    [inlineIDs]int32 // a copy of the ids, if they all fit
}

func (c *cacheSlot) count() uint32 { return c.tokens & 0xFF }

// shortKey returns the key of a short word. It reads 16 bytes at once, and masks out those past the word's end.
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

// hash returns the first slot to try for a key, before masking.
func (w *Work) hash(k key) uint64 {
	if k.hi>>56 > shortWord {
		return k.lo
	}
	hi, lo := bits.Mul64(k.lo^w.mix.lo, k.hi^w.mix.hi)
	return (hi ^ lo) * golden >> 32
}

// slot returns the slot that has the word, or else the free one where it belongs, with the key for that.
func (w *Work) slot(seed maphash.Seed, word []byte) (*cacheSlot, key) {
	mask := uint64(len(w.slots) - 1)
	if len(word) <= shortWord {
		k := shortKey(word)
		for i := w.hash(k); ; i++ {
			if s := &w.slots[i&mask]; s.key == k || s.hi == 0 {
				return s, k
			}
		}
	}
	k := key{maphash.Bytes(seed, word), uint64(len(word))<<56 | uint64(len(w.words))}
	for i := w.hash(k); ; i++ {
		s := &w.slots[i&mask]
		if s.hi == 0 {
			return s, k
		}
		if s.lo == k.lo && s.hi>>56 == k.hi>>56 && bytes.HasPrefix(w.words[uint32(s.hi):], word) {
			return s, k
		}
	}
}

func (w *Work) emit(id int32, start, end int) {
	w.ids = append(w.ids, id)
	w.spans = append(w.spans, aligned.Span{Start: int32(start), End: int32(end)})
}

func (w *Work) truncate(n int) {
	w.ids = w.ids[:n]
	w.spans = w.spans[:n]
}

// lookupBatch is how many words are looked up together.
const lookupBatch = 32

// AppendIDs appends the ids of some words of a text, as Tokens gives them for each part (see PartLen).
func (m *Model) AppendIDs(w *Work, ids []int32, text []byte, words []aligned.Span) ([]int32, error) {
	if w.slots == nil {
		w.makeRoom()
	}
	for batch := range slices.Chunk(words, lookupBatch) {
		var keys [lookupBatch]key
		var firstSlots [lookupBatch]uint32
		w.prefetch(text, batch, &keys, &firstSlots)
		for i, word := range batch {
			// The usual case: the word is short, and in the first slot to try along with its ids.
			s := &w.slots[firstSlots[i]]
			if n := len(ids); s.key == keys[i] && s.count() <= inlineIDs && n+inlineIDs <= cap(ids) {
				*(*[inlineIDs]int32)(ids[n : n+inlineIDs]) = s.ids
				ids = ids[:n+int(s.count())]
				continue
			}
			for rest := text[word.Start:word.End]; len(rest) > 0; {
				size := m.PartLen(rest)
				found, _, err := m.Tokens(w, rest[:size])
				if err != nil {
					return ids, err
				}
				ids = append(ids, found...)
				rest = rest[size:]
			}
		}
	}
	return ids, nil
}

// prefetch finds the key and the first slot of each short word. Reading the slots all at once lets the processor wait
// for memory once, instead of once a word.
func (w *Work) prefetch(text []byte, words []aligned.Span, keys *[lookupBatch]key, firstSlots *[lookupBatch]uint32) {
	mask := uint64(len(w.slots) - 1)
	for i, word := range words {
		k := key{hi: noWord}
		if word.End-word.Start <= shortWord {
			k = shortKey(text[word.Start:word.End])
		}
		keys[i] = k
		firstSlots[i] = uint32(w.hash(k) & mask)
	}
	sum := uint32(0)
	for _, at := range firstSlots[:len(words)] {
		sum += w.slots[at].tokens
	}
	w.sink = sum
}

// Tokens returns the ids of a word, which must not be empty, and their ranges in it. Both last until the next call.
func (m *Model) Tokens(w *Work, word []byte) ([]int32, []aligned.Span, error) {
	if len(word) > maxCachedWord {
		w.truncate(w.cachedTokens)
		err := m.split(w, word)
		return w.ids[w.cachedTokens:], w.spans[w.cachedTokens:], err
	}
	if w.count*4 >= len(w.slots)*3 || w.cachedTokens > maxCachedTokens || len(w.words) > maxCachedText {
		w.makeRoom()
	}
	s, k := w.slot(m.seed, word)
	if s.hi == 0 {
		w.truncate(w.cachedTokens)
		if err := m.split(w, word); err != nil {
			return nil, nil, err
		}
		count := len(w.ids) - w.cachedTokens
		if count > 0xFF { // only by way of a long prefix that falls back to bytes
			return w.ids[w.cachedTokens:], w.spans[w.cachedTokens:], nil
		}
		*s = cacheSlot{key: k, tokens: uint32(w.cachedTokens<<8 | count)}
		copy(s.ids[:], w.ids[w.cachedTokens:])
		w.count++
		w.cachedTokens = len(w.ids)
		if len(word) > shortWord {
			w.words = append(w.words, word...)
		}
	}
	// In its first slot, a word takes the short way of AppendIDs, so the common ones should be there.
	// The word that it displaces is still found, since no slot between the two is free.
	if home := &w.slots[w.hash(s.key)&uint64(len(w.slots)-1)]; home != s {
		*home, *s = *s, *home
		s = home
	}
	first := s.tokens >> 8
	count := s.count()
	if count <= inlineIDs {
		return s.ids[:count], w.spans[first : first+count], nil
	}
	return w.ids[first : first+count], w.spans[first : first+count], nil
}

// makeRoom grows the cache, or else empties it.
func (w *Work) makeRoom() {
	if len(w.slots) == maxSlots || w.count*4 < len(w.slots)*3 {
		clear(w.slots)
		w.words = w.words[:0]
		w.count = 0
		w.cachedTokens = 0
		return
	}
	old := w.slots
	w.slots = make([]cacheSlot, max(minSlots, 4*len(old)))
	w.mix = key{rand.Uint64(), rand.Uint64()}
	// Growing these along with the slots leaves less garbage than appending would.
	room := len(w.slots) * (maxCachedTokens / maxSlots)
	w.ids = slices.Grow(w.ids, room)
	w.spans = slices.Grow(w.spans, room)
	mask := uint64(len(w.slots) - 1)
	for _, moved := range old {
		for i := w.hash(moved.key); moved.hi != 0; i++ {
			if s := &w.slots[i&mask]; s.hi == 0 {
				*s = moved
				break
			}
		}
	}
}

// PartLen returns the length of the first part of a word that gives the same tokens on its own.
// Cutting words this way lets the cache serve models that take a whole text as one word.
func (m *Model) PartLen(word []byte) int {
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
