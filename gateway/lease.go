package gateway

import (
	"time"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
)

// Lease is one request's hold on a config, which stays open until the lease is released.
type Lease struct {
	Config *configs.Config
	// Plan is the ensemble that was asked for. It is nil in a lease from Hold, until the holder sets it to one of
	// the config's.
	Plan *dag.Plan
	// Batch, if not 0, is the number of rows inside the one row of an endpoint.WholeLayout or of a forwarded request,
	// for the statistics.
	Batch int

	*ticket
}

// ticket is what the copies of a lease share.
type ticket struct {
	service  *Service
	of       *generation
	caller   Caller
	grant    Grant
	priority int
	named    bool // the caller chose the priority
	bytes    int  // guarded by the service
}

// Hold leases the config for a caller who has shown a right to it, and counts as a request under way.
// A door calls it before it reads a request's body, so that a refusal is quick.
func (s *Service) Hold(caller Caller) (Lease, error) {
	t := &ticket{service: s, caller: caller}
	err := t.identify()
	if err == nil {
		err = t.enter()
	}
	if err != nil {
		countRefusal(caller, err)
		return Lease{}, err
	}
	return Lease{Config: t.of.config, ticket: t}, nil
}

// Admit is Hold for one ensemble, or for the default one if the name is empty.
func (s *Service) Admit(caller Caller, ensemble string) (Lease, error) {
	lease, err := s.Hold(caller)
	if err != nil {
		return lease, err
	}
	lease.Plan, err = lease.choose(ensemble)
	if err == nil {
		err = lease.Plan.Unavailable()
	}
	if err != nil {
		lease.Release()
		countRefusal(caller, err)
		return Lease{}, lease.grant.Explain(err)
	}
	return lease, nil
}

// Endpoint returns the endpoint of the lease's Plan.
func (l Lease) Endpoint() *endpoint.Endpoint { return l.Config.EndpointOf(l.Plan) }

// Limits returns the service's.
func (l Lease) Limits() Limits { return l.service.limits }

// WriteTimeout is how long a caller may leave a piece of a streamed answer unread.
const WriteTimeout = 30 * time.Second
