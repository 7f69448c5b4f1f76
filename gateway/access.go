package gateway

import (
	"cmp"
	"context"
	"crypto/subtle"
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
	// Debug may see how it works: the console, profiles, the tensors between steps, and the paths and tracebacks of errors.
	Debug Right = "debug"
)

// AllEnsembles stands for every name in Grant.Ensembles.
const AllEnsembles = "*"

// Grant is what a caller may do.
type Grant struct {
	// Name says who the caller is, in spans.
	Name string
	// Owner is whose cache entries and sequences the caller has. It defaults to Name.
	Owner string
	// Shares gives the caller the cache entries and sequences that have no owner, in the place of its own.
	Shares bool
	// Anonymous says that the gate has not checked the caller's credential, so the request is held to the service's Sites.
	// That of a caller who sent none always is.
	Anonymous bool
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
	grant := Grant{Ensembles: []string{AllEnsembles}, Rights: rights, Anonymous: true}
	return func(string) (Grant, error) { return grant, nil }
}

// WithToken returns a gate that gives every right to the bearer of a token, and leaves all others to g.
func (g Gate) WithToken(token string) Gate {
	secret := []byte(token)
	return func(credential string) (Grant, error) {
		if credential != "" && subtle.ConstantTimeCompare([]byte(credential), secret) == 1 {
			return operator, nil
		}
		return g(credential)
	}
}

// Guard puts a gate before the requests from now on. A service that has none lets anyone use every ensemble, and gives
// no caller a right.
func (s *Service) Guard(gate Gate) { s.gate.Store(&gate) }

var (
	visitor  = Grant{Ensembles: []string{AllEnsembles}}
	operator = Grant{Ensembles: visitor.Ensembles, Rights: []Right{Admin, Debug}}
)

// Identify returns the grant of a caller, for a route that runs nothing and so takes no lease.
// Where a request comes from gives it no right, since a proxy's requests look like those of a local program.
func (s *Service) Identify(caller Caller) (Grant, error) {
	switch caller.(type) {
	case nil:
		return operator, nil
	case brokerCaller:
		return visitor, nil
	}
	credential := credentialOf(caller)
	grant, err := (*s.gate.Load())(credential)
	if err != nil {
		if dag.CodeOf(err) == dag.Unauthenticated {
			caller.SetHeader("Www-Authenticate", "Bearer")
		}
		return grant, err
	}
	web, overHTTP := caller.(*httpCaller)
	if !overHTTP || credential != "" && !grant.Anonymous {
		return grant, nil
	}
	if err := s.sites.Load().Check(web.r); err != nil {
		return Grant{}, err
	}
	if len(grant.Rights) > 0 && fromAnotherSite(web.r) {
		grant.Rights = nil // a site that may call the ensembles may not run the server
	}
	return grant, nil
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
	if !g.Anonymous {
		return dag.Errorf(dag.Forbidden, "this needs the right %q, which the access file gives to a key or token under rights", right)
	}
	return dag.Errorf(dag.Forbidden, "this needs the right %q, also on the server's own machine: "+
		"send the token that the server printed, or its TUTTI_TOKEN, as the header 'authorization: Bearer TOKEN', "+
		"or start the server with --allow %[1]s to give everyone the right", right)
}

// own returns a context in which cache entries and sequences are the caller's.
func (g Grant) own(ctx context.Context) context.Context {
	if owner := cmp.Or(g.Owner, g.Name); owner != "" && !g.Shares {
		return dag.WithOwner(ctx, owner)
	}
	return ctx
}

// Grant returns the caller's.
func (l Lease) Grant() Grant { return l.grant }

func (t *ticket) identify() (err error) {
	t.grant, err = t.service.Identify(t.caller)
	if err != nil || t.grant.Spend == nil {
		return err
	}
	if wait := t.grant.Spend(); wait > 0 {
		seconds := strconv.FormatFloat(math.Ceil(wait.Seconds()), 'f', 0, 64)
		t.caller.SetHeader("Retry-After", seconds)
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

func (l Lease) permits(ctx context.Context, req *dag.Request) error {
	if err := l.grant.Allows(l.Endpoint().Name); err != nil {
		return err
	}
	looksInside := dag.TraceOf(ctx).StepOutput != nil
	for i, port := range l.Plan.Outputs() {
		looksInside = looksInside || port.Hidden && i < len(req.Outputs) && req.Outputs[i]
	}
	if looksInside {
		return l.grant.Has(Debug)
	}
	return nil
}
