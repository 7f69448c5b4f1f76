package dag

import (
	"context"
	"errors"

	"github.com/tutti-gateway/tutti/tensor"
)

// Subset is a request for some rows of another, with which a step has those rows answered by another step.
// Row numbers in Emit and in a RowError are translated back to those of the whole request.
type Subset struct {
	// Request is a copy of the whole request, with the chosen rows. Its fields may be changed before Run.
	Request
	origins []int // each row's number in the whole request, or nil for a range
	first   int   // where a range starts
}

// Pick returns the subset of the rows with the given numbers, in that order. It keeps the slice.
func (r *Request) Pick(origins []int) *Subset {
	subset := r.newSubset(make([]Row, len(origins)))
	subset.origins = origins
	for i, origin := range origins {
		subset.Rows[i] = r.Rows[origin]
	}
	return subset
}

// Range returns the subset of the rows from one number up to another.
func (r *Request) Range(from, to int) *Subset {
	subset := r.newSubset(r.Rows[from:to])
	subset.first = from
	return subset
}

// Convert returns the subset of the rows that convert accepts, as it has rewritten them. convert is called in order,
// with a row's values and an absent tensor for each of the given number of ports.
//
// answers has a place for each row of the request, where a refused row gets its error. If the request is not Partial,
// the first refusal is returned as a *RowError instead.
func (r *Request) Convert(answers []Row, ports int, convert func(values, into []tensor.Tensor) error) (*Subset, error) {
	converted := NewRows(len(r.Rows), ports)
	origins := make([]int, 0, len(r.Rows))
	for i, row := range r.Rows {
		into := converted[len(origins)].Values
		err := convert(row.Values, into)
		if err == nil {
			origins = append(origins, i)
			continue
		}
		if !r.Partial {
			return nil, &RowError{Row: i, Err: err}
		}
		answers[i].Err = err
		clear(into)
	}
	subset := r.newSubset(converted[:len(origins)])
	subset.origins = origins
	return subset, nil
}

func (r *Request) newSubset(rows []Row) *Subset {
	subset := &Subset{Request: *r}
	subset.Rows = rows
	if emit := r.Emit; emit != nil {
		subset.Emit = func(row int, values []tensor.Tensor) error { return emit(subset.Origin(row), values) }
	}
	return subset
}

// Origin returns the number that a row of the subset has in the whole request.
func (s *Subset) Origin(row int) int {
	if s.origins == nil {
		return s.first + row
	}
	return s.origins[row]
}

// Run returns a step's answers for the subset's rows. The step is not called if there are none.
func (s *Subset) Run(ctx context.Context, step Step) ([]Row, error) {
	if len(s.Rows) == 0 {
		return nil, ctx.Err()
	}
	answers, err := step.Run(ctx, &s.Request)
	if err != nil {
		return nil, s.Renumber(err)
	}
	return answers, nil
}

// Renumber translates an error that blames a row of the subset to the whole request. It returns others as they are.
func (s *Subset) Renumber(err error) error {
	if failed, ok := errors.AsType[*RowError](err); ok && failed.Row < len(s.Rows) {
		return &RowError{Row: s.Origin(failed.Row), Err: failed.Err}
	}
	return err
}

// PutBack stores the subset's answers at their places among those of the whole request.
func (s *Subset) PutBack(whole, answers []Row) {
	for i, answer := range answers {
		whole[s.Origin(i)] = answer
	}
}
