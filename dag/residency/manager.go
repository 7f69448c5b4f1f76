// Package residency decides which models are in memory, where they are loaded on demand.
//
// A Manager has all the models of a process, across reloads. A caller gets a loaded model from Model.Acquire (model.go),
// and waits there if it is not loaded. schedule.go decides what is loaded and unloaded next, ledger.go counts the
// memory, and load.go does the work. The package knows nothing of steps: dag/set_demand.go fits it to them.
package residency

import (
	"context"
	"sync"
	"time"
)

// checkEvery is how often a manager looks for changes that nobody tells it of: memory that has become short, and state
// that has expired.
const checkEvery = 250 * time.Millisecond

// Memory is a *memory.Budget, as a manager needs it.
type Memory interface {
	// Limit returns the bytes that the process keeps within.
	Limit() int64
	// Resident returns the bytes that the process and its workers hold now.
	Resident() int64
	// Spare returns how many more bytes models may take. It is negative if some should go.
	Spare() int64
	// Reserve takes room from requests while a model loads. After release, Spare is measured afresh.
	Reserve(bytes int64) (release func())
}

// Manager loads models when they are called, and unloads the longest unused when memory is short.
// It is safe for concurrent use.
type Manager struct {
	memory  Memory
	stop    context.CancelFunc
	watcher sync.WaitGroup

	// mu guards the fields below, and the state of every model. Nothing slow is done under it.
	mu       sync.Mutex
	queue    []*Model // the models that wait for room, oldest first
	resident []*Model // the models that are loading, loaded or unloading
	uses     uint64   // counts acquisitions and releases, to order models by their last use
	// room is what all models together may take, and mostRoom is the most that it has been.
	room, mostRoom int64
}

// New returns a manager with no models. It must be closed, after its models.
func New(budget Memory) *Manager {
	ctx, stop := context.WithCancel(context.Background())
	g := &Manager{memory: budget, stop: stop}
	g.watcher.Go(func() { g.watch(ctx) })
	return g
}

// Close ends the manager's background work.
func (g *Manager) Close() {
	g.stop()
	g.watcher.Wait()
}

func (g *Manager) watch(ctx context.Context) {
	ticks := time.Tick(checkEvery)
	for {
		select {
		case <-ticks:
			g.mu.Lock()
			g.scheduleAndUnlock()
		case <-ctx.Done():
			return
		}
	}
}

// Measure finds the room for models afresh. It is for when the process has come to hold more, as by opening a config.
func (g *Manager) Measure() {
	g.memory.Reserve(0)()
	g.mu.Lock()
	defer g.scheduleAndUnlock()
	if g.isEmpty() {
		g.mostRoom = 0
	}
	g.measureRoom()
}

// Usage is the memory of all models together, in bytes.
type Usage struct {
	// Used is what the resident models are counted as, and Room is what they may take.
	Used, Room int64
	// Limit is that of the whole process.
	Limit int64
}

// Usage returns how full the room for models is.
func (g *Manager) Usage() Usage {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.measureRoom()
	return Usage{Used: bytesOf(g.copies()), Room: max(0, g.room), Limit: g.memory.Limit()}
}
