package servers

import (
	"cmp"
	"errors"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/tutti-gateway/tutti/backends/triton/remote"
)

var errUnheard = errors.New("it has not answered yet")

// States returns those of the servers, and then those of the addresses that have none.
func (p *Pool) States() (all []remote.ServerStatus) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.servers {
		state := remote.ServerStatus{Address: s.name, Up: s.up.Load() != nil, Calls: int(s.load.Load()), RoundTrip: time.Duration(s.roundTrip.Load()), Models: []remote.ModelStatus{}}
		if !state.Up {
			state.Error = cmp.Or(s.fault, errUnheard).Error()
		}
		for _, model := range slices.Sorted(maps.Keys(s.models)) {
			for _, h := range s.models[model] {
				state.Models = append(state.Models, remote.ModelStatus{Name: model, Version: h.version, State: h.state()})
			}
		}
		all = append(all, state)
	}
	for _, rank := range slices.Sorted(maps.Keys(p.unresolved)) {
		u, _ := url.Parse(p.options.Addresses[rank]) // Start has checked it
		all = append(all, remote.ServerStatus{Address: nameOf(u), Error: cmp.Or(p.unresolved[rank], errUnheard).Error(), Models: []remote.ModelStatus{}})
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
