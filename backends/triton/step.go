package triton

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
)

// step sends rows to one of its routes. Rows that no server of that route can answer go to the other routes, and then
// to the fallback.
type step struct {
	*config
	name        string
	routes      []*route // a fallback on a pool is the last
	totalWeight float64
	defaults    map[string]any // the key parameters, decoded
	stateful    bool           // the model keeps state for each sequence

	inputs, outputs []dag.Port
	wired           []dag.Port // the inputs, with the types of what is wired to them

	localFallback *dag.Signature // of a fallback that runs in tutti, or nil
	fallback      dag.Step       // localFallback once it is open; dag.Adapt closes it
}

func (s *step) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := s.checkFixedParameters(req.Parameters); err != nil {
		return nil, err
	}
	if s.stateful || req.Caller.Sequence.ID != "" {
		return s.runSequence(ctx, req)
	}

	first := s.routeAt(rand.Float64())
	rows, err := first.Run(ctx, req)
	for _, r := range s.routes {
		if r != first {
			rows, err = failOver(ctx, req, rows, err, r, r.isFallback())
		}
	}
	if s.fallback != nil {
		rows, err = failOver(ctx, req, rows, err, s.fallback, true)
	}
	return rows, err
}

// routeAt divides the numbers from 0 up to 1 among the routes by weight, and returns the route that has one of them.
func (s *step) routeAt(fraction float64) *route {
	remaining := fraction * s.totalWeight
	for _, r := range s.routes {
		remaining -= r.weight
		if remaining < 0 {
			return r
		}
	}
	return s.routes[0]
}

// Version implements dag.Versioned. Only the first route counts, since a fallback's answers are not cached.
// A step that splits its requests has no version.
func (s *step) Version() (string, bool) {
	if slices.ContainsFunc(s.routes[1:], func(r *route) bool { return !r.isFallback() }) {
		return "", false
	}
	view := s.routes[0].View()
	// A step with a fallback may have been checked before its model came, and turned out to be decoupled.
	return view.Version, view.Version != "" && !view.Signature.Decoupled
}

func (s *step) Close() error {
	var errs []error
	for _, r := range s.routes {
		errs = append(errs, r.close())
	}
	return errors.Join(errs...)
}
