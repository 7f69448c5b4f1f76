package steps

import (
	"context"
	"io"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/tensor"
)

// maxRows bounds the rows, boxes or classes that a step makes of one record.
const maxRows = 1 << 16

// adapted is an adapter's open step.
type adapted struct {
	adapter
	inner        dag.Step
	takes, gives []dag.Port
	picks        []int  // the kind's output for each of gives
	wanted       []bool // by the kind's output
}

// Run gives the kind the rows of all records in one call.
func (s *adapted) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	out := dag.NewRows(len(req.Rows), 1)
	counts := make([]int, len(req.Rows))
	inner := *req
	inner.Rows = nil
	inner.Outputs = s.wanted
	inner.Partial = true
	inner.Emit = nil
	for i, row := range req.Rows {
		rows, err := s.rowsOf(ctx, row.Values[0])
		inner.Rows = append(inner.Rows, rows...)
		counts[i] = len(rows)
		out[i].Err = err
	}
	rows, err := s.call(ctx, &inner)
	if err != nil {
		return nil, err
	}
	for i, count := range counts {
		if out[i].Err == nil {
			out[i] = s.result(rows[:count])
			rows = rows[count:]
		}
	}
	return out, nil
}

func (s *adapted) call(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	if len(req.Rows) == 0 {
		return nil, nil
	}
	rows, err := s.inner.Run(ctx, req)
	if failed, ok := err.(*dag.RowError); ok { //nolint:errorlint // its number is not that of a record
		return nil, failed.Err
	}
	return rows, err
}

func (s *adapted) rowsOf(ctx context.Context, packed tensor.Tensor) (rows []dag.Row, _ error) {
	in, err := record.FromTensor(packed)
	if err != nil {
		return nil, err
	}
	values, err := s.feed(ctx, in, s.takes)
	if err != nil {
		return nil, err
	}
	if !s.byRows {
		return []dag.Row{{Values: values}}, nil
	}
	for port, value := range values {
		switch key := s.takes[port].Name; {
		case value.Absent():
			continue
		case value.Dim(0) > maxRows:
			return nil, dag.Errorf(dag.TooLarge, "key %q has %d rows, and the limit is %d", key, value.Dim(0), maxRows)
		case rows == nil:
			rows = dag.NewRows(value.Dim(0), len(values))
		case value.Dim(0) != len(rows):
			return nil, invalidf("key %q has %d rows, and an input before it has %d", key, value.Dim(0), len(rows))
		}
		for i := range rows {
			rows[i].Values[port] = value.Index(i)
		}
	}
	return rows, nil
}

// result makes one record of the kind's answers for its rows.
func (s *adapted) result(rows []dag.Row) (out dag.Row) {
	for _, row := range rows {
		out.Notes = append(out.Notes, row.Notes...)
		if row.Err != nil {
			return dag.Row{Err: row.Err}
		}
	}
	values := make([]tensor.Tensor, len(s.picks))
	for i, port := range s.picks {
		if !s.byRows {
			values[i] = rows[0].Values[port]
		} else {
			values[i], out.Err = stacked(rows, port, s.gives[i].Type)
			if out.Err != nil {
				return dag.Row{Err: under(s.gives[i].Name, out.Err)}
			}
		}
	}
	result, err := s.give(values, s.gives)
	out.Values = []tensor.Tensor{result.Tensor()}
	out.Err = err
	return out
}

// stacked puts one output of all rows, which may be none, along a first axis.
func stacked(rows []dag.Row, port int, row tensor.Type) (tensor.Tensor, error) {
	if len(rows) == 0 {
		shape := []int{0}
		for _, size := range row.Shape {
			shape = append(shape, max(0, size))
		}
		return tensor.Zeros(row.DType, shape...), nil
	}
	column := make([]tensor.Tensor, len(rows))
	for i := range rows {
		column[i] = rows[i].Values[port]
	}
	return tensor.Stack(column...)
}

func (s *adapted) Close() error {
	if closer, ok := s.inner.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
