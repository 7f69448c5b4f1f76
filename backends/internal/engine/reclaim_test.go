package engine

import (
	"testing"
	"testing/synctest"
	"time"
)

// counts are the reclaims of each kind of memory.
type counts struct{ native, heap int }

// countingReclaimer takes a millisecond to collect Go's heap.
func countingReclaimer(t *testing.T) (r *reclaimer, expect func(when string, want counts)) {
	var got counts
	r = newReclaimer(func() { got.native++ }, func() {
		got.heap++
		time.Sleep(time.Millisecond)
	})
	return r, func(when string, want counts) {
		t.Helper()
		synctest.Wait()
		r.mu.Lock()
		defer r.mu.Unlock()
		if got != want {
			t.Errorf("%s: got %+v, want %+v", when, got, want)
		}
	}
}

func TestMemoryIsReclaimedOnceAfterCallsAndSeldomDuringThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, expect := countingReclaimer(t)
		r.beginCall()
		r.endCall()
		expect("after a call", counts{})
		time.Sleep(time.Hour)
		expect("when idle", counts{native: 1})

		for range 65 {
			r.beginCall()
			time.Sleep(time.Second + time.Millisecond)
			r.endCall()
		}
		expect("after a minute of load", counts{native: 3})
		time.Sleep(time.Hour)
		expect("when idle again", counts{native: 4})
	})
}

func TestManyModelsShareAReclaimAndALargeOneDoesNotWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, expect := countingReclaimer(t)
		for range 1000 {
			r.afterLoad(false)
			r.afterClose(false)
		}
		expect("after small models", counts{})
		for range 1000 {
			r.afterLoad(true)
		}
		expect("after loads that take less time than a reclaim", counts{native: 1, heap: 1})
		time.Sleep(time.Hour)
		expect("later", counts{native: 2, heap: 2})
		r.afterLoad(true)
		r.afterClose(true)
		expect("after a large model", counts{native: 4, heap: 3})
		for range 1000 {
			r.afterClose(true)
		}
		expect("after closes of all", counts{native: 3 + reclaimedCloses, heap: 3})
	})
}
