package gateway

import (
	"cmp"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/memory"
)

// Lease is one request's hold on a config, which stays open until the lease is released.
// A lease may be copied, so that each copy has its own Plan and Batch, but only one of the copies is released.
type Lease struct {
	Config *configs.Config
	// Plan is the ensemble that was asked for. Hold leaves it nil, for the door to set to one of the config's plans.
	Plan *dag.Plan
	// Batch, if not 0, is the number of rows that the statistics count. A door sets it where one row holds a whole
	// batch: for an endpoint.WholeLayout, and for a forwarded request.
	Batch int
	// ChargesReply says that the door calls ChargeReply itself. Otherwise Run charges for a reply in JSON, which is
	// more than any other form takes.
	ChargesReply bool

	*admission
}

// admission is what the service knows of a request that it has let in. The copies of a lease share it.
type admission struct {
	service    *Service
	generation *generation
	caller     Caller
	grant      Grant
	priority   Priority
	// explicitPriority says that the caller chose the priority.
	explicitPriority bool
	// crowded says that over half of the slots were taken when the request got its own.
	crowded bool
	// reservedBytes is the request's part of the service's load.bytes, and is guarded by the service's mu.
	reservedBytes int

	account memory.Account
	// decoding is nil for a request that is too small to count.
	decoding *decoding
}

// Admit lets in a request for an ensemble, or for the default one if the name is empty. The lease must be released.
// A door calls Admit before it reads the request's body, so that a refusal is quick.
func (s *Service) Admit(caller Caller, ensemble string) (Lease, error) {
	lease, err := s.Hold(caller)
	if err != nil {
		return Lease{}, err
	}

	lease.Plan, err = lease.choosePlan(ensemble)
	if err == nil {
		err = lease.Plan.Unavailable()
	}
	if err == nil && caller != nil {
		err = lease.checkShare(lease.generation.recorders[lease.Plan])
	}
	if err != nil {
		lease.Release()
		countRefusal(caller, err)
		return Lease{}, lease.grant.Explain(err)
	}
	return lease, nil
}

// Hold is Admit for a door that chooses the plan itself, as it must if the body names the ensemble.
// Hold identifies the caller, checks its rate limit, and counts the request as under way.
func (s *Service) Hold(caller Caller) (Lease, error) {
	a := &admission{service: s, caller: caller}
	if err := a.admit(); err != nil {
		countRefusal(caller, err)
		return Lease{}, err
	}
	a.account.Open(contextOf(caller), s.budget)
	return Lease{Config: a.generation.config, admission: a}, nil
}

func (a *admission) admit() (err error) {
	a.grant, err = a.service.Identify(a.caller)
	if err != nil {
		return err
	}
	if err := a.grant.checkRateLimit(a.caller); err != nil {
		return err
	}
	if a.caller != nil {
		a.setPriority(parsePriorityHeader(a.caller.Header("Priority")))
	}
	return a.acquireSlot()
}

// choosePlan returns the plan of an ensemble. A caller who may use only some ensembles learns nothing of the others
// from the error, not even whether they exist.
func (l Lease) choosePlan(ensemble string) (*dag.Plan, error) {
	if l.grant.allowsAll() {
		return l.Config.Choose(ensemble)
	}
	if ensemble == "" && l.grant.Allows(l.Config.Default) != nil {
		return nil, dag.Errorf(dag.Forbidden, "this caller may not use the default ensemble, so name another")
	}
	if err := l.grant.Allows(cmp.Or(ensemble, l.Config.Default)); err != nil {
		return nil, err
	}

	plan, err := l.Config.Choose(ensemble)
	if dag.CodeOf(err) == dag.NotFound { // the config's own error suggests other names
		return nil, dag.Errorf(dag.NotFound, "there is no ensemble %q", ensemble)
	}
	return plan, err
}

// Release ends the lease, and gives back its memory. It must be called exactly once.
func (l Lease) Release() {
	if l.decoding != nil {
		l.decoding.turn.End()
	}
	l.account.Close()
	l.releaseSlot()
}

// Endpoint returns the endpoint of the lease's Plan.
func (l Lease) Endpoint() *endpoint.Endpoint { return l.Config.EndpointOf(l.Plan) }

// Grant returns what the caller may do.
func (l Lease) Grant() Grant { return l.grant }

// Limits returns the service's limits.
func (l Lease) Limits() Limits { return l.service.limits }
