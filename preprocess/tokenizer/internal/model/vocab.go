package model

import (
	"errors"
	"fmt"
	"hash/maphash"
	"math/bits"
)

// Vocab maps tokens to ids and back. Like edgeTable, it holds no pointers.
type Vocab struct {
	text    string  // the tokens of all entries, end to end
	ends    []int32 // by entry: where its token ends in text
	ids     []int32 // by entry
	byID    []int32 // an entry's index plus one, or 0 for none
	byToken []int32 // a hash table of the same
	seed    maphash.Seed
	size    int
}

// newVocab indexes entries. A token that is listed twice has its last id.
func newVocab(e *Entries) (*Vocab, error) {
	n := len(e.ids)
	if n == 0 {
		return nil, errors.New("the vocabulary is empty")
	}
	v := &Vocab{
		text:    string(e.tokens.text),
		ends:    e.tokens.ends,
		ids:     e.ids,
		byID:    make([]int32, n),
		byToken: make([]int32, 2<<bits.Len(uint(n))),
		seed:    maphash.MakeSeed(),
	}
	for i, id := range e.ids {
		if int(id) > 2*n+1<<16 {
			return nil, fmt.Errorf("the id %d is far beyond a vocabulary of %d tokens", id, n)
		}
		if int(id) >= len(v.byID) {
			v.byID = append(v.byID, make([]int32, int(id)+1-len(v.byID))...)
		}
		slot := v.slot(e.tokens.at(i))
		if *slot == 0 || e.scores != nil {
			v.size++
		}
		*slot = int32(i + 1)
		v.byID[id] = int32(i + 1)
	}
	return v, nil
}

func (v *Vocab) entry(i int32) string {
	if i == 0 {
		return v.text[:v.ends[0]]
	}
	return v.text[v.ends[i-1]:v.ends[i]]
}

// slot returns the slot of byToken that has a token, or else the free one where it belongs.
func (v *Vocab) slot(token []byte) *int32 {
	for i := maphash.Bytes(v.seed, token); ; i++ {
		if s := &v.byToken[i&uint64(len(v.byToken)-1)]; *s == 0 || v.entry(*s-1) == string(token) {
			return s
		}
	}
}

// ID returns the id of a token, or -1.
func (v *Vocab) ID(token []byte) int32 {
	if entry := *v.slot(token); entry != 0 {
		return v.ids[entry-1]
	}
	return -1
}

// Token returns the token of an id, if there is one.
func (v *Vocab) Token(id int32) (string, bool) {
	if id < 0 || int(id) >= len(v.byID) || v.byID[id] == 0 {
		return "", false
	}
	return v.entry(v.byID[id] - 1), true
}

// Size returns the number of tokens.
func (v *Vocab) Size() int { return v.size }

// Bound returns one more than the highest id.
func (v *Vocab) Bound() int { return len(v.byID) }

// unknownID returns the id of the unknown token.
func (v *Vocab) unknownID(unknown string) (int32, error) {
	id := v.ID([]byte(unknown))
	if id < 0 {
		return id, fmt.Errorf("the unknown token %.40q is not in the vocabulary", unknown)
	}
	return id, nil
}

// trie returns a trie of all tokens.
func (v *Vocab) trie() (*Trie, error) {
	t := NewTrie(2 * len(v.ids))
	for i, id := range v.ids {
		token := v.entry(int32(i))
		if len(token) > MaxTokenBytes {
			return nil, fmt.Errorf("the token with id %d is longer than the limit of %d bytes", id, MaxTokenBytes)
		}
		t.Add(token, id)
	}
	return t, nil
}

// fallback holds the ids of the tokens <0x00> to <0xFF>, or -1.
type fallback [256]int32

func (v *Vocab) fallback() *fallback {
	var f fallback
	for b := range f {
		f[b] = v.ID(fmt.Appendf(nil, "<0x%02X>", b))
	}
	return &f
}

// covers reports whether there are tokens for all the bytes of text. A nil fallback covers nothing.
func (f *fallback) covers(text []byte) bool {
	if f == nil {
		return false
	}
	for _, b := range text {
		if f[b] < 0 {
			return false
		}
	}
	return true
}
