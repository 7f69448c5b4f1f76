package repository

import (
	"context"
	"errors"
	"fmt"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/tensor"
)

// maxEmptyRows bounds the rows that are cut from tensors with no elements, which can claim any number.
const maxEmptyRows = 4096

// withBatchAxis lets a step that works on rows take and give whole tensors, whose first axis is the rows.
// The ports have the types of one row.
func withBatchAxis(step dag.Step, inputs, outputs []dag.Port) oneRowStep {
	return func(ctx context.Context, req *dag.Request) (answer dag.Row, err error) {
		inner := *req
		inner.Rows, err = splitInputs(ctx, req.Rows[0].Values, inputs)
		if err != nil {
			return answer, err
		}
		inner.Partial = false
		inner.Emit = nil
		if req.Emit != nil && len(inner.Rows) == 1 {
			inner.Emit = func(_ int, values []tensor.Tensor) error {
				chunk, err := stackOutputs(ctx, []dag.Row{{Values: values}}, outputs)
				if err != nil {
					return err
				}
				return req.Emit(0, chunk)
			}
		}

		rows, err := step.Run(ctx, &inner)
		for i, row := range rows {
			answer.Notes = append(answer.Notes, row.Notes...)
			if row.Err != nil && err == nil {
				err = &dag.RowError{Row: i, Err: row.Err}
			}
		}
		if err != nil {
			return answer, flattenRowError(err, len(inner.Rows))
		}
		answer.Values, err = stackOutputs(ctx, rows, outputs)
		return answer, err
	}
}

// flattenRowError keeps only the words of a RowError about a batch. The caller's own request has one row, so the
// caller must not take the number for that of its row.
func flattenRowError(err error, batchSize int) error {
	failed, ok := errors.AsType[*dag.RowError](err)
	if !ok {
		return err
	}
	if batchSize > 1 {
		return fmt.Errorf("row %d: %w", failed.Row, failed.Err)
	}
	return failed.Err
}

// splitInputs cuts whole tensors into rows of the ports' types.
func splitInputs(ctx context.Context, values []tensor.Tensor, ports []dag.Port) (rows []dag.Row, err error) {
	for port, value := range values {
		if value.Absent() {
			continue
		}
		name := ports[port].Name
		if !hasRows(value) {
			return nil, dag.Errorf(dag.Invalid, "input %q is %s, which has no rows or too many empty ones", name, value)
		}
		if rows == nil {
			// A byte of a tensor may be a row, and each has an answer too.
			if err := memory.Charge(ctx, 3*dag.RowsCost(value.Dim(0), len(ports))); err != nil {
				return nil, err
			}
			rows = dag.NewRows(value.Dim(0), len(ports))
		}
		if !dag.SplitInto(rows, port, value) {
			return nil, dag.Errorf(dag.Invalid,
				"input %q has %d rows, and an input before it has %d", name, value.Dim(0), len(rows))
		}
		for i, row := range rows {
			row.Values[port], err = conform(row.Values[port], ports[port].Type, nil)
			if err != nil {
				return nil, dag.Errorf(dag.Invalid, "row %d: input %q: %w", i, name, err)
			}
		}
	}
	if rows == nil { // every input is optional and left out
		rows = dag.NewRows(1, len(ports))
	}
	return rows, nil
}

// hasRows reports whether a whole tensor has at least one row, and no more than maxEmptyRows if it is empty.
func hasRows(value tensor.Tensor) bool {
	if value.Rank() == 0 || value.Dim(0) == 0 {
		return false
	}
	return value.Len() > 0 || value.Dim(0) <= maxEmptyRows
}

// stackOutputs joins rows into whole tensors. A port with a Padding has its rows padded to the longest, as a tokenizer
// does for a batch.
func stackOutputs(ctx context.Context, rows []dag.Row, ports []dag.Port) (values []tensor.Tensor, err error) {
	values = make([]tensor.Tensor, len(ports))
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
		if len(rows) > 1 { // a lone row, which each chunk of a stream is, takes no more than it has
			if err := memory.Charge(ctx, dag.StackCost(column, port)); err != nil {
				return nil, err
			}
		}
		values[i], err = dag.Stack(column, port)
		if err != nil {
			return nil, dag.Errorf(dag.Invalid, "output %q: %w: send one row in each request", port.Name, err)
		}
	}
	return values, nil
}
