// Package gateway is the service behind every door: it admits requests, holds them to the limits and runs them.
package gateway

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/suggest"
)

// TimeoutParameter is the request parameter with which a caller sets its own deadline, in milliseconds.
const TimeoutParameter = "timeout_ms"

// Service answers requests from an opened config. Until it has one it is not ready.
type Service struct {
	limits Limits

	mu           sync.Mutex
	current      *generation // nil while not ready
	active       int
	stopSettling func()
	tallies      map[string]*tally // by ensemble; they outlive a config
}

// generation is one config, with the requests that still run on it.
type generation struct {
	config  *configs.Config
	tallies map[*dag.Plan]*tally
	leases  sync.WaitGroup
}

// New returns a service that is not ready yet.
func New(limits Limits) *Service { return &Service{limits: limits, tallies: map[string]*tally{}} }

// Limits returns the service's limits.
func (s *Service) Limits() Limits { return s.limits }

// Swap makes the service answer from a config whose plans are open, and own it. It then waits for the requests on
// the config before, if there was one, and closes that.
func (s *Service) Swap(config *configs.Config) error {
	s.mu.Lock()
	old := s.current
	if s.current = nil; config != nil {
		s.current = &generation{config: config, tallies: s.talliesOf(config)}
	}
	s.mu.Unlock()
	if old == nil {
		return nil
	}
	old.leases.Wait()
	return old.config.Close()
}

// Close refuses new requests, waits for those under way and closes the config.
func (s *Service) Close() error {
	s.mu.Lock()
	stop := s.stopSettling
	s.mu.Unlock()
	if stop != nil {
		stop()
	}
	return s.Swap(nil)
}

// Config returns what the service answers from, or nil if it is not ready. To run anything of it, take a lease.
func (s *Service) Config() *configs.Config {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil {
		return nil
	}
	return s.current.config
}

// Ready reports whether the service can answer.
func (s *Service) Ready() bool { return s.Config() != nil }

// Lease is one request's hold on a config, which stays open until the lease is released.
type Lease struct {
	Config *configs.Config
	// Plan is the ensemble that was asked for. It is nil in a lease from Hold, until the holder sets it to one of
	// the config's.
	Plan *dag.Plan

	service *Service
	of      *generation
}

// Hold leases the config, and counts as a request under way.
func (s *Service) Hold() (Lease, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.current == nil:
		return Lease{}, dag.Errorf(dag.Unavailable, "the server is not ready")
	case s.active >= s.limits.Requests:
		return Lease{}, dag.Errorf(dag.Overloaded, "the server is at its limit of %d requests at once: try again later", s.limits.Requests)
	}
	s.active++
	s.current.leases.Add(1)
	return Lease{Config: s.current.config, service: s, of: s.current}, nil
}

// Admit leases an ensemble, or the default one if the name is empty. A door calls it before it reads a request's
// body, so that a refusal is quick.
func (s *Service) Admit(ensemble string) (Lease, error) {
	lease, err := s.Hold()
	if err != nil {
		return lease, err
	}
	if lease.Plan, err = lease.Config.Choose(ensemble); err == nil {
		err = lease.Plan.Halted()
	}
	if err != nil {
		lease.Release()
		return Lease{}, err
	}
	return lease, nil
}

// Release ends the lease. It must be called once.
func (l Lease) Release() {
	l.service.mu.Lock()
	defer l.service.mu.Unlock()
	l.service.active--
	l.of.leases.Done()
}

// Run answers a request within the limits, and counts it in the ensemble's statistics.
func (l Lease) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	start := time.Now()
	rows, err := l.run(ctx, req)
	l.of.tallies[l.Plan].add(start, len(rows), err)
	return rows, err
}

func (l Lease) run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	limits := l.service.limits
	timeout, err := l.timeout(req.Parameters)
	if err == nil {
		err = limits.Check(l.Plan, req.Rows)
	}
	var rows []dag.Row
	if err == nil {
		limited, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		rows, err = l.Plan.Run(limited, req)
		if err != nil && limited.Err() != nil && ctx.Err() == nil {
			return nil, dag.Errorf(dag.Timeout, "the request passed its timeout of %s: %w", timeout, err)
		}
	}
	if lone, ok := errors.AsType[*dag.RowError](err); ok && len(req.Rows) == 1 {
		err = lone.Err
	}
	return rows, err
}

// timeout checks a request's parameters, and returns how long it may take.
func (l Lease) timeout(parameters map[string]any) (time.Duration, error) {
	timeout := l.service.limits.Timeout
	for name, value := range parameters {
		if name == TimeoutParameter {
			millis, ok := value.(float64)
			if !ok || millis <= 0 {
				return 0, dag.Errorf(dag.Invalid, "parameter %s must be a number above 0", name)
			}
			if nanos := millis * float64(time.Millisecond); nanos < float64(timeout) {
				timeout = time.Duration(nanos)
			}
		} else if known := l.Plan.Parameters(); !slices.Contains(known, name) {
			return 0, dag.Errorf(dag.Invalid, "%s", suggest.Unknown("parameter", name, append(slices.Clone(known), TimeoutParameter)))
		}
	}
	return timeout, nil
}
