package engine

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	// reclaimDelay is how long freed memory is kept for the next call.
	reclaimDelay = 10 * time.Second
	// maxPostponed is how often in a row calls under way put a reclaim off. Under steady load, one each half minute costs
	// too little to measure, and frees what a burst of larger batches has left.
	maxPostponed = 2
	// loadTimePerReclaim keeps the start linear in the number of models. A reclaim takes longer with each model that is
	// loaded, so loads go on for this many times as long before the next.
	loadTimePerReclaim = 4
	// reclaimedCloses does the same for the end: so many closes in a row, and so many a second, reclaim at once.
	reclaimedCloses = 16
)

// A reclaimer gives the system the memory that calls, loads and closed models have freed, and that ONNX Runtime, glibc
// and Go would keep. It has no timer while the models are idle.
type reclaimer struct {
	freeNative, freeGo func()

	calls     atomic.Int32 // under way
	scheduled atomic.Bool
	closes    *rate.Limiter

	mu        sync.Mutex
	postponed int
	hasLoaded bool      // a load has left garbage in Go's heap
	restUntil time.Time // before which no load reclaims at once
}

func newReclaimer(freeNative, freeGo func()) *reclaimer {
	return &reclaimer{freeNative: freeNative, freeGo: freeGo, closes: rate.NewLimiter(reclaimedCloses, reclaimedCloses)}
}

func (r *reclaimer) beginCall() { r.calls.Add(1) }

func (r *reclaimer) endCall() {
	r.calls.Add(-1)
	r.schedule()
}

// afterLoad reclaims at once after a large model, so that the peaks of loads do not add up.
func (r *reclaimer) afterLoad(isLarge bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hasLoaded = true
	began := time.Now()
	if !isLarge || began.Before(r.restUntil) {
		r.schedule()
		return
	}
	r.reclaim()
	r.restUntil = time.Now().Add(loadTimePerReclaim * time.Since(began))
}

// afterClose reclaims at once after a large model, whose room another may be waiting for.
func (r *reclaimer) afterClose(isLarge bool) {
	if isLarge && r.closes.Allow() {
		r.freeNative()
	} else {
		r.schedule()
	}
}

func (r *reclaimer) schedule() {
	if !r.scheduled.Load() && r.scheduled.CompareAndSwap(false, true) {
		time.AfterFunc(reclaimDelay, r.onTimer)
	}
}

func (r *reclaimer) onTimer() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.scheduled.Store(false)
	if r.calls.Load() > 0 && r.postponed < maxPostponed {
		r.postponed++
		return // the end of that call schedules the next try
	}
	r.reclaim()
}

// reclaim is called with the lock held.
func (r *reclaimer) reclaim() {
	if r.hasLoaded {
		r.freeGo()
	}
	r.freeNative()
	r.hasLoaded = false
	r.postponed = 0
}
