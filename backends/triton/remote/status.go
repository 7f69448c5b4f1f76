package remote

import (
	"context"
	"time"

	"github.com/tutti-gateway/tutti/dag"
)

// PoolStatus is a pool at one moment. It holds addresses, so it is for operators and not for callers.
type PoolStatus struct {
	Name    string
	Servers []ServerStatus
}

// ServerStatus is one server, or an address whose name does not resolve.
type ServerStatus struct {
	Address string
	Up      bool
	// Error says why the server is not up.
	Error string
	// Calls counts the calls under way.
	Calls int
	// RoundTrip is the usual time of a health check.
	RoundTrip time.Duration
	// Models lists what the server has ready, of the models that steps use or the pool exposes.
	Models []ModelStatus
}

// ModelStatus is one version of a model on one server.
type ModelStatus struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// State is "ready"; "starting", while its share of the calls grows; "ejected"; or "unused", where its signature
	// differs from the other servers', or it is decoupled and the server is on HTTP.
	State string `json:"state"`
}

// Status returns the pools of a config, in its order. The set need not have been opened. Status makes no call, and waits
// only for the servers' first health checks.
func Status(ctx context.Context, set *dag.Set) []PoolStatus {
	if pools, ok := set.Section(Kind).(Pools); ok {
		return pools.Status(ctx)
	}
	return nil
}
