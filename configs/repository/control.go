package repository

import (
	"maps"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/suggest"
)

// Control says which models are loaded, where callers choose that. Each reading has its own.
type Control struct {
	states    map[string]state
	asked     []string // the models that this reading is to add
	all       bool
	overrides map[string]override // by model
	requests  *requests
}

type state struct {
	loaded, asked bool
	version       string // the last that an unloaded model served
}

// NewControl returns that of a first reading, which loads some models. * is all of them.
func NewControl(asked []string) *Control {
	return &Control{
		states: map[string]state{}, asked: asked, all: slices.Contains(asked, "*"),
		overrides: map[string]override{}, requests: newRequests(),
	}
}

// Next returns the control of the next reading, which adds some models.
func (c *Control) Next(asked ...string) *Control {
	next := NewControl(nil)
	next.asked = asked
	maps.Copy(next.states, c.states)
	maps.Copy(next.overrides, c.overrides)
	for _, name := range asked {
		delete(next.overrides, name)
	}
	return next
}

func (c *Control) wants(name string) bool { return c == nil || c.states[name].loaded }

func (c *Control) lastVersion(name string) string { return c.states[name].version }

// settle adds the models that were asked for, and the steps of the loaded ensembles. A step that a caller has
// unloaded comes back only when its ensemble is asked for again.
func (c *Control) settle(folders map[string]*folder) error {
	names := slices.Sorted(maps.Keys(folders))
	if c.all {
		c.asked = names
	}
	seen := map[string]bool{}
	var imply func(name string, anew bool)
	imply = func(name string, anew bool) {
		if seen[name] || folders[name] == nil {
			return
		}
		seen[name] = true
		for _, step := range folders[name].written.GetEnsembleScheduling().GetStep() {
			if s, known := c.states[step.GetModelName()]; anew || !known {
				c.states[step.GetModelName()] = state{loaded: true, asked: s.asked}
				imply(step.GetModelName(), anew)
			}
		}
	}
	for _, name := range c.asked {
		if folders[name] == nil {
			return dag.Errorf(dag.Invalid, "%s", suggest.Unknown("model", name, names))
		}
		c.states[name] = state{loaded: true, asked: true}
		imply(name, true)
	}
	for _, name := range names {
		if c.wants(name) {
			imply(name, false)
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

func (r *Repository) unload(next *Control, name string, dependents bool) {
	steps := func(f *folder) (names []string) {
		for _, step := range f.written.GetEnsembleScheduling().GetStep() {
			names = append(names, step.GetModelName())
		}
		return names
	}
	for queue := []string{name}; len(queue) > 0; queue = queue[1:] {
		f := r.folders[queue[0]]
		if f == nil {
			continue
		}
		if m := f.models[len(f.models)-1]; next.wants(f.name) {
			next.states[f.name] = state{version: m.Version}
			delete(next.overrides, f.name)
		}
		for _, m := range f.models {
			m.refusal.Store(nil)
		}
		for _, step := range steps(f) {
			needed := slices.ContainsFunc(r.models, func(m *Model) bool { return next.wants(m.Name) && slices.Contains(steps(m.folder), step) })
			if dependents && next.wants(step) && !next.states[step].asked && !needed {
				queue = append(queue, step)
			}
		}
	}
}
