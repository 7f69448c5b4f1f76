package triton

import (
	"context"
	"time"

	"github.com/tutti-gateway/tutti/dag"
)

// PoolStatus is a pool at one moment. It holds addresses, so it is for operators and not for callers.
type PoolStatus struct {
	Name    string         `json:"name"`
	Servers []ServerStatus `json:"servers"`
}

// ServerStatus is one server, or an address whose name does not resolve.
type ServerStatus struct {
	Address string `json:"address"`
	Up      bool   `json:"up"`
	// Error says why it is not up.
	Error string `json:"error,omitempty"`
	// Calls counts those under way.
	Calls int `json:"calls"`
	// RoundTrip is the usual time of a health check.
	RoundTrip time.Duration `json:"round_trip_ns"`
	// Models are those that it has ready, of the ones that steps use or the pool exposes.
	Models []ModelStatus `json:"models"`
}

// ModelStatus is one version of a model on one server.
type ModelStatus struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// State is "ready"; "starting", while its share of the calls grows; "ejected"; or "unused", where its signature
	// is another than the other servers', or it is decoupled and the server is on HTTP.
	State string `json:"state"`
}

// Status returns the pools of a config, in its order. The set need not have been opened. It makes no call, and waits
// only for the first look at the servers.
func Status(ctx context.Context, set *dag.Set) (all []PoolStatus) {
	section, ok := set.Section(kindName).(*pools)
	if !ok {
		return nil
	}
	for _, entry := range section.configs {
		pool, status := section.started[entry.Key], PoolStatus{Name: entry.Key, Servers: []ServerStatus{}}
		pool.Settle(ctx)
		for _, s := range pool.States() {
			server := ServerStatus{Address: s.Address, Up: s.Up, Calls: s.Calls, RoundTrip: s.RoundTrip, Models: []ModelStatus{}}
			if s.Fault != nil {
				server.Error = s.Fault.Error()
			} else if !s.Up {
				server.Error = "it has not answered yet"
			}
			for _, model := range s.Models {
				server.Models = append(server.Models, ModelStatus(model))
			}
			status.Servers = append(status.Servers, server)
		}
		all = append(all, status)
	}
	return all
}
