package dag

import (
	"context"

	"github.com/tutti-gateway/tutti/dag/turn"
	"github.com/tutti-gateway/tutti/tensor"
)

// A Step maps rows of tensors to rows of tensors. One that holds resources is also an io.Closer.
type Step interface {
	// Run returns one row for each row of the request, in order. It is called concurrently, must not change the
	// request or keep it or the rows that it returns, and returns soon after ctx ends.
	// The failure of one row goes in that row's Err.
	Run(ctx context.Context, req *Request) ([]Row, error)
}

// Row is one row's tensors on their way into or out of a step.
type Row struct {
	// Values has a tensor for each port, in the signature's order. A step is not given a row that lacks a
	// required input; an optional one may be absent. A step may leave any output absent.
	Values []tensor.Tensor
	// Pieces stands for Values in what a FanOut step returns and in what a Gather step is given.
	// Each piece has a tensor for each port.
	Pieces [][]tensor.Tensor
	// Err says why this row has no answer.
	Err error
	// Notes tell the caller what was done to this row. If some of a row's pieces have no value, a Gather step without
	// a condition is given a note that says so, which it may pass on.
	Notes []Note
	// JSON, if not nil, appends any tensor as JSON, and is quick for those that it has written before. The cache sets
	// it for the doors, and a step leaves it nil.
	JSON func(dst []byte, value tensor.Tensor) []byte
}

// Note is a remark on one row, such as that its text was cut.
type Note struct {
	Step    string // filled in by the plan
	Kind    NoteKind
	Message string
	Code    Code // of the error, if the kind is Failed
}

// NoteKind sorts notes for programs that read them.
type NoteKind string

// The kinds of note.
const (
	Truncated NoteKind = "truncated"
	Failed    NoteKind = "failed"
)

// PerRow is a Step that treats each row by itself. The function fills out.Values, which comes with an absent
// tensor for each output port, or out.Pieces. Its error fails that row. Heavy calls take turns for the cores.
type PerRow func(req *Request, in Row, out *Row) error

// Run implements Step.
func (f PerRow) Run(ctx context.Context, req *Request) ([]Row, error) {
	t := turn.Shared.Begin(ctx, req.Caller.Priority)
	return f.runInTurn(ctx, &t, req)
}

func (f PerRow) runInTurn(ctx context.Context, t *turn.Turn, req *Request) ([]Row, error) {
	defer t.End()
	req = req.chargingTo(ctx)
	var meter rowMeter
	rows := NewRows(len(req.Rows), len(req.Outputs))
	for i, in := range req.Rows {
		if err := startRow(ctx, t, req.Rows, i); err != nil {
			return nil, err
		}
		if err := f(req, in, &rows[i]); err != nil {
			if ctx.Err() != nil {
				return nil, ctx.Err()
			}
			rows[i] = Row{Err: err}
		}
		if err := meter.add(ctx, rows, req.Rows, i); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// Open returns f, so that it can be the Open of a signature that has nothing to load.
func (f PerRow) Open(context.Context) (Step, error) { return f, nil }

// NewRows returns rows that each have an absent tensor for every port.
func NewRows(rows, ports int) []Row {
	out := make([]Row, rows)
	values := make([]tensor.Tensor, rows*ports)
	for i := range out {
		out[i].Values = values[i*ports : (i+1)*ports : (i+1)*ports]
	}
	return out
}
