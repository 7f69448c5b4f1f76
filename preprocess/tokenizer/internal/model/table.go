package model

import (
	"math/bits"
	"math/rand/v2"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/ucd"
)

// golden is an odd number that spreads the bits of what it multiplies.
const golden = 0x9E3779B97F4A7C15

// pairs maps two numbers to two numbers. It holds no pointers, so the garbage collector never reads it.
type pairs struct {
	slots []pairSlot
	// filter has a bit set for each key. It is small enough to stay in the processor's cache, and ends most searches that fail.
	filter []uint8
	count  int
	mix    uint64 // random, so that no file can be made to collide
	shift  uint8
}

type pairSlot struct {
	key  uint64 // zero when free
	x, y int32
}

func newPairs(size int) pairs {
	n := bits.Len(uint(size*3/2 + 8))
	return pairs{slots: make([]pairSlot, 1<<n), filter: make([]uint8, 1<<n), mix: rand.Uint64() | 1, shift: uint8(64 - 3 - n)}
}

func pairKey(a, b int32) uint64 { return uint64(a+1)<<32 | uint64(b) }

// place returns the bit of the filter for a key. An eighth of it is the first slot to try.
func (p *pairs) place(key uint64) uint64 {
	h := key * p.mix
	return (h ^ h>>32) * golden >> (p.shift & 63)
}

// find returns the slot of a key, or nil.
func (p *pairs) find(key uint64) *pairSlot {
	at := p.place(key)
	if p.filter[at/8]>>(at%8)&1 == 0 {
		return nil
	}
	for i := at / 8; ; i++ {
		switch s := &p.slots[i&uint64(len(p.slots)-1)]; s.key {
		case key:
			return s
		case 0:
			return nil
		}
	}
}

// claim returns the slot of a key, and whether it is new. The slot lasts until the next claim.
func (p *pairs) claim(key uint64) (*pairSlot, bool) {
	if p.count*3 > len(p.slots)*2 {
		old := p.slots
		*p = newPairs(len(old))
		for _, moved := range old {
			if moved.key != 0 {
				s, _ := p.claim(moved.key)
				*s = moved
			}
		}
	}
	at := p.place(key)
	p.filter[at/8] |= 1 << (at % 8)
	for i := at / 8; ; i++ {
		switch s := &p.slots[i&uint64(len(p.slots)-1)]; s.key {
		case key:
			return s, false
		case 0:
			s.key = key
			p.count++
			return s, true
		}
	}
}

// MaxTokenBytes bounds the work of a search in a Trie, and so the work for each character of a text.
const MaxTokenBytes = 1024

// Trie finds the keys that a text starts with. An edge maps a node and a character to the next node and
// to the value there, or -1. Node 0 is the root.
type Trie struct{ edges pairs }

// NewTrie returns an empty trie with room for about so many nodes.
func NewTrie(nodes int) *Trie { return &Trie{newPairs(nodes)} }

// Add gives a value to key.
func (t *Trie) Add(key string, value int32) {
	if edge := t.reach(key); edge != nil {
		edge.y = value
	}
}

// node returns the node of a prefix.
func (t *Trie) node(prefix string) int32 {
	if edge := t.reach(prefix); edge != nil {
		return edge.x
	}
	return 0
}

// reach makes the path of a key, and returns its last edge. An empty key has none.
func (t *Trie) reach(key string) (edge *pairSlot) {
	node := int32(0)
	for _, r := range key {
		var fresh bool
		edge, fresh = t.edges.claim(pairKey(node, r))
		if fresh {
			edge.x = int32(t.edges.count)
			edge.y = -1
		}
		node = edge.x
	}
	return edge
}

// Longest returns the value and the end of the longest key at text[i:]. The value is -1 if there is none.
func (t *Trie) Longest(text []byte, i int) (int32, int) { return t.longest(0, text, i) }

func (t *Trie) longest(node int32, text []byte, i int) (value int32, end int) {
	for value = -1; i < len(text); {
		r, n := ucd.Decode(text, i)
		edge := t.edges.find(pairKey(node, r))
		if edge == nil {
			break
		}
		node = edge.x
		i = i + n
		if edge.y >= 0 {
			value = edge.y
			end = i
		}
	}
	return value, end
}
