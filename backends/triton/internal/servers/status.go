package servers

import (
	"maps"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/pool"
	"github.com/tutti-gateway/tutti/backends/triton/remote"
)

// Status returns the status of each server, and then of each address that has no server.
func (p *Pool) Status() []remote.ServerStatus {
	var all []remote.ServerStatus
	for _, s := range p.servers.Servers() {
		all = append(all, toServerStatus(s.Status(), serverOf(s).modelStatuses()))
	}
	for _, address := range p.servers.Unresolved() {
		all = append(all, toServerStatus(address, []remote.ModelStatus{}))
	}
	return all
}

func toServerStatus(from pool.Status, models []remote.ModelStatus) remote.ServerStatus {
	status := remote.ServerStatus{
		Address:   from.Name,
		Up:        from.Err == nil,
		Calls:     from.Calls,
		RoundTrip: from.RoundTrip,
		Models:    models,
	}
	if from.Err != nil {
		status.Error = from.Err.Error()
	}
	return status
}

// modelStatuses never returns nil, which JSON would show as null.
func (s *server) modelStatuses() []remote.ModelStatus {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	statuses := []remote.ModelStatus{}
	for _, model := range slices.Sorted(maps.Keys(s.models)) {
		for _, r := range s.models[model] {
			state := r.State()
			if r.mismatched.Load() || !r.callable() {
				state = "unused"
			}
			statuses = append(statuses, remote.ModelStatus{Name: model, Version: r.version, State: state})
		}
	}
	return statuses
}
