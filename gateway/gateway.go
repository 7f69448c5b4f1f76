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
	"github.com/tutti-gateway/tutti/tensor"
)

// Limits bound what callers may ask.
type Limits struct {
	// BodyBytes bounds a request as it arrives. Its inputs may be twice that once a lone value is repeated for each row.
	BodyBytes int
	// TextBytes bounds each string.
	TextBytes int
	Rows      int
	// Requests is how many may be under way at once.
	Requests int
	// Timeout ends a request that has not set a shorter one.
	Timeout time.Duration
}

// DefaultLimits returns the limits of a server with no flags.
func DefaultLimits() Limits {
	return Limits{BodyBytes: 32 << 20, TextBytes: 1 << 20, Rows: 4096, Requests: 1024, Timeout: 5 * time.Minute}
}

// timeoutParameter is the request parameter with which a caller sets its own deadline.
const timeoutParameter = "timeout_ms"

// Service answers requests from an opened config. Until it has one it is not ready.
type Service struct {
	limits Limits

	mu     sync.Mutex
	config *configs.Config
	active int
	leases sync.WaitGroup
}

// New returns a service that is not ready yet.
func New(limits Limits) *Service { return &Service{limits: limits} }

// Limits returns the service's limits.
func (s *Service) Limits() Limits { return s.limits }

// Start makes the service answer from a config whose plans are open. The service owns it from then on.
func (s *Service) Start(config *configs.Config) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.config = config
}

// Config returns what the service answers from, or nil if it is not ready. To run a plan, lease it.
func (s *Service) Config() *configs.Config {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.config
}

// Ready reports whether the service can answer.
func (s *Service) Ready() bool { return s.Config() != nil }

// Close refuses new requests, waits for those under way and closes the config.
func (s *Service) Close() error {
	s.mu.Lock()
	config := s.config
	s.config = nil
	s.mu.Unlock()
	s.leases.Wait()
	if config == nil {
		return nil
	}
	return config.Close()
}

// Lease is one request's hold on a plan, which stays open until the lease is released.
type Lease struct {
	Plan    *dag.Plan
	service *Service
}

// Admit leases an ensemble, or the default one if the name is empty. A door calls it before it reads a request's
// body, so that a refusal is quick.
func (s *Service) Admit(ensemble string) (Lease, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.config == nil {
		return Lease{}, dag.Errorf(dag.Unavailable, "the server is not ready")
	}
	plan, err := s.config.Choose(ensemble)
	if err != nil {
		return Lease{}, err
	}
	if s.active >= s.limits.Requests {
		return Lease{}, dag.Errorf(dag.Overloaded, "the server is at its limit of %d requests at once: try again later", s.limits.Requests)
	}
	s.active++
	s.leases.Add(1)
	return Lease{plan, s}, nil
}

// Release ends the lease. It must be called once.
func (l Lease) Release() {
	l.service.mu.Lock()
	defer l.service.mu.Unlock()
	l.service.active--
	l.service.leases.Done()
}

// Run answers a request within the limits.
func (l Lease) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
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
		if name == timeoutParameter {
			millis, ok := value.(float64)
			if !ok || millis <= 0 {
				return 0, dag.Errorf(dag.Invalid, "parameter %s must be a number above 0", name)
			}
			timeout = time.Duration(min(float64(timeout), millis*float64(time.Millisecond)))
		} else if known := l.Plan.Parameters(); !slices.Contains(known, name) {
			return 0, dag.Errorf(dag.Invalid, "%s", suggest.Unknown("parameter", name, append(slices.Clone(known), timeoutParameter)))
		}
	}
	return timeout, nil
}

// Check refuses rows that are past the limits.
func (l Limits) Check(plan *dag.Plan, rows []dag.Row) error {
	switch {
	case len(rows) == 0:
		return dag.Errorf(dag.Invalid, "the request has no rows")
	case len(rows) > l.Rows:
		return dag.Errorf(dag.TooLarge, "the request has %d rows, and the limit is %d", len(rows), l.Rows)
	}
	total := 0
	for i, row := range rows {
		for port, value := range row.Values {
			if total += value.Size(); total > 2*l.BodyBytes {
				return dag.Errorf(dag.TooLarge, "the inputs of all rows together pass the limit of %d bytes", 2*l.BodyBytes)
			}
			if value.DType() != tensor.String {
				continue
			}
			for _, text := range tensor.Values[string](value) {
				if len(text) > l.TextBytes {
					return &dag.RowError{Row: i, Err: dag.Errorf(dag.TooLarge,
						"input %q has a text of %d bytes, and the limit is %d", plan.Inputs()[port].Name, len(text), l.TextBytes)}
				}
			}
		}
	}
	return nil
}
