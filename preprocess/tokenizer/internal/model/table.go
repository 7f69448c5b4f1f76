package model

import (
	"math/bits"
	"math/rand/v2"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/ucd"
)

// pairs maps two numbers to two numbers. It holds no pointers, so the garbage collector never reads it.
type pairs struct {
	slots []pairSlot
	count int
	mix   uint64 // random, so that no file can be made to collide
	shift uint8
}

type pairSlot struct {
	key  uint64 // zero when free
	x, y int32
}

func newPairs(size int) pairs {
	n := bits.Len(uint(size*3/2 + 8))
	return pairs{slots: make([]pairSlot, 1<<n), mix: rand.Uint64() | 1, shift: uint8(64 - n)}
}

func pairKey(a, b int32) uint64 { return uint64(a+1)<<32 | uint64(b) }

// slot returns the slot that has the key, or else the free one where it belongs.
func (p *pairs) slot(key uint64) *pairSlot {
	h := key * p.mix
	for i := (h ^ h>>32) * 0x9E3779B97F4A7C15 >> (p.shift & 63); ; i++ {
		if s := &p.slots[i&uint64(len(p.slots)-1)]; s.key == key || s.key == 0 {
			return s
		}
	}
}

// claim returns the slot of a key, and whether it is new. The slot lasts until the next claim.
func (p *pairs) claim(key uint64) (*pairSlot, bool) {
	s := p.slot(key)
	if s.key != 0 {
		return s, false
	}
	if p.count++; p.count*3 > len(p.slots)*2 {
		old, count := p.slots, p.count
		*p = newPairs(len(old))
		p.count = count
		for _, moved := range old {
			if moved.key != 0 {
				*p.slot(moved.key) = moved
			}
		}
		s = p.slot(key)
	}
	s.key = key
	return s, true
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
		if edge, fresh = t.edges.claim(pairKey(node, r)); fresh {
			edge.x, edge.y = int32(t.edges.count), -1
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
		edge := t.edges.slot(pairKey(node, r))
		if edge.key == 0 {
			break
		}
		if node, i = edge.x, i+n; edge.y >= 0 {
			value, end = edge.y, i
		}
	}
	return value, end
}
