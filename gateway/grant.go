package gateway

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/tutti-gateway/tutti/dag"
)

// Right lets a caller do more than run ensembles.
type Right string

// The rights.
const (
	// Admin lets a caller change what the server serves.
	Admin Right = "admin"
	// Debug lets a caller see how the server works: the console, profiles, the tensors between steps, and the paths and
	// tracebacks in errors.
	Debug Right = "debug"
)

// AllEnsembles stands for every name in Grant.Ensembles.
const AllEnsembles = "*"

// Grant is what a caller may do.
type Grant struct {
	// Name says who the caller is, in spans.
	Name string
	// Owner keeps the caller's cache entries and sequences apart from those of others. It defaults to Name.
	Owner string
	// Shares gives the caller the cache entries and sequences that have no owner, in the place of its own.
	Shares bool
	// Anonymous says that the gate has not checked the caller's credential, so the request must pass the service's
	// Sites. A request with no credential must always pass them.
	Anonymous bool
	// Ensembles names the ensembles and models that the caller may use.
	Ensembles []string
	Rights    []Right
	// Priority, if not nil, is the highest priority that the caller's requests get.
	Priority *Priority
	// Spend, if not nil, counts a request against the caller's rate limit. It returns 0 if the request may go on, and
	// otherwise how long to wait.
	Spend func() time.Duration
}

// Allows returns an error unless the caller may use an ensemble or a model. A door that lists names should leave out
// those that Allows refuses.
func (g Grant) Allows(name string) error {
	if g.allowsAll() || slices.Contains(g.Ensembles, name) {
		return nil
	}
	return dag.Errorf(dag.Forbidden, "this caller may not use %.100q", name)
}

func (g Grant) allowsAll() bool { return slices.Contains(g.Ensembles, AllEnsembles) }

// Has returns an error unless the caller has a right. The error says how to get it.
func (g Grant) Has(right Right) error {
	if slices.Contains(g.Rights, right) {
		return nil
	}
	if !g.Anonymous {
		return dag.Errorf(dag.Forbidden,
			"this needs the right %q, which the access file gives to a key or token under rights", right)
	}
	return dag.Errorf(dag.Forbidden, "this needs the right %q, also on the server's own machine: "+
		"send the token that the server printed, or its TUTTI_TOKEN, as the header 'authorization: Bearer TOKEN', "+
		"or start the server with --allow %[1]s to give everyone the right", right)
}

// checkRateLimit counts a request against the caller's rate limit. Past that limit, it tells the caller when to retry.
func (g Grant) checkRateLimit(caller Caller) error {
	if g.Spend == nil {
		return nil
	}
	wait := g.Spend()
	if wait <= 0 {
		return nil
	}
	seconds := strconv.FormatFloat(math.Ceil(wait.Seconds()), 'f', 0, 64)
	caller.SetHeader("Retry-After", seconds)
	return dag.Errorf(dag.Overloaded, "this caller is past its rate limit: try again in %s s", seconds)
}

// withOwner returns a context in which cache entries and sequences belong to the caller.
func (g Grant) withOwner(ctx context.Context) context.Context {
	if owner := cmp.Or(g.Owner, g.Name); owner != "" && !g.Shares {
		return dag.WithOwner(ctx, owner)
	}
	return ctx
}
