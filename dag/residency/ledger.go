package residency

import (
	"cmp"
	"slices"
)

// Measuring alone would not do. A model's weights are mapped from a file, and become resident only as calls read them,
// so a model that has just loaded looks small. The manager therefore also adds up what its models will come to, and
// goes by the worse of the two. Everything in this file needs the manager's mu.

// A copyInMemory is the resident models that share their memory. Only unloading all of them frees it.
type copyInMemory []*Model

func (c copyInMemory) bytes() int64 {
	if c[0].state == Loading {
		return c[0].peak()
	}
	return c[0].bytes
}

func (c copyInMemory) all(holds func(*Model) bool) bool {
	return !slices.ContainsFunc(c, func(m *Model) bool { return !holds(m) })
}

func (c copyInMemory) lastUse() (last uint64) {
	for _, m := range c {
		last = max(last, m.lastUse)
	}
	return last
}

// copies returns the resident models that take memory, the longest unused first.
func (g *Manager) copies() (copies []copyInMemory) {
	places := map[string]int{}
	for _, m := range g.resident {
		at, shared := places[m.spec.SharedAs]
		if shared && m.spec.SharedAs != "" {
			copies[at] = append(copies[at], m)
		} else if m.bytes > 0 {
			places[m.spec.SharedAs] = len(copies)
			copies = append(copies, copyInMemory{m})
		}
	}
	slices.SortFunc(copies, func(a, b copyInMemory) int { return cmp.Compare(a.lastUse(), b.lastUse()) })
	return copies
}

func bytesOf(copies []copyInMemory) (sum int64) {
	for _, c := range copies {
		sum += c.bytes()
	}
	return sum
}

// measureRoom brings the room up to date, and returns the memory that is spare.
// With no model in memory the two are the same, and otherwise the room is the larger.
func (g *Manager) measureRoom() (spare int64) {
	spare = g.memory.Spare()
	if spare > g.room || g.isEmpty() {
		g.room = spare
	}
	g.mostRoom = max(g.mostRoom, g.room)
	return spare
}

func (g *Manager) isEmpty() bool {
	return !slices.ContainsFunc(g.resident, func(m *Model) bool { return m.bytes > 0 })
}

// free returns how many more bytes models may take now. It is negative if memory is short.
func (g *Manager) free() int64 {
	spare := g.measureRoom()
	return min(spare, g.room-bytesOf(g.copies()))
}

// cost returns the bytes that loading a model would add.
func (g *Manager) cost(m *Model) int64 {
	sharesWith := func(other *Model) bool { return other.spec.SharedAs == m.spec.SharedAs && other.state != Unloading }
	switch {
	case m.spec.SharedAs != "" && slices.ContainsFunc(g.resident, sharesWith):
		return 0
	case m.guessed:
		return min(m.bytes, max(1, g.room))
	}
	return m.peak()
}
