package transformer

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// step checks rows on their way to the runtime's step, since a graph would read a negative id from the
// end of its table, and on a GPU a large one as zeros.
type step struct {
	architecture *architecture
	model        dag.Step
}

func (s *step) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	inputs := s.architecture.inputs()
	rows := make([]dag.Row, len(req.Rows))
	sound := *req
	sound.Rows = dag.NewRows(len(req.Rows), len(inputs))
	origins := make([]int, 0, len(req.Rows))
	for i, row := range req.Rows {
		rows[i].Err = widen(sound.Rows[len(origins)].Values, row.Values, inputs)
		switch {
		case rows[i].Err == nil:
			origins = append(origins, i)
		case !req.Partial:
			return nil, &dag.RowError{Row: i, Err: rows[i].Err}
		}
	}
	sound.Rows = sound.Rows[:len(origins)]
	answers, err := s.model.Run(ctx, &sound)
	if fault, ok := errors.AsType[*dag.RowError](err); ok {
		return nil, &dag.RowError{Row: origins[fault.Row], Err: fault.Err}
	}
	if err != nil {
		return nil, err
	}
	for i, answer := range answers {
		rows[origins[i]] = answer
	}
	return rows, nil
}

// widen checks a row's values, and puts them in out as int64.
func widen(out, values []tensor.Tensor, inputs []input) error {
	shape := values[0].Shape()
	if len(shape) > 0 && shape[len(shape)-1] == 0 {
		return dag.Errorf(dag.Invalid, "input %q has no tokens", inputIDs)
	}
	for i, value := range values {
		out[i] = value
		if value.Absent() {
			continue
		}
		in := inputs[i]
		if !slices.Equal(value.Shape(), shape) {
			return dag.Errorf(dag.Invalid, "input %q has shape %v, and %q has %v: they must be the same", in.name, value.Shape(), inputIDs, shape)
		}
		numbers := value.Int64s()
		if at := slices.IndexFunc(numbers, func(n int64) bool { return n < 0 || n >= int64(in.limit) }); at >= 0 {
			return dag.Errorf(dag.Invalid, "input %q has %d at token %d, and the model takes 0 to %d: use the model's own tokenizer",
				in.name, numbers[at], at, in.limit-1)
		}
		out[i] = tensor.New(numbers, shape...)
	}
	return nil
}

func (s *step) Close() error {
	if closer, ok := s.model.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
