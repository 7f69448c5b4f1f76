package repository

import (
	"context"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// oneRowStep answers a request that has exactly one row, as a request of whole tensors has. It may change the
// request's fields, since it is given a copy.
type oneRowStep func(ctx context.Context, req *dag.Request) (dag.Row, error)

// Run implements dag.Step. It answers each row in turn.
func (f oneRowStep) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	rows := make([]dag.Row, len(req.Rows))
	for i := range rows {
		var err error
		rows[i], err = f(ctx, &req.Range(i, i+1).Request)
		if err != nil && (len(rows) == 1 || ctx.Err() != nil) {
			return nil, err
		}
		rows[i].Err = err
	}
	return rows, nil
}

// runOneRow runs a step on a request that has one row. The row's failure is returned as a plain error.
func runOneRow(ctx context.Context, step dag.Step, req *dag.Request) (dag.Row, error) {
	rows, err := step.Run(ctx, req)
	if failed, ok := err.(*dag.RowError); ok { //nolint:errorlint // a wrapped RowError is about another request
		return dag.Row{}, failed.Err
	}
	if err != nil {
		return dag.Row{}, err
	}
	return rows[0], rows[0].Err
}

// asDecoupled sends each chunk of a step's answer as a response of its own, as a decoupled model does.
func asDecoupled(step dag.Step) oneRowStep {
	return func(ctx context.Context, req *dag.Request) (dag.Row, error) {
		responses := dag.NewCollector(req)
		inner := *req
		inner.Emit = responses.Add
		inner.ChunksOnly = true
		row, err := runOneRow(ctx, streamingStep{step}, &inner)
		if err != nil {
			return row, err
		}
		joined := responses.Row(0)
		joined.Notes = row.Notes
		return joined, joined.Err
	}
}

// streamingStep emits the whole of a step's answer, also what the step itself only returns.
type streamingStep struct{ dag.Step }

func (s streamingStep) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	return dag.Stream(ctx, s.Step, req)
}

// outputConverter rewrites the value of an output port. It is not given absent values.
type outputConverter func(port int, value tensor.Tensor) (tensor.Tensor, error)

func (convert outputConverter) applyTo(values []tensor.Tensor) (converted []tensor.Tensor, err error) {
	converted = make([]tensor.Tensor, len(values))
	for port, value := range values {
		if value.Absent() {
			continue
		}
		converted[port], err = convert(port, value)
		if err != nil {
			return nil, err
		}
	}
	return converted, nil
}

// convertOutputs rewrites the outputs of a step, in its answer and in its chunks.
func convertOutputs(step dag.Step, convert outputConverter) oneRowStep {
	return func(ctx context.Context, req *dag.Request) (dag.Row, error) {
		inner := *req
		if req.Emit != nil {
			inner.Emit = func(_ int, values []tensor.Tensor) error {
				chunk, err := convert.applyTo(values)
				if err != nil {
					return err
				}
				return req.Emit(0, chunk)
			}
		}
		row, err := runOneRow(ctx, step, &inner)
		if err != nil {
			return row, err
		}
		row.Values, err = convert.applyTo(row.Values)
		return row, err
	}
}
