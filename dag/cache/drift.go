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
	// renewing is held by the one request that rechecks entries before they are overdue.
	renewing atomic.Bool

	mu     sync.RWMutex
	models map[string]*evidence // by the step that a witness names
	// staleBefore is when a change was last seen.
	staleBefore time.Time
	// pausedUntil, by modelsOf, lets entries answer unchecked while one of their models cannot.
	pausedUntil map[string]time.Time
}

// evidence is that for one model.
type evidence struct {
	confirmed []confirmation
	// pending is being gathered from the rows in matched.
	pending confirmation
	matched map[key]bool
	// slight is when its answers began to differ slightly, and noisy says that they do so with no change.
	slight time.Time
	noisy  bool
}

// confirmation says that the model answered at one time as it had since another.
type confirmation struct{ since, at time.Time }

// standing is how far an entry is trusted.
type standing uint8

const (
	fresh   standing = iota
	due              // it may answer, and should be rechecked
	overdue          // it must be rechecked before it answers
	stale
)

// standing returns that of a cached row. Where nothing drifts, d is nil.
func (d *drift) standing(row dag.Row) (worst standing) {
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
		w := sketch.Sketch(note.Message)
		if w.Time().Before(d.staleBefore) {
			beforeChange = true
			continue
		}
		afterChange = true
		// An entry from a gateway whose clock is ahead must not stay young for that long.
		switch age := now.Sub(d.models[note.Step].lastConfirmed(w)).Abs(); {
		case age >= 2*d.period:
			worst = overdue
		case age >= d.period:
			worst = max(worst, due)
		}
	}
	switch {
	case beforeChange && afterChange: // a miss would take the same old part from an inner cache again, and a recheck does not
		return overdue
	case beforeChange:
		return stale
	case worst != fresh && len(d.pausedUntil) > 0 && now.Before(d.pausedUntil[modelsOf(row)]):
		return fresh
	}
	return worst
}

// lastConfirmed returns the latest time at which an answer is known to have held.
func (e *evidence) lastConfirmed(w sketch.Sketch) time.Time {
	last := w.Ready()
	if e != nil {
		for _, c := range e.confirmed {
			if !w.Time().Before(c.since) && c.at.After(last) {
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
		return changed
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
		switch e, difference := d.models[note.Step], before.Compare(after); {
		case difference == sketch.Large:
			return after.Time()
		case difference == sketch.None || e.isNoise(before.Time(), after.Time(), d.period):
			e.add(k, before, after, d.period)
		}
	}
	return changed
}

// isNoise judges a slight difference. The first may be a small change of weights, so it confirms nothing, and each
// older entry is computed again when it is next used. If an entry from after that differs too, it is rounding.
func (e *evidence) isNoise(before, after time.Time, period time.Duration) bool {
	recent := after.Sub(e.slight) < noiseWindow*period
	switch {
	case e.noisy:
	case recent && !before.Before(e.slight):
		e.noisy = true
	case !recent:
		e.slight = after
	}
	return e.noisy
}

// add counts a row that came out the same.
func (e *evidence) add(k key, before, after sketch.Sketch, period time.Duration) {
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
		return next.at.Sub(c.at) > 2*period || !c.since.Before(next.since) && !c.at.After(next.at)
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

// madeAt returns the time of a row's oldest witness.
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

// markReady says in a row's witnesses that it is ready, but for those that an inner cache had from before the call.
func markReady(row dag.Row, called, ready time.Time) {
	for i, note := range row.Notes {
		if w := sketch.Sketch(note.Message); note.IsSketch() && w.Time().UnixMilli() >= called.UnixMilli() {
			row.Notes[i].Message = string(w.WithReady(ready))
		}
	}
}
