package memory

import (
	"context"
	"runtime"
	"runtime/debug"
	"time"
)

const (
	// busyPeriod is how often the process is looked at while large requests run, and calmPeriod how often otherwise.
	busyPeriod = 50 * time.Millisecond
	calmPeriod = time.Second
	// quietTime is how long there must have been no large request before their memory goes back to the system.
	quietTime = 5 * time.Second
	// minReturned is the least garbage that is worth a collection of its own.
	minReturned = 8 << 20
)

// Measure finds what the process holds apart from its requests, and gives them their part of the rest. It collects the
// garbage first, so it is for rare events, such as the end of a load.
func (b *Budget) Measure() {
	debug.FreeOSMemory()
	b.setAtRest(b.Resident() - readRuntime().garbage)
}

// setAtRest is told what the process holds now, without its garbage.
func (b *Budget) setAtRest(held int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	// Requests allocate less than they are charged at times, so that could hide a model. Half is taken to be real.
	b.atRest = max(held-int64(b.used/2), 0)
	b.resize()
}

// Govern keeps the budget in step with the process, until ctx ends. A process should have one budget that does this.
//
//   - It sets Go's memory limit to what native code and the workers leave. A lower GOMEMLIMIT holds.
//   - It makes large requests wait while the process is near its limit, whatever has been charged.
//   - After a load it returns the garbage to the system, and measures the process again.
func (b *Budget) Govern(ctx context.Context) {
	g := governor{Budget: b, userLimit: debug.SetMemoryLimit(-1)}
	defer debug.SetMemoryLimit(g.userLimit)
	for {
		period := calmPeriod
		stirred := b.stirred
		if g.look(time.Now()) {
			period = busyPeriod
			stirred = nil
		}
		select {
		case <-ctx.Done():
			return
		case <-stirred:
		case <-time.After(period):
		}
	}
}

// governor is the state of Govern.
type governor struct {
	*Budget
	userLimit int64

	workers   int64 // their resident bytes, which take longer to find
	workersAt time.Time

	busyAt    time.Time // when requests last held much
	returned  bool      // the garbage has been returned since then
	allocated uint64    // by the time of the last look
	calmLooks int       // how many looks in a row have found next to nothing allocated
}

// look does one round of Govern's work, and reports whether requests hold much.
func (g *governor) look(now time.Time) (busy bool) {
	if now.Sub(g.workersAt) >= calmPeriod {
		g.workers = workersResident()
		g.workersAt = now
	}
	resident := ownResident() + g.workers
	heap := readRuntime()
	busy = g.setLimits(resident, heap)

	g.calmLooks++
	if heap.allocated-g.allocated > 1<<20 {
		g.calmLooks = 0
	}
	g.allocated = heap.allocated
	idle := g.calmLooks >= int(quietTime/calmPeriod)

	switch {
	case busy:
		g.busyAt = now
		g.returned = false
	case now.Sub(g.busyAt) < quietTime:
	case !g.returned || idle && g.calmLooks == int(quietTime/calmPeriod) && heap.resident > minReturned:
		// The second collection frees what the first has only taken out of the pools.
		runtime.GC()
		g.Measure()
		g.returned = true
	default: // a cache may have grown, or a model's scratch memory shrunk
		g.setAtRest(resident - heap.garbage)
	}
	return busy
}

// setLimits sets Go's limit and the budget's nearLimit, and reports whether requests have held much since the last call.
func (g *governor) setLimits(resident int64, heap runtimeMemory) (busy bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	busy = g.usedByLarge > 0 || g.peak > g.room/8
	g.peak = g.used

	// Go always gets some room above what is in use, or it would do nothing but collect.
	native := max(resident-heap.resident, 0)
	inUse := heap.resident - heap.garbage
	goLimit := max(g.usable()-native, inUse+g.limit/32)
	debug.SetMemoryLimit(min(goLimit, g.userLimit))

	g.nearLimit = resident-heap.garbage > max(g.usable()-int64(g.room)/2, g.atRest+int64(g.room))
	g.wake()
	return busy
}
