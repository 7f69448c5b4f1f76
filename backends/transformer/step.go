package transformer

import (
	"context"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/nn"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// textStep checks rows on their way to the engine's step, since a graph would read a negative id from the
// end of its table, and on a GPU a large one as zeros.
type textStep struct {
	text   *nn.Text
	inputs []nn.TextInput
	model  dag.Step
}

func (s *textStep) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	rows := make([]dag.Row, len(req.Rows))
	valid, err := req.Convert(rows, len(s.inputs), s.checkAndWiden)
	if err != nil {
		return nil, err
	}
	answers, err := valid.Run(ctx, s.model)
	if err != nil {
		return nil, err
	}
	valid.PutBack(rows, answers)
	return rows, nil
}

// checkAndWiden checks a row's values, and puts them in widened as int64.
func (s *textStep) checkAndWiden(values, widened []tensor.Tensor) error {
	shape := values[0].Shape()
	if len(shape) > 0 && shape[len(shape)-1] == 0 {
		return dag.Errorf(dag.Invalid, "input %q has no tokens", nn.InputIDs)
	}
	for i, value := range values {
		if value.Absent() {
			continue
		}
		in := s.inputs[i]
		if !slices.Equal(value.Shape(), shape) {
			return dag.Errorf(dag.Invalid, "input %q has shape %v, and %q has %v: they must be the same",
				in.Name, value.Shape(), nn.InputIDs, shape)
		}
		numbers := value.Int64s()
		if at := slices.IndexFunc(numbers, func(n int64) bool { return n < 0 || n >= int64(in.Limit) }); at >= 0 {
			return dag.Errorf(dag.Invalid, "input %q has %d at token %d, and the model takes 0 to %d: use the model's own tokenizer",
				in.Name, numbers[at], at, in.Limit-1)
		}
		widened[i] = tensor.New(numbers, shape...)
	}
	return s.text.CheckRow(widened[0], widened[1])
}
