package gateway

import (
	"context"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/metric"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/memory"
)

// Service answers requests from an opened config, and is not ready until it has one. It is safe for concurrent use.
type Service struct {
	limits   Limits
	budget   *memory.Budget
	gauges   metric.Registration // of the budget
	gate     atomic.Pointer[Gate]
	sites    atomic.Pointer[Sites]
	draining atomic.Bool // set by StartDraining

	ctx        context.Context // canceled by Close
	cancel     context.CancelFunc
	background sync.WaitGroup // the goroutines that Close waits for

	// changeMu is held while the next config is made and opened, which may take minutes. Requests never wait for it.
	changeMu sync.Mutex

	// mu guards the fields below. Every request takes it, so nothing slow is done under it.
	mu        sync.Mutex
	current   *generation // nil while not ready
	load      load
	recorders map[string]*recorder // by ensemble; they outlive a config
	changes   Changes
}

// generation is one config, with the requests that still run on it.
type generation struct {
	config    *configs.Config
	recorders map[*dag.Plan]*recorder
	leases    sync.WaitGroup
	// cancel stops the background work for the config, once another has replaced it.
	cancel context.CancelFunc
}

// New returns a service that is not ready yet: Start gives it a config. The service must be closed.
func New(limits Limits) *Service {
	s := &Service{limits: limits, recorders: map[string]*recorder{}, load: load{byCaller: map[string]int{}}}
	if limits.Memory == 0 {
		s.limits.Memory = memory.SystemLimit()
	}
	s.budget = memory.NewBudget(s.limits.Memory)
	s.gauges = observeMemory(s.budget)
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.Guard(Unguarded())
	s.Trust(Sites{})
	return s
}

// Limits returns the service's limits.
func (s *Service) Limits() Limits { return s.limits }

// Memory returns the budget that the service's requests are charged to. A program that serves should run its Govern.
func (s *Service) Memory() *memory.Budget { return s.budget }

// Config returns the current config, or nil if the service is not ready. A reload may close the config at any time,
// so whoever runs its plans must take a lease.
func (s *Service) Config() *configs.Config {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil {
		return nil
	}
	return s.current.config
}

// Ready reports whether the service has a config, and is not about to shut down.
func (s *Service) Ready() bool { return !s.draining.Load() && s.Config() != nil }

// StartDraining makes Ready false for good, so that a load balancer sends no more requests. Any that come are still
// answered.
func (s *Service) StartDraining() { s.draining.Store(true) }

// Close refuses new requests, waits for those under way and closes the config.
func (s *Service) Close() {
	s.cancel()
	s.changeMu.Lock()
	s.swap(nil)
	s.changeMu.Unlock()
	s.background.Wait()
	_ = s.gauges.Unregister()
}
