package gateway

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tutti-gateway/tutti/dag"
)

// Right is what a caller needs beyond that to an ensemble.
type Right string

// The rights.
const (
	// Admin may change what the server serves.
	Admin Right = "admin"
	// Debug may see how it works: the console, profiles, and the tensors between steps.
	Debug Right = "debug"
)

// AllEnsembles stands for every name in Grant.Ensembles.
const AllEnsembles = "*"

// Grant is what a caller may do.
type Grant struct {
	// Name says who the caller is, in spans.
	Name string
	// Ensembles names those that it may use, and the models.
	Ensembles []string
	Rights    []Right
	// Priority, if not nil, is the highest that its requests get.
	Priority *Priority
	// Spend, if not nil, counts a request against its rate. It returns how long to wait if that is used up, or else 0.
	Spend func() time.Duration
}

// Gate says what the bearer of a credential may do. That is empty if the caller sent none.
// Its error is for the caller to read, and should have the code Unauthenticated.
type Gate func(credential string) (Grant, error)

// Unguarded returns a gate that lets anyone use every ensemble, with some rights.
func Unguarded(rights ...Right) Gate {
	grant := Grant{Ensembles: []string{AllEnsembles}, Rights: rights}
	return func(string) (Grant, error) { return grant, nil }
}

// Guard puts a gate before the requests from now on. A service that has none lets anyone use every ensemble, and gives
// every right to a caller who is Local.
func (s *Service) Guard(gate Gate) { s.gate.Store(&gate) }

var (
	visitor = Grant{Ensembles: []string{AllEnsembles}}
	owner   = Grant{Ensembles: visitor.Ensembles, Rights: []Right{Admin, Debug}}
)

// Identify returns the grant of a caller, for a route that runs nothing and so takes no lease.
func (s *Service) Identify(caller Caller) (Grant, error) {
	gate := s.gate.Load()
	switch _, relayed := caller.(brokerCaller); {
	case relayed:
		return visitor, nil
	case caller == nil, gate == nil && caller.Local():
		return owner, nil
	case gate == nil:
		return visitor, nil
	}
	credential := credentialOf(caller)
	grant, err := (*gate)(credential)
	if dag.CodeOf(err) == dag.Unauthenticated {
		caller.Tell("Www-Authenticate", "Bearer")
	}
	if credential == "" && len(grant.Rights) > 0 && fromAnotherSite(caller) {
		grant.Rights = nil // any page could make a browser send this
	}
	return grant, err
}

func credentialOf(caller Caller) string {
	scheme, token, _ := strings.Cut(caller.Header("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		token = caller.Header("X-Api-Key")
	}
	return strings.TrimSpace(token)
}

// Allows refuses an ensemble or a model that the caller may not use. A list should leave those out.
func (g Grant) Allows(name string) error {
	if g.allowsAll() || slices.Contains(g.Ensembles, name) {
		return nil
	}
	return dag.Errorf(dag.Forbidden, "this caller may not use %.100q", name)
}

func (g Grant) allowsAll() bool { return slices.Contains(g.Ensembles, AllEnsembles) }

// Has refuses a caller who lacks a right.
func (g Grant) Has(right Right) error {
	if slices.Contains(g.Rights, right) {
		return nil
	}
	return dag.Errorf(dag.Forbidden, "this needs the right %q, which the server gives with --allow or --access", right)
}

// Grant returns the caller's.
func (l Lease) Grant() Grant { return l.grant }

func (t *ticket) identify() (err error) {
	if t.grant, err = t.service.Identify(t.caller); err != nil || t.grant.Spend == nil {
		return err
	}
	if wait := t.grant.Spend(); wait > 0 {
		seconds := strconv.FormatFloat(math.Ceil(wait.Seconds()), 'f', 0, 64)
		t.caller.Tell("Retry-After", seconds)
		return dag.Errorf(dag.Overloaded, "this caller is past its rate limit: try again in %s s", seconds)
	}
	return nil
}

// choose tells a caller who may use only some ensembles nothing of the others, not even whether they exist.
func (l Lease) choose(ensemble string) (*dag.Plan, error) {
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
	if dag.CodeOf(err) == dag.NotFound {
		err = dag.Errorf(dag.NotFound, "there is no ensemble %q", ensemble)
	}
	return plan, err
}

func (l Lease) permits(req *dag.Request) error {
	name, _, _ := strings.Cut(l.Plan.Name(), "/") // a model's older version is NAME/VERSION
	if err := l.grant.Allows(name); err != nil {
		return err
	}
	looksInside := req.Inspect != nil
	for i, port := range l.Plan.Outputs() {
		looksInside = looksInside || port.Hidden && i < len(req.Outputs) && req.Outputs[i]
	}
	if looksInside {
		return l.grant.Has(Debug)
	}
	return nil
}
