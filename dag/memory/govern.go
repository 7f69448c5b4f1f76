package memory

import (
	"context"
	"os"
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
	// idleAllocation is the most that a process allocates between two looks and is still idle.
	idleAllocation = 1 << 20
	// minReturned is the least growth of Go's memory that is worth a collection of its own.
	minReturned = 8 << 20
	// minGarbage is how much a small heap may grow between collections. Go would only let it double, and so collect
	// so often that requests with no model lose a twentieth of their rate.
	minGarbage = 44 << 20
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
//   - Unless GOGC is set, it has a small heap collected less often.
//   - It makes large requests wait while the process is near its limit, whatever has been charged.
//   - After a load it returns the garbage to the system, and measures the process again.
func (b *Budget) Govern(ctx context.Context) {
	g := governor{Budget: b, userLimit: debug.SetMemoryLimit(-1), measured: true}
	defer debug.SetMemoryLimit(g.userLimit)
	if os.Getenv("GOGC") == "" {
		g.paces = true
		defer debug.SetGCPercent(debug.SetGCPercent(defaultGCPercent))
	}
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
	// paces says that the governor sets GOGC, and gcPercent is what it last set.
	paces     bool
	gcPercent int

	workers   int64 // their resident bytes, which take longer to find
	workersAt time.Time

	busyAt   time.Time // when requests last held much
	measured bool      // the process has been measured since then

	allocated uint64    // by the time of the last look
	activeAt  time.Time // when the process was last not idle
	lean      int64     // the least that Go has had resident since it last returned its garbage
	leanUsed  int       // what was charged when it did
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
	if g.paces {
		g.pace(heap.live)
	}

	if heap.allocated-g.allocated > idleAllocation {
		g.activeAt = now
	}
	g.allocated = heap.allocated
	g.lean = min(g.lean, heap.resident)
	// Many small requests leave garbage too, which Go would take minutes to return. Some may have stalled since the last return.
	used := g.Usage().Used
	unneeded := heap.resident - g.lean + int64(max(g.leanUsed-used, 0))
	idleAndGrown := now.Sub(g.activeAt) >= quietTime && unneeded > max(minReturned, resident/8)

	switch {
	case busy:
		g.busyAt = now
		g.measured = false
	case now.Sub(g.busyAt) < quietTime:
	case !g.measured || idleAndGrown:
		runtime.GC() // which only empties the pools, whose contents the next collection frees
		g.Measure()
		g.measured = true
		g.lean = readRuntime().resident
		g.leanUsed = used
	default: // a cache may have grown, or a model's scratch memory shrunk
		g.setAtRest(resident - heap.garbage)
	}
	return busy
}

const defaultGCPercent = 100

// pace sets GOGC so that the heap may grow by minGarbage. Go's limit still holds.
func (g *governor) pace(live int64) {
	const leastHeap = 4 << 20 // which Go takes any smaller one for
	percent := max(int(defaultGCPercent*minGarbage/max(live, leastHeap)), defaultGCPercent)
	percent -= percent % 10 // since each change stops the world
	if percent != g.gcPercent {
		debug.SetGCPercent(percent)
		g.gcPercent = percent
	}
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
