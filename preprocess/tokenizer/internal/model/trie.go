package model

import (
	"math/bits"
	"math/rand/v2"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/ucd"
)

// golden is an odd number that spreads the bits of what it multiplies.
const golden = 0x9E3779B97F4A7C15

// edgeTable is a hash table of a trie's edges, by node and character. It holds no pointers, so the garbage collector never reads it.
type edgeTable struct {
	slots []trieEdge
	// filter has a bit set for each key. Small enough to stay in the processor's cache, it ends most searches that fail.
	filter []uint8
	count  int
	mix    uint64 // random, so that no file can be made to collide
	shift  uint8
}

type trieEdge struct {
	key   uint64 // zero when free
	child int32  // the node that the edge leads to
	value int32  // of the key that ends there, or -1
}

func newEdgeTable(size int) edgeTable {
	n := bits.Len(uint(size*3/2 + 8))
	return edgeTable{
		slots:  make([]trieEdge, 1<<n),
		filter: make([]uint8, 1<<n),
		mix:    rand.Uint64() | 1,
		shift:  uint8(64 - 3 - n),
	}
}

func edgeKey(node, char int32) uint64 { return uint64(node+1)<<32 | uint64(char) }

// hash returns the index of a key's bit in the filter. Divided by 8, it is the first slot to try.
func (p *edgeTable) hash(key uint64) uint64 {
	h := key * p.mix
	return (h ^ h>>32) * golden >> (p.shift & 63)
}

// find returns the slot of a key, or nil.
func (p *edgeTable) find(key uint64) *trieEdge {
	at := p.hash(key)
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

// insert returns the slot of a key, and whether it is new. The slot lasts until the next insert.
func (p *edgeTable) insert(key uint64) (*trieEdge, bool) {
	if p.count*3 > len(p.slots)*2 {
		old := p.slots
		*p = newEdgeTable(len(old))
		for _, moved := range old {
			if moved.key != 0 {
				s, _ := p.insert(moved.key)
				*s = moved
			}
		}
	}
	at := p.hash(key)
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

// Trie finds the keys that a text starts with. Node 0 is the root.
type Trie struct{ edges edgeTable }

// NewTrie returns an empty trie with room for about the given number of nodes.
func NewTrie(nodes int) *Trie { return &Trie{newEdgeTable(nodes)} }

// Add gives a value to key.
func (t *Trie) Add(key string, value int32) {
	if edge := t.insertPath(key); edge != nil {
		edge.value = value
	}
}

// node returns the node of a prefix.
func (t *Trie) node(prefix string) int32 {
	if edge := t.insertPath(prefix); edge != nil {
		return edge.child
	}
	return 0
}

// insertPath makes the path of a key, and returns its last edge. An empty key has none.
func (t *Trie) insertPath(key string) (edge *trieEdge) {
	node := int32(0)
	for _, r := range key {
		var fresh bool
		edge, fresh = t.edges.insert(edgeKey(node, r))
		if fresh {
			edge.child = int32(t.edges.count)
			edge.value = -1
		}
		node = edge.child
	}
	return edge
}

// Longest returns the value and the end of the longest key at text[i:]. The value is -1 if there is none.
func (t *Trie) Longest(text []byte, i int) (int32, int) { return t.longest(0, text, i) }

func (t *Trie) longest(node int32, text []byte, i int) (value int32, end int) {
	for value = -1; i < len(text); {
		r, n := ucd.Decode(text, i)
		edge := t.edges.find(edgeKey(node, r))
		if edge == nil {
			break
		}
		node = edge.child
		i += n
		if edge.value >= 0 {
			value = edge.value
			end = i
		}
	}
	return value, end
}
