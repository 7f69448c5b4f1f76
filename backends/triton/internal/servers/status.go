package servers

import (
	"maps"
	"net/url"
	"slices"
	"time"
)

// State is what a pool knows of one server.
type State struct {
	Address string
	Up      bool
	// Fault is nil for a server that is up, or has not been looked at yet.
	Fault     error
	Calls     int
	RoundTrip time.Duration
	Models    []ModelState
}

// ModelState is one version of a model that a server has ready.
type ModelState struct{ Name, Version, State string }

// States returns those of the servers, and then those of the addresses that have none.
func (p *Pool) States() (all []State) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.servers {
		state := State{Address: s.name, Up: s.up.Load() != nil, Calls: int(s.load.Load()), RoundTrip: time.Duration(s.roundTrip.Load())}
		if !state.Up {
			state.Fault = s.fault
		}
		for _, model := range slices.Sorted(maps.Keys(s.models)) {
			for _, h := range s.models[model] {
				state.Models = append(state.Models, ModelState{model, h.version, h.state()})
			}
		}
		all = append(all, state)
	}
	for _, rank := range slices.Sorted(maps.Keys(p.unresolved)) {
		u, _ := url.Parse(p.options.Addresses[rank]) // Start has checked it
		all = append(all, State{Address: nameOf(u), Fault: p.unresolved[rank]})
	}
	return all
}

func (h *holder) state() string {
	switch at, since := now(), h.since.Load(); {
	case h.refused.Load() || !h.callable():
		return "unused"
	case at < since:
		return "ejected"
	case since != 0 && at-since < int64(h.server.pool.options.SlowStart):
		return "starting"
	default:
		return "ready"
	}
}
