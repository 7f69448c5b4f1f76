package repository

import (
	"maps"
	"slices"
	"sync"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/suggest"
)

// requests are the calls of load_model and unload_model that Python models make while one change is being opened.
//
// A compiled config cannot grow, so a model that loads another is stopped, and starts again in a reading that has
// both. All readings of the change share its requests.
type requests struct {
	mu      sync.Mutex
	granted map[[2]string]bool  // by model and override; each is granted once, so that the readings come to an end
	loads   map[string]override // that the next reading owes
	unloads map[string]bool     // that are owed once no load is, each with whether its dependents go too
	dropped map[string]bool     // the models whose unloading has been done
	added   map[[2]string]bool  // by the model that asked, and the one that was not loaded until then
}

func newRequests() *requests {
	return &requests{
		granted: map[[2]string]bool{}, added: map[[2]string]bool{},
		loads: map[string]override{}, unloads: map[string]bool{}, dropped: map[string]bool{},
	}
}

// loader is the worker.Control of one model in one reading.
type loader struct {
	*requests
	reading *Repository
	asker   string
	// asked has the models that the asker has called load_model for in this reading.
	asked map[string]bool
}

func (r *Repository) loaderFor(m *Model) loader {
	return loader{requests: r.Control.requests, reading: r, asker: m.key(), asked: map[string]bool{}}
}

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
	if l.dropped[name] {
		return false, dag.Errorf(dag.Unavailable, "a model that started with this one has unloaded it")
	}
	delete(l.unloads, name)
	request := [2]string{name, given.identity}
	compiled := slices.ContainsFunc(r.Versions(name), func(m *Model) bool { return m.Plan != nil })
	if !l.granted[request] && (!compiled || r.Control.overrides[name].identity != given.identity) {
		l.loads[name] = given
	}
	if !compiled {
		l.added[[2]string{l.asker, name}] = true
	}
	l.granted[request] = true
	l.asked[name] = true
	_, owed := l.loads[name]
	return !owed, nil
}

func (l loader) Unload(name string, dependents bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.reading.Control.wants(name) {
		l.unloads[name] = dependents
	}
	return nil
}

// Hides keeps a model that starts again from finding one ready before the call with which it loaded that.
func (l loader) Hides(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, owed := l.unloads[name]
	return owed || l.added[[2]string{l.asker, name}] && !l.asked[name]
}

// Requested returns the control of a reading with the loads or unloads that models have asked for while this one was
// opened. It returns nil if they have asked for none.
func (r *Repository) Requested() (next *Control) {
	if r.Control == nil {
		return nil
	}
	q := r.Control.requests
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case len(q.loads) > 0:
		next = r.Control.Next(slices.Sorted(maps.Keys(q.loads))...)
		maps.Copy(next.overrides, q.loads)
		clear(q.loads)
	case len(q.unloads) > 0:
		next = r.Control.Next()
		for name, dependents := range q.unloads {
			r.unload(next, name, dependents)
			q.dropped[name] = true
		}
		clear(q.unloads)
	default:
		return nil
	}
	next.requests = q
	return next
}
