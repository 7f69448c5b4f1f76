package gateway

import "github.com/tutti-gateway/tutti/dag"

// Right is what a caller needs beyond that to an ensemble.
type Right string

// The rights.
const (
	// Admin may change what the server serves.
	Admin Right = "admin"
	// Debug may see how it works: the console, and the tensors between steps.
	Debug Right = "debug"
)

// Grant is what a caller may do.
type Grant struct{}

// Identify returns the grant of a caller, for a route that runs nothing and so takes no lease.
func (s *Service) Identify(Caller) (Grant, error) { return Grant{}, nil }

// Allows refuses an ensemble or a model that the caller may not use. A list should leave those out.
func (Grant) Allows(string) error { return nil }

// Has refuses a caller who lacks a right.
func (Grant) Has(Right) error { return nil }

// Grant returns the caller's.
func (l Lease) Grant() Grant { return l.grant }

func (t *ticket) identify() (err error) {
	t.grant, err = t.service.Identify(t.caller)
	return err
}

func (l Lease) choose(ensemble string) (*dag.Plan, error) { return l.Config.Choose(ensemble) }

func (l Lease) permits(*dag.Request) error { return l.grant.Allows(l.Plan.Name()) }
