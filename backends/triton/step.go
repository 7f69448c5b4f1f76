package triton

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// step sends rows to one of its routes and, if no server of that can answer, to the others and then to its fallback.
type step struct {
	*config
	name     string
	routes   []*route // a fallback on a pool is the last
	weights  float64
	local    *dag.Signature // of a fallback that runs in tutti
	defaults map[string]any // the key parameters
	stateful bool

	inputs, given, outputs []dag.Port
	fallback               dag.Step
}

func (s *step) open(ctx context.Context) (_ dag.Step, err error) {
	if s.local != nil {
		s.fallback, err = s.local.Open(ctx)
	}
	return s, err
}

// choose returns the route that a number from 0 up to 1 falls on.
func (s *step) choose(lot float64) *route {
	lot *= s.weights
	for _, r := range s.routes {
		lot -= r.weight
		if lot < 0 {
			return r
		}
	}
	return s.routes[0]
}

func (s *step) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := s.checkFixed(req.Parameters); err != nil {
		return nil, err
	}
	if s.stateful || req.Caller.Sequence.ID != "" {
		return s.runSequence(ctx, req)
	}
	first := s.choose(rand.Float64())
	rows, err := first.run(ctx, req)
	for _, r := range s.routes {
		if r != first {
			rows, err = again(ctx, req, rows, err, r.run, r.weight == 0)
		}
	}
	if s.fallback != nil {
		rows, err = again(ctx, req, rows, err, s.fallback.Run, true)
	}
	return rows, err
}

// again runs once more the rows that no server could take. If note is set, their answers say so.
func again(ctx context.Context, req *dag.Request, rows []dag.Row, err error,
	run func(context.Context, *dag.Request) ([]dag.Row, error), note bool,
) ([]dag.Row, error) {
	if err != nil {
		if !movable(err) {
			return nil, err
		}
		rows = slices.Repeat([]dag.Row{{Err: err}}, len(req.Rows))
	}
	rest := *req
	origins := []int(nil)
	emitted := false
	rest.Rows = nil
	if req.Emit != nil {
		rest.Emit = func(row int, values []tensor.Tensor) error {
			emitted = true
			return req.Emit(origins[row], values)
		}
	}
	for i, row := range rows {
		if movable(row.Err) {
			rest.Rows = append(rest.Rows, req.Rows[i])
			origins = append(origins, i)
		}
	}
	if len(origins) == 0 {
		return rows, nil
	}
	answers, err := run(ctx, &rest)
	if failed, ok := errors.AsType[*dag.RowError](err); ok {
		return nil, &dag.RowError{Row: origins[failed.Row], Err: failed.Err}
	} else if movable(err) && !emitted {
		return rows, nil
	} else if err != nil {
		return nil, err
	}
	for i, answer := range answers {
		if note && answer.Err == nil {
			answer.Notes = append(answer.Notes, dag.Note{Kind: fellBack, Message: "the fallback answered: " + rows[origins[i]].Err.Error()})
		}
		rows[origins[i]] = answer
	}
	return rows, nil
}

// Version implements dag.Versioned. Only the first route counts, since a fallback's answers are not cached.
func (s *step) Version() (string, bool) {
	if slices.ContainsFunc(s.routes[1:], func(r *route) bool { return r.weight > 0 }) {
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
	if closer, ok := s.fallback.(io.Closer); ok {
		errs = append(errs, closer.Close())
	}
	return errors.Join(errs...)
}
