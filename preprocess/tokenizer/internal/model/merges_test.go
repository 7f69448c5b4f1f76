package model

import (
	"math/rand/v2"
	"testing"
)

// Wrong guesses are rare, so this asks for many pairs, among them those that share a merge's low 32 bits.
func TestOnlyAMergeHasARank(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	ranks := map[uint64]uint32{}
	keys := make([]uint64, 300)
	for rank := range keys {
		keys[rank] = mergeKey(random.Int32N(noID), random.Int32N(noID))
		ranks[keys[rank]] = uint32(rank)
	}
	table := newMergeTable(keys, make([]int32, len(keys)))
	misled := 0
	for _, merge := range keys {
		for high := range uint64(1 << (2*idBits - 32)) {
			for _, key := range []uint64{merge ^ high<<32, merge ^ high} {
				left := int32(key >> idBits)
				right := int32(key & noID)
				want, merges := ranks[key]
				if !merges {
					want = noRank
				}
				if got := table.rank(left, right); got != want {
					t.Fatalf("%d and %d have the rank %d, want %d", left, right, got, want)
				}
				if table.guess(left, right) != want {
					misled++
				}
			}
		}
	}
	if misled == 0 {
		t.Error("no guess was wrong, so none was put right")
	}
}
