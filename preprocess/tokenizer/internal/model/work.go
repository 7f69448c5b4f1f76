package model

import (
	"bytes"
	"hash/maphash"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/aligned"
)

// The bounds of the cache of words, which come to about 5 MB. When one is reached, it starts again.
const (
	minSlots, maxSlots = 1 << 8, 1 << 16
	maxCachedTokens    = 1 << 18
	maxCachedText      = 1 << 20
	maxCachedWord      = 96
)

// Work is the memory of one model's runs, with the words that they have seen. It serves one goroutine at a time.
type Work struct {
	// The tokens of the cached words, and after those the tokens of the current word.
	ids   []int32
	spans []aligned.Span
	kept  int

	slots []cached
	count int
	words []byte

	spelling aligned.Text
	key      []byte
	symbols  []symbol
	ranks    []uint64
	heap     heap
	paths    []path
}

type cached struct {
	hash         uint32
	word, tokens uint32 // where they start
	size, count  uint16 // of the word, zero when free, and of its tokens
}

func (w *Work) emit(id int32, start, end int) {
	w.ids, w.spans = append(w.ids, id), append(w.spans, aligned.Span{Start: int32(start), End: int32(end)})
}

func (w *Work) rewind(n int) { w.ids, w.spans = w.ids[:n], w.spans[:n] }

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
	hash, mask := uint32(maphash.Bytes(m.seed, word)), uint32(len(w.slots)-1)
	slot := &w.slots[hash&mask]
	for i := hash + 1; slot.size != 0; slot, i = &w.slots[i&mask], i+1 {
		if slot.hash == hash && string(w.words[slot.word:slot.word+uint32(slot.size)]) == string(word) {
			end := slot.tokens + uint32(slot.count)
			return w.ids[slot.tokens:end], w.spans[slot.tokens:end], nil
		}
	}
	first := w.kept
	w.rewind(first)
	if err := m.split(w, word); err != nil {
		return nil, nil, err
	}
	*slot = cached{hash, uint32(len(w.words)), uint32(first), uint16(len(word)), uint16(len(w.ids) - first)}
	w.words, w.count, w.kept = append(w.words, word...), w.count+1, len(w.ids)
	return w.ids[first:], w.spans[first:], nil
}

func (w *Work) makeRoom() {
	if len(w.slots) == maxSlots || w.count*4 < len(w.slots)*3 {
		clear(w.slots)
		w.words, w.count, w.kept = w.words[:0], 0, 0
		return
	}
	old := w.slots
	w.slots = make([]cached, max(minSlots, 4*len(old)))
	mask := uint32(len(w.slots) - 1)
	for _, slot := range old {
		i := slot.hash & mask
		for slot.size != 0 && w.slots[i].size != 0 {
			i = (i + 1) & mask
		}
		if slot.size != 0 {
			w.slots[i] = slot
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
