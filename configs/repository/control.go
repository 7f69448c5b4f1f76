package repository

import (
	"maps"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/suggest"
)

// Control says which models are loaded, where callers choose that. Each reading has its own.
type Control struct {
	states    map[string]modelState
	toLoad    []string // the models that this reading is to add
	loadAll   bool
	overrides map[string]override // by model
	requests  *loadRequests
}

type modelState struct {
	loaded   bool
	explicit bool   // a caller asked for the model itself, and not only for an ensemble that has it
	version  string // the last that an unloaded model served
}

// NewControl returns the control of a first reading, which loads the named models. The name * stands for all.
func NewControl(toLoad []string) *Control {
	return &Control{
		states:    map[string]modelState{},
		toLoad:    toLoad,
		loadAll:   slices.Contains(toLoad, "*"),
		overrides: map[string]override{},
		requests:  newLoadRequests(),
	}
}

// Next returns the control of the next reading, which adds some models.
func (c *Control) Next(toLoad ...string) *Control {
	next := NewControl(nil)
	next.toLoad = toLoad
	maps.Copy(next.states, c.states)
	maps.Copy(next.overrides, c.overrides)
	for _, name := range toLoad {
		delete(next.overrides, name)
	}
	return next
}

// isLoaded reports whether a model is to be loaded. A nil Control loads all.
func (c *Control) isLoaded(name string) bool { return c == nil || c.states[name].loaded }

func (c *Control) lastVersion(name string) string { return c.states[name].version }

// markLoaded marks the models that were asked for, and the steps of the loaded ensembles. A step that a caller has
// unloaded comes back only when its ensemble is asked for again.
func (c *Control) markLoaded(folders map[string]*folder) error {
	names := slices.Sorted(maps.Keys(folders))
	if c.loadAll {
		c.toLoad = names
	}
	visited := map[string]bool{}
	var markMembers func(name string, evenUnloaded bool)
	markMembers = func(name string, evenUnloaded bool) {
		if visited[name] || folders[name] == nil {
			return
		}
		visited[name] = true
		for _, member := range folders[name].memberNames() {
			if state, known := c.states[member]; evenUnloaded || !known {
				c.states[member] = modelState{loaded: true, explicit: state.explicit}
				markMembers(member, evenUnloaded)
			}
		}
	}

	for _, name := range c.toLoad {
		if folders[name] == nil {
			return dag.Errorf(dag.Invalid, "%s", suggest.Unknown("model", name, names))
		}
		c.states[name] = modelState{loaded: true, explicit: true}
		markMembers(name, true)
	}
	for _, name := range names {
		if c.isLoaded(name) {
			markMembers(name, false)
		}
	}
	return nil
}

// Without returns the control of a reading that lacks a model. With dependents it also lacks the steps that nobody
// asked for and no other loaded ensemble has.
func (r *Repository) Without(name string, dependents bool) *Control {
	next := r.Control.Next()
	r.unload(next, name, dependents)
	return next
}

// unload marks a model as unloaded in the control of the next reading. See Without.
func (r *Repository) unload(next *Control, name string, dependents bool) {
	for pending := []string{name}; len(pending) > 0; pending = pending[1:] {
		f := r.folders[pending[0]]
		if f == nil {
			continue
		}
		if next.isLoaded(f.name) {
			next.states[f.name] = modelState{version: f.models[len(f.models)-1].Version}
			delete(next.overrides, f.name)
		}
		for _, m := range f.models {
			m.loadFailure.Store(nil)
		}
		if dependents {
			pending = append(pending, r.unneededMembers(next, f)...)
		}
	}
}

// unneededMembers returns the loaded steps of an ensemble that nobody asked for and no loaded ensemble has.
func (r *Repository) unneededMembers(next *Control, ensemble *folder) (names []string) {
	for _, member := range ensemble.memberNames() {
		needed := slices.ContainsFunc(r.models, func(m *Model) bool {
			return next.isLoaded(m.Name) && slices.Contains(m.memberNames(), member)
		})
		if next.isLoaded(member) && !next.states[member].explicit && !needed {
			names = append(names, member)
		}
	}
	return names
}
