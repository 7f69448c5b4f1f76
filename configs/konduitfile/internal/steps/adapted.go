package steps

import (
	"context"
	"errors"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/tensor"
)

// adapted is an adapter's open step.
type adapted struct {
	adapter
	inner         dag.Step
	inputPorts    []dag.Port // the kind's inputs, with the types of whole arrays
	outputPorts   []dag.Port // the wanted outputs, in the result's order
	outputIndexes []int      // where each of outputPorts is among the kind's outputs
	wanted        []bool     // for each of the kind's outputs
}

// Run gives the kind the rows of all records in one call.
func (s *adapted) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	innerReq := *req
	innerReq.Rows = nil
	innerReq.Outputs = s.wanted
	innerReq.Partial = true
	innerReq.Emit = nil

	out := dag.NewRows(len(req.Rows), 1)
	rowCounts := make([]int, len(req.Rows))
	for i, row := range req.Rows {
		rows, err := s.rowsOf(ctx, row.Values[0])
		innerReq.Rows = append(innerReq.Rows, rows...)
		rowCounts[i] = len(rows)
		out[i].Err = err
	}

	answers, err := s.runInner(ctx, &innerReq)
	if err != nil {
		return nil, err
	}
	for i, count := range rowCounts {
		if out[i].Err == nil {
			out[i] = s.recordOf(answers[:count])
			answers = answers[count:]
		}
	}
	return out, nil
}

func (s *adapted) runInner(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	if len(req.Rows) == 0 {
		return nil, nil
	}
	rows, err := s.inner.Run(ctx, req)
	if failed, ok := err.(*dag.RowError); ok { //nolint:errorlint // the row's number is not a record's, so it is dropped
		return nil, failed.Err
	}
	return rows, err
}

// rowsOf returns the kind's rows for one record.
func (s *adapted) rowsOf(ctx context.Context, packed tensor.Tensor) ([]dag.Row, error) {
	if err := memory.Charge(ctx, record.Cost(packed)); err != nil {
		return nil, err
	}
	in, err := record.FromTensor(packed)
	if err != nil {
		return nil, err
	}
	values, err := s.feed(ctx, in, s.inputPorts)
	if err != nil {
		return nil, err
	}
	if !s.byRows {
		return []dag.Row{{Values: values}}, nil
	}

	var rows []dag.Row
	for port, value := range values {
		if value.Absent() {
			continue
		}
		key := s.inputPorts[port].Name
		if value.Dim(0) > maxRows {
			return nil, dag.Errorf(dag.TooLarge, "key %q has %d rows, and the limit is %d", key, value.Dim(0), maxRows)
		}
		if rows == nil {
			rows = dag.NewRows(value.Dim(0), len(values))
		}
		if !dag.SplitInto(rows, port, value) {
			return nil, invalidf("key %q has %d rows, and an input before it has %d", key, value.Dim(0), len(rows))
		}
	}
	return rows, nil
}

// recordOf makes one record of the kind's answers for that record's rows.
func (s *adapted) recordOf(answers []dag.Row) dag.Row {
	var notes []dag.Note
	for _, answer := range answers {
		if answer.Err != nil {
			return dag.Row{Err: answer.Err}
		}
		notes = append(notes, answer.Notes...)
	}

	values := make([]tensor.Tensor, len(s.outputPorts))
	for i, port := range s.outputPorts {
		if !s.byRows {
			values[i] = answers[0].Values[s.outputIndexes[i]]
			continue
		}
		// The port's Padding is left out, so rows of different lengths are an error.
		whole, err := dag.Stack(dag.Column(answers, s.outputIndexes[i]), dag.Port{Type: port.Type})
		if err != nil {
			return dag.Row{Err: inKey(port.Name, err)}
		}
		if whole.Absent() {
			return dag.Row{Err: inKey(port.Name, errors.New("the model gave no value for this output"))}
		}
		values[i] = whole
	}

	result, err := s.collect(values, s.outputPorts)
	return dag.Row{Values: []tensor.Tensor{result.Tensor()}, Notes: notes, Err: err}
}
