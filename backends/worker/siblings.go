package worker

import (
	"context"
	"fmt"

	"github.com/tutti-gateway/tutti/backends/worker/internal/wire"
	"github.com/tutti-gateway/tutti/dag"
)

// Control loads and unloads the models of a repository, for a Python model that is starting or warming up.
// Its methods are called concurrently.
type Control interface {
	// Load reports whether the config that is being opened has the model as asked for. If it has not, the config is
	// compiled again with it, and the model that asked starts again. The config is JSON, and it and the files may be empty.
	Load(name, config string, files map[string][]byte) (present bool, err error)
	// Unload drops a model once the config is open.
	Unload(name string, dependents bool) error
	// Hides reports whether a model counts as unloaded, although the config has it.
	Hides(name string) bool
}

// What a model may ask about another, beside an inference.
const (
	actionReady  = "ready"
	actionLoad   = "load"
	actionUnload = "unload"
)

// siblings are the other models, as a subcall finds them.
type siblings struct {
	set *dag.Set
	// opening and control are nil unless the model is starting or warming up. Control also needs explicit mode.
	opening *dag.Opening
	control Control
	// requestRestart is called if the model has to start again.
	requestRestart func()
}

// siblingsOf returns the siblings that a subcall of the factory's model finds in a set.
func (f *processFactory) siblingsOf(ctx context.Context, set *dag.Set) siblings {
	s := siblings{set: set, requestRestart: f.dependencies.markOutdated}
	if opening := dag.OpeningOf(ctx); opening != nil && opening.Siblings() == set {
		s.opening = opening
		s.control = f.model.Control
	}
	return s
}

// find returns a model that can answer. A version of -1 is the newest.
func (s siblings) find(name string, version int64) (dag.Callee, error) {
	callee, err := s.set.Find(name, version)
	switch {
	case err != nil:
		return dag.Callee{}, err
	case s.control != nil && s.control.Hides(name):
		return dag.Callee{}, dag.Errorf(dag.Unavailable, "it is unloaded")
	case s.opening != nil:
		return callee, s.opening.Open(callee.Plan)
	}
	return callee, callee.Plan.Unavailable()
}

// answer answers a subcall that is no inference. The value of the answer is 1 for yes.
func (s siblings) answer(m wire.Message) wire.Message {
	var yes bool
	var err error
	switch m.Meta.Action {
	case actionReady:
		_, unready := s.find(m.Meta.Model, m.Meta.Version)
		yes = unready == nil
	case actionLoad:
		yes, err = s.load(m)
	case actionUnload:
		err = s.unload(m.Meta)
	default:
		err = errNoRequest
	}
	switch {
	case err != nil:
		return errorAnswer(m.ID, fmt.Errorf("model %q: %w", m.Meta.Model, err))
	case yes:
		return valueAnswer(m.ID, 1)
	}
	return valueAnswer(m.ID, 0)
}

var (
	errNoControl = dag.Errorf(dag.Unavailable,
		"a model loads or unloads another only in initialize or a warm-up, in a repository with --model-control-mode explicit")
	errNoRequest = dag.Errorf(dag.Invalid, "a model reaches other models only from initialize, or while it has a request to answer")
)

func (s siblings) unload(meta *wire.Meta) error {
	if s.control == nil {
		return errNoControl
	}
	return s.control.Unload(meta.Model, meta.Dependents)
}

// load makes sure that a model is loaded. It reports false if the model that asks has to start again for that.
func (s siblings) load(m wire.Message) (bool, error) {
	if s.control == nil {
		// Without control, only a model that is loaded already, as it is, can be granted.
		overrides := m.Meta.Config != "" || len(m.Tensors) > 0
		if _, err := s.find(m.Meta.Model, -1); err != nil || overrides {
			return false, errNoControl
		}
		return true, nil
	}

	files := map[string][]byte{}
	for _, t := range m.Tensors {
		files[t.Name] = t.Value.Raw()
	}
	present, err := s.control.Load(m.Meta.Model, m.Meta.Config, files)
	if err != nil {
		return false, err
	}
	if !present {
		s.requestRestart()
		return false, nil
	}
	_, err = s.find(m.Meta.Model, -1)
	return true, err
}
