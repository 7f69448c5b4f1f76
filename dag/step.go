// Package dag compiles graphs of steps into plans, and runs them.
//
// A config reader makes a Graph for each ensemble. Compile checks their wiring, types and shapes and returns a Set
// of plans, and Set.Open loads what their steps need. An opened Plan is itself a Step.
package dag

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tutti-gateway/tutti/tensor"
)

// A Step maps rows of tensors to rows of tensors. One that holds resources is also an io.Closer.
type Step interface {
	// Run returns one row for each row of the request, in order. It is called concurrently, must not change the
	// request or keep it or the rows that it returns, and returns soon after ctx ends. A fault of one row goes in that row's Err.
	Run(ctx context.Context, req *Request) ([]Row, error)
}

// Row is one row's tensors on their way into or out of a step.
type Row struct {
	// Values has a tensor for each port, in the signature's order. A step is not given a row that lacks a
	// required input; an optional one may be absent. It may leave any output absent.
	Values []tensor.Tensor
	// Pieces stands for Values in what a FanOut step returns and in what a Gather step is given.
	// Each piece has a tensor for each port.
	Pieces [][]tensor.Tensor
	// Err says why this row has no answer.
	Err error
	// Notes tell the caller what was done to this row. A Gather step is given one, which it may pass on, if pieces
	// were left out that no condition of its own chose against.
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

// Request is one call of a step.
type Request struct {
	Rows []Row
	// Outputs says for each output port whether it is wanted. The others may be left absent.
	// A plan always sets it for its steps, and itself takes nil for all outputs that are not hidden.
	Outputs []bool
	// MarksWanted says that a later step reads the tensor.Marks of the text that this one gives. A plan sets it.
	MarksWanted bool
	// Once says that the step, or one that calls it, has pure: false. No row may then run twice. A plan sets it.
	Once bool
	// Partial says that the caller has use for the other rows when one fails.
	// Without it, a step may give up at the first such row and return its error.
	Partial bool
	// Admitted says that earlier rows of the same job have been run, so a full queue should not refuse these.
	Admitted bool
	// Patience, above 1, multiplies the timeouts of steps. It is for a job that keeps so many rows of its own under
	// way that they wait for each other.
	Patience int
	// Parameters are the caller's, by name, as JSON decodes them. A step reads those in its signature.
	Parameters map[string]any
	// Sequence places the request in a stateful conversation. Its ID is empty otherwise.
	Sequence Sequence
	// ID is the caller's name for the request, if it gave one.
	ID string
	// Priority says whose rows go first where they wait. 0 is the usual, and a higher one goes earlier.
	Priority int
	// PriorityLevel, if not 0, is the caller's priority on Triton's scale, where 1 is the most urgent. It is for a remote server.
	PriorityLevel uint64
	// QueueTimeout, if not 0, is how long the caller would have it wait in a queue that lets callers say so.
	QueueTimeout time.Duration
	// Emit, if not nil, takes new pieces of a row's outputs while the step still works on it. They Join to the
	// start of what Run returns. It may block on a slow reader, so work that others share must not call it.
	// A step makes one call at a time and none after Run, and ends with its error.
	Emit func(row int, values []tensor.Tensor) error
	// ChunksOnly says that nobody reads what Run returns of an output that it has emitted.
	ChunksOnly bool
	// Cache is nil if the caller has no wishes and no interest.
	Cache *CacheUse
	// Witnesses asks for a note of the kind Witness from each step that drifts. Only a cache sets it.
	Witnesses bool
	// Label is the step's. Siblings are the plans of the running config, for a step that CallsAny. A plan sets both.
	Label    *Metrics
	Siblings *Set
	// Tokens, if not nil, counts those that tokenizers make for the request.
	Tokens *atomic.Int64
}

// Sequence identifies requests that share a model's state.
type Sequence struct {
	ID         string
	Start, End bool
}

// PerRow is a Step that treats each row by itself. The function fills out.Values, which comes with an absent
// tensor for each output port, or out.Pieces. Its error fails that row.
type PerRow func(req *Request, in Row, out *Row) error

// Run implements Step.
func (f PerRow) Run(ctx context.Context, req *Request) ([]Row, error) {
	rows := NewRows(len(req.Rows), len(req.Outputs))
	for i, in := range req.Rows {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := f(req, in, &rows[i]); err != nil {
			rows[i] = Row{Err: err}
		}
	}
	return rows, nil
}

// Open returns f, so that it can be the Open of a signature that has nothing to load.
func (f PerRow) Open(context.Context) (Step, error) { return f, nil }

// NewRows returns rows that each have an absent tensor for every port.
func NewRows(rows, ports int) []Row {
	out, values := make([]Row, rows), make([]tensor.Tensor, rows*ports)
	for i := range out {
		out[i].Values = values[i*ports : (i+1)*ports : (i+1)*ports]
	}
	return out
}

// TimeoutParameter is the request parameter with which a caller sets its own deadline, in milliseconds.
// The gateway reads it, and it changes no answer.
const TimeoutParameter = "timeout_ms"
