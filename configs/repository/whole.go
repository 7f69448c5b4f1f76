package repository

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// maxEmptyRows bounds the rows that are cut from tensors with no elements, which can claim any number.
const maxEmptyRows = 4096

// A call answers a request that has one row. As a dag.Step, it answers each row in turn.
type call func(ctx context.Context, req *dag.Request) (dag.Row, error)

func (c call) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	rows := make([]dag.Row, len(req.Rows))
	for i := range rows {
		one := *req
		one.Rows = req.Rows[i : i+1]
		if req.Emit != nil {
			one.Emit = func(_ int, values []tensor.Tensor) error { return req.Emit(i, values) }
		}
		var err error
		rows[i], err = c(ctx, &one)
		if err != nil && (len(rows) == 1 || ctx.Err() != nil) {
			return nil, err
		}
		rows[i].Err = err
	}
	return rows, nil
}

// once runs a step on a request that has one row.
func once(ctx context.Context, step dag.Step, req *dag.Request) (dag.Row, error) {
	rows, err := step.Run(ctx, req)
	if failed, ok := err.(*dag.RowError); ok { //nolint:errorlint // one further in is about another request
		return dag.Row{}, failed.Err
	} else if err != nil {
		return dag.Row{}, err
	}
	return rows[0], rows[0].Err
}

// stacked calls a step of rows with whole tensors, whose first axis is the rows.
func stacked(step dag.Step, inputs, outputs []dag.Port) call {
	return func(ctx context.Context, req *dag.Request) (out dag.Row, err error) {
		inner := *req
		inner.Rows, err = split(req.Rows[0].Values, inputs)
		if err != nil {
			return out, err
		}
		inner.Partial = false
		inner.Emit = nil
		if req.Emit != nil && len(inner.Rows) == 1 {
			inner.Emit = func(_ int, values []tensor.Tensor) error {
				piece, err := stack([]dag.Row{{Values: values}}, outputs)
				if err != nil {
					return err
				}
				return req.Emit(0, piece)
			}
		}
		rows, err := step.Run(ctx, &inner)
		for i, row := range rows {
			out.Notes = append(out.Notes, row.Notes...)
			if row.Err != nil && err == nil {
				err = &dag.RowError{Row: i, Err: row.Err}
			}
		}
		// The caller's request has one row, so it must not take ours for its own.
		if failed, ok := errors.AsType[*dag.RowError](err); ok && len(inner.Rows) > 1 {
			err = fmt.Errorf("row %d: %w", failed.Row, failed.Err)
		} else if ok {
			err = failed.Err
		}
		if err == nil {
			out.Values, err = stack(rows, outputs)
		}
		return out, err
	}
}

func split(values []tensor.Tensor, ports []dag.Port) (rows []dag.Row, err error) {
	for i, value := range values {
		switch {
		case value.Absent():
			continue
		case value.Rank() == 0 || value.Dim(0) == 0 || value.Len() == 0 && value.Dim(0) > maxEmptyRows:
			return nil, dag.Errorf(dag.Invalid, "input %q is %s, which has no rows or too many empty ones", ports[i].Name, value)
		case rows == nil:
			rows = dag.NewRows(value.Dim(0), len(ports))
		case value.Dim(0) != len(rows):
			return nil, dag.Errorf(dag.Invalid, "input %q has %d rows, and an input before it has %d", ports[i].Name, value.Dim(0), len(rows))
		}
		for row := range rows {
			rows[row].Values[i], err = conform(value.Index(row), ports[i].Type, nil)
			if err != nil {
				return nil, dag.Errorf(dag.Invalid, "row %d: input %q: %w", row, ports[i].Name, err)
			}
		}
	}
	if rows == nil { // every input is optional and left out
		rows = dag.NewRows(1, len(ports))
	}
	return rows, nil
}

// stack pads the rows of an output to the longest, as a tokenizer does for a batch. Each port is a row without its axis.
func stack(rows []dag.Row, ports []dag.Port) (_ []tensor.Tensor, err error) {
	values := make([]tensor.Tensor, len(ports))
	column := make([]tensor.Tensor, len(rows))
	for i, port := range ports {
		for row := range rows {
			column[row], err = conform(rows[row].Values[i], port.Type, nil)
			if err != nil {
				return nil, fmt.Errorf("output %q: %w", port.Name, err)
			}
			if column[row].DType().IsText() {
				column[row] = column[row].As(tensor.Bytes)
			}
		}
		alike := !slices.ContainsFunc(column, func(t tensor.Tensor) bool { return !t.SameShape(column[0]) })
		switch {
		case alike && column[0].Absent():
		case alike || port.Padding == nil:
			values[i], err = tensor.Stack(column...)
		default:
			var filler tensor.Tensor
			filler, err = tensor.Scalar(port.Padding.Value).Cast(port.Type.DType)
			if err == nil {
				values[i], err = tensor.StackPadded(filler, column...)
			}
		}
		if err != nil {
			return nil, dag.Errorf(dag.Invalid, "output %q: %w: send one row in each request", port.Name, err)
		}
	}
	return values, nil
}

// responding makes each piece of a step's answer a response, as a decoupled model's are.
func responding(step dag.Step) call {
	return func(ctx context.Context, req *dag.Request) (dag.Row, error) {
		responses := dag.NewCollector(req)
		inner := *req
		inner.Emit = responses.Add
		inner.ChunksOnly = true
		row, err := once(ctx, streamed{step}, &inner)
		if err != nil {
			return row, err
		}
		joined := responses.Row(0)
		joined.Notes = row.Notes
		return joined, joined.Err
	}
}

type streamed struct{ dag.Step }

func (s streamed) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	return dag.Stream(ctx, s.Step, req)
}

// converting changes the outputs of a step, also in its pieces.
func converting(step dag.Step, convert func(port int, value tensor.Tensor) (tensor.Tensor, error)) call {
	each := func(values []tensor.Tensor) (converted []tensor.Tensor, err error) {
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
	return func(ctx context.Context, req *dag.Request) (dag.Row, error) {
		inner := *req
		if req.Emit != nil {
			inner.Emit = func(_ int, values []tensor.Tensor) error {
				piece, err := each(values)
				if err != nil {
					return err
				}
				return req.Emit(0, piece)
			}
		}
		row, err := once(ctx, step, &inner)
		if err == nil {
			row.Values, err = each(row.Values)
		}
		return row, err
	}
}
