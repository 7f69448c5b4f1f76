package repository

import (
	"maps"
	"slices"
	"sync"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/suggest"
)

// loadRequests are the calls of load_model and unload_model that Python models make while one change is being opened.
//
// A compiled config cannot grow, so a model that loads another is stopped, and starts again in a reading that has
// both. All readings of the change share its requests.
type loadRequests struct {
	mu sync.Mutex
	// granted has the loads that were asked for. Each causes at most one reading, so that the readings come to an end.
	granted map[loadRequest]bool
	// pendingLoads are for the next reading, by model.
	pendingLoads map[string]override
	// pendingUnloads are for the first reading that has no loads to do. The value says whether dependents go too.
	pendingUnloads map[string]bool
	// unloaded has the models whose unloading has been done.
	unloaded map[string]bool
	// loadedBy has the models that were not loaded until another asked for them.
	loadedBy map[callerAndModel]bool
}

// loadRequest is a model's name and the identity of its override, if it has one.
type loadRequest struct{ model, override string }

// callerAndModel is the key of a model that called load_model, and the name that it passed.
type callerAndModel struct{ caller, model string }

func newLoadRequests() *loadRequests {
	return &loadRequests{
		granted:        map[loadRequest]bool{},
		pendingLoads:   map[string]override{},
		pendingUnloads: map[string]bool{},
		unloaded:       map[string]bool{},
		loadedBy:       map[callerAndModel]bool{},
	}
}

// loader is the worker.Control of one model, the caller, in one reading.
type loader struct {
	*loadRequests
	reading *Repository
	caller  string // a Model.key
	// requested has the models that the caller has called load_model for in this reading.
	requested map[string]bool
}

func (r *Repository) loaderFor(m *Model) loader {
	return loader{loadRequests: r.Control.requests, reading: r, caller: m.key(), requested: map[string]bool{}}
}

// Load notes a call of load_model. It reports whether the reading has the model as asked, so that the caller may go on.
func (l loader) Load(name, config string, files map[string][]byte) (present bool, err error) {
	r := l.reading
	given, err := newOverride(name, config, files)
	if err != nil {
		return false, err
	}
	if r.folders[name] == nil && given.root == "" {
		return false, dag.Errorf(dag.NotFound, "%s", suggest.Unknown("model", name, slices.Sorted(maps.Keys(r.folders))))
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unloaded[name] {
		return false, dag.Errorf(dag.Unavailable, "a model that started with this one has unloaded it")
	}
	delete(l.pendingUnloads, name)
	request := loadRequest{model: name, override: given.identity}
	compiled := slices.ContainsFunc(r.Versions(name), func(m *Model) bool { return m.Plan != nil })
	upToDate := compiled && r.Control.overrides[name].identity == given.identity
	if !l.granted[request] && !upToDate {
		l.pendingLoads[name] = given
	}
	if !compiled {
		l.loadedBy[callerAndModel{l.caller, name}] = true
	}
	l.granted[request] = true
	l.requested[name] = true
	_, pending := l.pendingLoads[name]
	return !pending, nil
}

// Unload notes a call of unload_model.
func (l loader) Unload(name string, dependents bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.reading.Control.isLoaded(name) {
		l.pendingUnloads[name] = dependents
	}
	return nil
}

// Hides reports whether the caller is to see a model as not loaded: its unloading is pending, or the caller, which has
// started again, has not yet come to the call with which it loaded the model.
func (l loader) Hides(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, pending := l.pendingUnloads[name]
	loadsItLater := l.loadedBy[callerAndModel{l.caller, name}] && !l.requested[name]
	return pending || loadsItLater
}

// Requested returns the control of a reading with the loads or unloads that models have asked for while this one was
// opened. It returns nil if they have asked for none.
func (r *Repository) Requested() (next *Control) {
	if r.Control == nil {
		return nil
	}
	requests := r.Control.requests
	requests.mu.Lock()
	defer requests.mu.Unlock()
	switch {
	case len(requests.pendingLoads) > 0:
		next = r.Control.Next(slices.Sorted(maps.Keys(requests.pendingLoads))...)
		maps.Copy(next.overrides, requests.pendingLoads)
		clear(requests.pendingLoads)
	case len(requests.pendingUnloads) > 0:
		next = r.Control.Next()
		for name, dependents := range requests.pendingUnloads {
			r.unload(next, name, dependents)
			requests.unloaded[name] = true
		}
		clear(requests.pendingUnloads)
	default:
		return nil
	}
	next.requests = requests
	return next
}
