package cache

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/step/sketch"
)

const (
	// rowsToConfirm is how many answers with no floats must come out the same before they speak for other entries.
	rowsToConfirm = 16
	// noiseWindow, in periods, is how soon a second slight difference must follow the first to count as rounding.
	noiseWindow = 12
)

// drift is what a gateway knows of whether one cached step's entries still hold.
//
// An entry that is computed afresh and comes out the same shows that the model has not changed since that entry was
// made. So it confirms all later entries, and no earlier one. That needs nothing from before a restart.
type drift struct {
	period time.Duration
	// renewing is set by the one request that rechecks entries before they are overdue.
	renewing atomic.Bool

	mu     sync.RWMutex
	models map[string]*evidence // by the step that a sketch names
	// staleBefore is when a change was last seen.
	staleBefore time.Time
	// pausedUntil, by modelsOf, lets entries answer unchecked while one of their models cannot.
	pausedUntil map[string]time.Time
}

// evidence is what rechecks have shown of one model.
type evidence struct {
	confirmed []confirmation
	// pending is being gathered from the rows in matched.
	pending confirmation
	matched map[key]bool
	// slightSince is when its answers began to differ slightly, and noisy says that they do so with no change.
	slightSince time.Time
	noisy       bool
}

// confirmation says that the model answered at one time as it had since another.
type confirmation struct{ since, at time.Time }

// freshness is how far an entry is trusted.
type freshness uint8

const (
	fresh   freshness = iota // the entry may answer
	due                      // the entry may answer, and should be rechecked
	overdue                  // the entry must be rechecked before it answers
	stale                    // the entry is from before a change, and counts as a miss
)

// freshness returns how far a cached row is trusted. Where nothing drifts, d is nil, and every row is fresh.
func (d *drift) freshness(row dag.Row) (worst freshness) {
	if d == nil {
		return fresh
	}
	now := time.Now()
	d.mu.RLock()
	defer d.mu.RUnlock()
	var beforeChange, afterChange bool
	for _, note := range row.Notes {
		if !note.IsSketch() {
			continue
		}
		answer := sketch.Sketch(note.Message)
		if answer.Time().Before(d.staleBefore) {
			beforeChange = true
			continue
		}
		afterChange = true
		// An entry from a gateway whose clock is ahead must not stay young for that long.
		age := now.Sub(d.models[note.Step].lastConfirmed(answer)).Abs()
		switch {
		case age >= 2*d.period:
			worst = overdue
		case age >= d.period:
			worst = max(worst, due)
		}
	}
	switch {
	case beforeChange && afterChange:
		// A miss would take the same old part from an inner cache again, and a recheck does not.
		return overdue
	case beforeChange:
		return stale
	case worst != fresh && len(d.pausedUntil) > 0 && now.Before(d.pausedUntil[modelsOf(row)]):
		return fresh
	}
	return worst
}

// lastConfirmed returns the latest time at which an answer is known to have held.
func (e *evidence) lastConfirmed(answer sketch.Sketch) time.Time {
	last := answer.Ready()
	if e != nil {
		for _, c := range e.confirmed {
			if !answer.Time().Before(c.since) && c.at.After(last) {
				last = c.at
			}
		}
	}
	return last
}

// compare learns from a cached row and a later answer to the same input. It returns when the later one was made if
// the model has changed, and otherwise the zero time.
func (d *drift) compare(k key, cached, later dag.Row) (changed time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if madeAt(cached).Before(d.staleBefore) || !madeAt(later).After(madeAt(cached)) {
		return time.Time{}
	}
	for _, note := range cached.Notes {
		if !note.IsSketch() {
			continue
		}
		at := slices.IndexFunc(later.Notes, func(n dag.Note) bool { return n.IsSketch() && n.Step == note.Step })
		if at < 0 { // the row has taken another way through the steps
			return madeAt(later)
		}
		before := sketch.Sketch(note.Message)
		after := sketch.Sketch(later.Notes[at].Message)
		if d.models[note.Step] == nil {
			d.models[note.Step] = &evidence{}
		}
		model := d.models[note.Step]
		difference := before.Compare(after)
		if difference == sketch.Large {
			return after.Time()
		}
		if difference == sketch.None || model.isNoise(before.Time(), after.Time(), d.period) {
			model.addMatch(k, before, after, d.period)
		}
	}
	return time.Time{}
}

// isNoise judges a slight difference. The first may be a small change of weights, so it confirms nothing, and each
// older entry is computed again when it is next used. If an entry from after that differs too, it is rounding.
func (e *evidence) isNoise(before, after time.Time, period time.Duration) bool {
	if e.noisy {
		return true
	}
	if recent := after.Sub(e.slightSince) < noiseWindow*period; !recent {
		e.slightSince = after
		return false
	}
	e.noisy = !before.Before(e.slightSince)
	return e.noisy
}

// addMatch counts a row that came out the same. One with floats is a confirmation at once, and others when there are enough.
func (e *evidence) addMatch(k key, before, after sketch.Sketch, period time.Duration) {
	if e.matched == nil || after.Ready().Sub(e.pending.at) > period {
		e.pending = confirmation{since: before.Time(), at: after.Ready()}
		e.matched = map[key]bool{}
	}
	if before.Time().Before(e.pending.since) {
		e.pending.since = before.Time()
	}
	e.matched[k] = true
	if !before.HasFloats() && len(e.matched) < rowsToConfirm {
		return
	}

	next := e.pending
	e.confirmed = slices.DeleteFunc(e.confirmed, func(c confirmation) bool {
		expired := next.at.Sub(c.at) > 2*period
		covered := !c.since.Before(next.since) && !c.at.After(next.at)
		return expired || covered
	})
	e.confirmed = append(e.confirmed, next)
	e.matched = nil
}

// dropBefore makes the entries from before a time stale, and reports whether that is news.
func (d *drift) dropBefore(changed time.Time) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !changed.After(d.staleBefore) {
		return false
	}
	d.staleBefore = changed
	for _, e := range d.models {
		e.confirmed = nil
		e.matched = nil
	}
	return true
}

// pause lets the entries of the same models as a cached row answer unchecked, for one period.
func (d *drift) pause(cached dag.Row) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pausedUntil[modelsOf(cached)] = time.Now().Add(d.period)
}

// modelsOf names the drifting steps that a row has been through.
func modelsOf(row dag.Row) string {
	var steps []string
	for _, note := range row.Notes {
		if note.IsSketch() {
			steps = append(steps, note.Step)
		}
	}
	slices.Sort(steps)
	return strings.Join(steps, "\x00")
}

// madeAt returns the time of a row's oldest sketch.
func madeAt(row dag.Row) (oldest time.Time) {
	for _, note := range row.Notes {
		if !note.IsSketch() {
			continue
		}
		if made := sketch.Sketch(note.Message).Time(); oldest.IsZero() || made.Before(oldest) {
			oldest = made
		}
	}
	return oldest
}

// markReady says in a row's sketches when it was ready, except in those that an inner cache had from before the call.
func markReady(row dag.Row, called, ready time.Time) {
	for i, note := range row.Notes {
		if answer := sketch.Sketch(note.Message); note.IsSketch() && answer.Time().UnixMilli() >= called.UnixMilli() {
			row.Notes[i].Message = string(answer.WithReady(ready))
		}
	}
}
