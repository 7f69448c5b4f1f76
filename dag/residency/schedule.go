package residency

import (
	"log/slog"
	"slices"
	"time"
)

const (
	// burstPatience is how long a model waits for memory that no other model holds.
	burstPatience = 10 * time.Second
	// keptInQueue is how long a model keeps its place after its callers have left, since they may well try again.
	keptInQueue = 10 * time.Second
)

// Models get room in the order in which they asked. For the first in the queue, idle models are unloaded. If that is not
// enough, busy ones are drained: their new callers wait, so that steady traffic cannot keep the newcomer out.
//
// A model that waits for a call to another cannot be drained until that call has run. It is blocked. If the first in
// the queue needs the room of blocked models, those calls go first. Everything in this file needs the manager's mu.

func (g *Manager) scheduleAndUnlock() {
	g.schedule()
	g.mu.Unlock()
}

// schedule starts the loads and unloads that are due, and decides afresh which models drain.
func (g *Manager) schedule() {
	for _, m := range g.resident {
		m.draining = m.dismissed
		if m.dismissed && m.isIdle() {
			m.startUnload(false)
		}
	}
	for _, m := range slices.Clone(g.queue) {
		if g.cost(m) == 0 {
			m.startLoad(0)
		} else if len(m.waiters) == 0 && time.Since(m.lastWait) > keptInQueue {
			m.setState(Unloaded)
		}
	}

	stuck := g.serveQueue()
	if stuck {
		g.unblock()
	} else if len(g.queue) == 0 {
		g.relieve()
	}

	for _, m := range g.resident {
		if m.state == Loaded {
			m.answer(nil, func(w *waiter) bool { return !m.draining || w.Continues || w.isNested() && (stuck || m.dismissed) })
		}
	}
}

// serveQueue loads the models that fit, in order, and makes room for the next. It reports whether that one is stuck
// behind blocked models.
func (g *Manager) serveQueue() (stuck bool) {
	for len(g.queue) > 0 {
		switch g.advance(g.queue[0]) {
		case awaitsRoom:
			return false
		case awaitsBlocked:
			return true
		}
	}
	return false
}

// progress is what has become of a queued model.
type progress int

const (
	leftQueue     progress = iota // it is loading, or has been refused
	awaitsRoom                    // models are on their way out for it
	awaitsBlocked                 // only blocked models could make room for it
)

// advance loads a queued model if it fits, and otherwise makes room for it.
func (g *Manager) advance(m *Model) progress {
	free := g.free()
	cost := g.cost(m)
	if g.isEmpty() {
		// The process grows a little with its first model, as by a library. One that fitted before then still loads.
		free += g.memory.Limit() / 16
	}
	if cost == 0 || cost <= free {
		m.startLoad(cost)
		return leftQueue
	}
	if g.isEmpty() {
		return g.awaitProcess(m)
	}

	all := g.copies()
	victims := g.withoutBlocked(all)
	if len(victims) < len(all) && free+bytesOf(victims) < cost {
		return awaitsBlocked
	}
	evict(victims, cost-free)
	return awaitsRoom
}

// awaitProcess is advance for a model that once would have fitted, and now does not even by itself. The process may only
// be holding the memory of a burst of requests, so the model waits a while before it is refused.
func (g *Manager) awaitProcess(m *Model) progress {
	if m.crowdedSince.IsZero() {
		m.crowdedSince = time.Now()
	}
	if time.Since(m.crowdedSince) < burstPatience {
		return awaitsRoom
	}
	err := g.tooLarge(m.peak())
	slog.Warn("a model does not fit", append(m.logFacts(), "cause", err)...)
	m.fail(err)
	return leftQueue
}

// withoutBlocked leaves out the copies that are held by a caller who waits for another model.
func (g *Manager) withoutBlocked(copies []copyInMemory) []copyInMemory {
	blocked := map[*Model]bool{}
	for _, m := range slices.Concat(g.queue, g.resident) {
		for _, w := range m.waiters {
			for _, held := range w.holds {
				blocked[held] = held.users > 0 || held.state == Loading
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(copies), func(c copyInMemory) bool {
		return slices.ContainsFunc(c, func(m *Model) bool { return blocked[m] })
	})
}

// evict sets about freeing some bytes, among copies of which the longest unused comes first.
// It unloads those that are idle, and drains others.
func evict(victims []copyInMemory, bytes int64) {
	slices.SortStableFunc(victims, func(a, b copyInMemory) int { return delayOf(a) - delayOf(b) })
	for _, c := range victims {
		if bytes <= 0 {
			return
		}
		bytes -= c.bytes()
		idle := c.all(func(m *Model) bool { return m.state == Unloading || m.isIdle() })
		for _, m := range c {
			m.draining = true
			if idle && m.state == Loaded {
				m.startUnload(true)
			}
		}
	}
}

// delayOf ranks a copy by how long it may take to be gone.
func delayOf(c copyInMemory) int {
	switch {
	case c.all(func(m *Model) bool { return m.state == Unloading }):
		return 0
	case c.all(func(m *Model) bool { return m.state == Unloading || m.isIdle() }):
		return 1
	case c.all(func(m *Model) bool { return m.state != Loading && !m.holdsState() }):
		return 2
	}
	return 3
}

// unblock drains all models, and gives room to one that a blocked model waits for. If none of those calls can ever be
// answered, it refuses the latest, whose caller then gives up its own room.
func (g *Manager) unblock() {
	for _, m := range g.resident {
		m.draining = m.draining || m.bytes > 0
	}
	isCalled := func(m *Model) bool { return slices.ContainsFunc(m.waiters, (*waiter).isNested) }
	var latest *Model
	for _, m := range slices.Clone(g.queue) {
		if !isCalled(m) {
			continue
		}
		if g.advance(m) != awaitsBlocked {
			return
		}
		latest = m
	}

	// A call to a model that is in memory ends by itself, unless that model waits for one in the queue.
	willEnd := func(m *Model) bool {
		return isCalled(m) && (m.state != Loading || len(g.withoutBlocked([]copyInMemory{{m}})) > 0)
	}
	if latest != nil && !slices.ContainsFunc(g.resident, willEnd) {
		g.refuseNested(latest)
	}
}

// refuseNested refuses the latest call that a queued model has from another model.
func (g *Manager) refuseNested(m *Model) {
	var w *waiter
	for _, candidate := range m.waiters {
		if candidate.isNested() {
			w = candidate
		}
	}
	together := m.peak()
	for _, c := range g.copies() {
		if slices.ContainsFunc(c, func(held *Model) bool { return slices.Contains(w.holds, held) }) {
			together += c.bytes()
		}
	}
	err := ErrNoRoom
	if together > g.room {
		tooLarge := g.tooLarge(together)
		tooLarge.WithCallers = true
		err = tooLarge
	}
	m.answer(err, func(other *waiter) bool { return other == w })
	if len(m.waiters) == 0 {
		m.setState(Unloaded)
	}
}

// relieve evicts models if memory has become short while none is asked for. It leaves the one that was used last,
// which would only be loaded again.
func (g *Manager) relieve() {
	free := g.free()
	if copies := g.copies(); free < 0 && len(copies) > 1 {
		evict(g.withoutBlocked(copies[:len(copies)-1]), -free)
	}
}
