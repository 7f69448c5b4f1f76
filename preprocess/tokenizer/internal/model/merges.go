package model

import (
	"math/rand/v2"
	"slices"
)

// The fields of an entry of a mergeTable: two ids and a rank. The highest value of each means none.
const (
	idBits, rankBits = 21, 22
	noID, noRank     = 1<<idBits - 1, 1<<rankBits - 1
)

// mergeTable gives the rank of the merge of two ids. It is a perfect hash table: keys fall into small groups,
// and each group has a pilot that steers its keys to slots of their own. So a look-up never branches, and
// the processor overlaps one with the next.
type mergeTable struct {
	pilots  []uint32
	slots   []uint64
	ids     []int32 // what each merge gives, by rank; nil in the usual case that they count up from firstID
	firstID int32
	mix     uint64
}

func mergeKey(left, right int32) uint64 { return uint64(left)<<idBits | uint64(right) }

// hash gives no two keys the same value, so some pilot parts any group.
func (t *mergeTable) hash(key uint64) uint64 {
	h := key * t.mix
	return (h ^ h>>32) * golden
}

func (t *mergeTable) group(hash uint64) uint64 { return hash >> 32 * uint64(len(t.pilots)) >> 32 }

func (t *mergeTable) slot(hash uint64, pilot uint32) uint64 {
	return (hash ^ uint64(pilot)*golden) * 0xD6E8FEB86659FD93 >> 32 * uint64(len(t.slots)) >> 32
}

// rank returns noRank for ids that do not merge.
func (t *mergeTable) rank(left, right int32) uint32 {
	key := mergeKey(left, right)
	if max(left, right) == noID {
		key = noEntry >> rankBits // Always the same slot, which is then in the processor's cache.
	}
	hash := t.hash(key)
	entry := t.slots[t.slot(hash, t.pilots[t.group(hash)])]
	return uint32(min(entry^key<<rankBits, noRank))
}

// id returns what the merge of a rank gives.
func (t *mergeTable) id(rank uint32) int32 {
	if t.ids == nil {
		return t.firstID + int32(rank)
	}
	return t.ids[rank]
}

// newMergeTable takes the key and the id of each merge, by rank. A key that is there twice has its last rank.
func newMergeTable(keys []uint64, ids []int32) *mergeTable {
	t := &mergeTable{
		pilots: make([]uint32, len(keys)/3+1), slots: slices.Repeat([]uint64{noEntry}, len(keys)*5/4+8),
		mix: rand.Uint64() | 1,
	}
	for rank, id := range ids {
		if t.firstID = ids[0]; id != t.firstID+int32(rank) {
			t.ids = ids
		}
	}
	// Lay the groups out one after another, each with room for all its keys.
	sizes := make([]int, len(t.pilots))
	for _, key := range keys {
		sizes[t.group(t.hash(key))]++
	}
	groups, room := make([][]uint64, len(sizes)), make([]uint64, len(keys))
	for i, size := range sizes {
		groups[i], room = room[:0:size], room[size:]
	}
	for rank, key := range slices.Backward(keys) {
		group := &groups[t.group(t.hash(key))]
		if !slices.ContainsFunc(*group, func(entry uint64) bool { return entry>>rankBits == key }) {
			*group = append(*group, key<<rankBits|uint64(rank))
		}
	}
	order := make([]int, len(groups))
	for i := range order {
		order[i] = i
	}
	// Large groups are the hard ones to place, so they go first.
	slices.SortFunc(order, func(a, b int) int { return len(groups[b]) - len(groups[a]) })
	for _, i := range order {
		for !t.place(groups[i], t.pilots[i]) {
			t.pilots[i]++
		}
	}
	return t
}

const noEntry = 1<<64 - 1

// place puts a whole group into free slots, or else changes nothing.
func (t *mergeTable) place(group []uint64, pilot uint32) bool {
	for i, entry := range group {
		slot := &t.slots[t.slot(t.hash(entry>>rankBits), pilot)]
		if *slot != noEntry {
			for _, placed := range group[:i] {
				t.slots[t.slot(t.hash(placed>>rankBits), pilot)] = noEntry
			}
			return false
		}
		*slot = entry
	}
	return true
}
