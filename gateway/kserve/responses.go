package kserve

import (
	"context"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	wire "github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

// relay passes the responses of one request on as they come, but for one that is known to be the last.
type relay struct {
	*inference
	send func(*wire.Response) error // it may block on a slow reader
	// closes asks that a generated answer have a last response even where that has nothing to add.
	closes bool

	announced func() bool
	last      *wire.Response

	queues [][]dag.Row     // by row, the pieces that wait for those of other rows
	queued int             // their bytes
	blanks []tensor.Tensor // by output of a generated answer, a piece that adds nothing, once it has had another
}

// run returns the last response instead of sending it, if it knew it for the last.
func (r *relay) run(ctx context.Context) (*wire.Response, error) {
	if !r.streams() {
		return r.answer(ctx)
	}
	ctx, r.announced = dag.WatchFinalResponse(ctx)
	var err error
	if r.fleet != nil {
		err = r.forward(ctx, func(ctx context.Context) error { return r.fleet.Stream(ctx, r.request, r.pass) })
	} else {
		err = r.runPlan(ctx)
	}
	if err != nil {
		_ = r.flush() // the earlier error says more
	}
	return r.last, err
}

func (r *relay) flush() error {
	held := r.last
	r.last = nil
	if held == nil {
		return nil
	}
	return r.send(held)
}

func (r *relay) pass(response *wire.Response) error {
	if err := r.flush(); err != nil {
		return err
	}
	r.last = response
	if r.announced() || response.Parameters[wire.FinalResponse] == true {
		return nil
	}
	return r.flush()
}

func (r *relay) runPlan(ctx context.Context) error {
	req, err := r.prepare()
	if err != nil {
		return err
	}
	generated := !r.plan.Decoupled()
	// The pieces of several rows make no rectangle, and a piece cannot be ranked.
	if generated && (len(req.Rows) > 1 || slices.ContainsFunc(r.request.Outputs, func(o wire.Output) bool { return o.Classes > 0 })) {
		r.last, err = r.whole(ctx, req)
		return err
	}
	r.queues, req.Emit = make([][]dag.Row, len(req.Rows)), r.take
	if generated {
		r.blanks = make([]tensor.Tensor, len(r.plan.Outputs()))
	}
	rows, err := r.lease.Run(ctx, req)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(r.queues, func(queue []dag.Row) bool { return len(queue) > 0 }) {
		return invalidf("the rows did not all get the same number of responses: send one row in each request")
	}
	notes := notesOf(rows)
	if r.last == nil && (len(notes) > 0 || generated && r.closes) {
		r.last, err = r.piece(dag.NewRows(1, len(r.plan.Outputs())))
		if err != nil {
			return err
		}
	}
	if r.last != nil {
		putList(&r.last.Parameters, notesParameter, notes)
	}
	return nil
}

// take passes a response on once every row has a piece for it.
func (r *relay) take(row int, values []tensor.Tensor) error {
	r.queues[row] = append(r.queues[row], dag.Row{Values: slices.Clone(values)})
	r.queued = r.queued + pieceSize(values)
	if slices.ContainsFunc(r.queues, func(queue []dag.Row) bool { return len(queue) == 0 }) {
		if limit := replyFactor * r.lease.Limits().BodyBytes; r.queued > limit {
			return dag.Errorf(dag.TooLarge, "some rows are more than %d bytes of responses ahead of others: send one row in each request", limit)
		}
		return nil
	}
	rows := make([]dag.Row, len(r.queues))
	for i, queue := range r.queues {
		rows[i] = queue[0]
		r.queues[i] = queue[1:]
		r.queued = r.queued - pieceSize(queue[0].Values)
	}
	response, err := r.piece(rows)
	if err != nil {
		return err
	}
	return r.pass(response)
}

func pieceSize(values []tensor.Tensor) (size int) {
	const overhead = 128
	for _, value := range values {
		size += value.Size() + overhead
	}
	return size
}

// piece makes a response. An output of a generated answer that has begun is in every later one, so that a client need
// not look before it reads.
func (r *relay) piece(rows []dag.Row) (*wire.Response, error) {
	for port, blank := range r.blanks {
		switch value := &rows[0].Values[port]; {
		case value.Absent():
			*value = blank
		case value.Rank() > 0:
			r.blanks[port] = value.Slice(0, 0, 0)
		case value.DType() == tensor.String || value.DType() == tensor.Bytes:
			r.blanks[port] = tensor.Scalar("")
		}
	}
	response, _, err := r.respond(rows)
	return response, coded(err)
}
