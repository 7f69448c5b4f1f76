package model

import (
	"math/rand/v2"
	"slices"
)

// The sizes of an id and of a rank in a mergeTable. The highest value of each means none.
const (
	idBits   = 21
	rankBits = 22
	noID     = 1<<idBits - 1
	noRank   = 1<<rankBits - 1
)

// mergeTable gives the rank of the merge of two ids. It is a perfect hash table: keys fall into small groups, and each
// group has a pilot, a number that is mixed into the hash so that the group's keys get slots of their own. So a look-up
// never branches, and the processor overlaps one with the next. Every merge waits for a look-up, so the table is kept
// small enough to stay in the processor's cache.
type mergeTable struct {
	groups  []group
	slots   []uint32 // a key's fingerprint in the high bits, and its rank in the low bits
	lows    []uint32 // the low bits of the keys, by rank
	ids     []int32  // what each merge gives, by rank; nil in the usual case that they count up from firstID
	firstID int32
	mix     uint64 // the random multiplier of hash
}

// group is the keys that share a pilot. Its filter is a Bloom filter of them, which keeps most pairs that do not merge
// from reading a slot of their own.
type group struct{ pilot, filter uint16 }

func filterBits(hash uint64) uint16 { return 1<<(hash>>14&15) | 1<<(hash>>18&15) }

// fingerprint and the low 32 bits of a key together tell it from any other.
func fingerprint(key uint64) uint32 {
	return (uint32(key>>32)<<rankBits ^ uint32(key)*(golden>>32)) &^ noRank
}

func mergeKey(left, right int32) uint64 { return uint64(left)<<idBits | uint64(right) }

// hash gives no two keys the same value, so that some pilot separates the keys of any group.
func (t *mergeTable) hash(key uint64) uint64 {
	h := key * t.mix
	return (h ^ h>>32) * golden
}

func (t *mergeTable) group(hash uint64) uint64 { return hash >> 32 * uint64(len(t.groups)) >> 32 }

func (t *mergeTable) slot(hash uint64, pilot uint16) uint64 {
	return (hash ^ uint64(pilot)*golden) * 0xD6E8FEB86659FD93 >> 32 * uint64(len(t.slots)) >> 32
}

// guess returns the rank of ids that merge. For others it returns noRank or, about once in 10,000, any rank.
func (t *mergeTable) guess(left, right int32) uint32 {
	key := mergeKey(left, right)
	hash := t.hash(key)
	g := t.groups[t.group(hash)]
	possible := (int64(filterBits(hash)&^g.filter) - 1) >> 63 // all ones or zero
	return min(t.slots[t.slot(hash, g.pilot)&uint64(possible)]^fingerprint(key)|^uint32(possible), noRank)
}

// confirm reports whether a guess other than noRank is right.
func (t *mergeTable) confirm(rank uint32, left, right int32) bool {
	return t.lows[rank] == uint32(mergeKey(left, right))
}

// rank returns noRank for ids that do not merge.
func (t *mergeTable) rank(left, right int32) uint32 {
	if rank := t.guess(left, right); rank != noRank && t.confirm(rank, left, right) {
		return rank
	}
	return noRank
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
		groups: make([]group, len(keys)/3+1),
		slots:  slices.Repeat([]uint32{freeSlot}, len(keys)*5/4+8),
		lows:   make([]uint32, len(keys)),
		mix:    rand.Uint64() | 1,
	}
	for rank, id := range ids {
		t.lows[rank] = uint32(keys[rank])
		t.firstID = ids[0]
		if id != t.firstID+int32(rank) {
			t.ids = ids
		}
	}
	members := t.fillGroups(keys)
	order := make([]int, len(members))
	for i := range order {
		order[i] = i
	}
	// Large groups are the hard ones to place, so they go first.
	slices.SortFunc(order, func(a, b int) int { return len(members[b]) - len(members[a]) })
	for _, i := range order {
		for g := &t.groups[i]; !t.place(keys, members[i], g.pilot); {
			g.pilot++
			if g.pilot == 0 {
				return newMergeTable(keys, ids) // with another hash
			}
		}
	}
	return t
}

// fillGroups sets the filter of each group, and returns the ranks of each group's keys.
func (t *mergeTable) fillGroups(keys []uint64) [][]uint32 {
	sizes := make([]int, len(t.groups))
	for _, key := range keys {
		sizes[t.group(t.hash(key))]++
	}
	// The lists share one allocation, in which each has room for all its keys.
	members := make([][]uint32, len(sizes))
	room := make([]uint32, len(keys))
	for i, size := range sizes {
		members[i] = room[:0:size]
		room = room[size:]
	}
	for rank, key := range slices.Backward(keys) {
		at := t.group(t.hash(key))
		if !slices.ContainsFunc(members[at], func(later uint32) bool { return keys[later] == key }) {
			members[at] = append(members[at], uint32(rank))
			t.groups[at].filter |= filterBits(t.hash(key))
		}
	}
	return members
}

const freeSlot = noRank

// place puts a whole group into free slots, or else changes nothing.
func (t *mergeTable) place(keys []uint64, ranks []uint32, pilot uint16) bool {
	for i, rank := range ranks {
		slot := &t.slots[t.slot(t.hash(keys[rank]), pilot)]
		if *slot != freeSlot {
			for _, placed := range ranks[:i] {
				t.slots[t.slot(t.hash(keys[placed]), pilot)] = freeSlot
			}
			return false
		}
		*slot = fingerprint(keys[rank]) | rank
	}
	return true
}
