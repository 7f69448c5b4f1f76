package kserve

import (
	"context"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/memory"
	wire "github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

// relay runs a request that may have many responses, and sends each as it comes. A response that is known to be the
// last is held back, so that the door can mark it as final.
//
// The responses of a local model are made from its plan's chunks. Those are either a decoupled model's responses, or
// the parts of one generated answer.
type relay struct {
	*inference
	// send may block on a slow reader.
	send func(*wire.Response) error
	// needsLast asks that a generated answer have a last response, even where that has nothing to add.
	needsLast bool

	// finalAnnounced reports whether a step has said that its latest chunk is its last.
	finalAnnounced func() bool
	// last is the response that is held back, or nil.
	last *wire.Response

	// pending has, for each row, the chunks that wait for those of the other rows.
	pending [][]dag.Row
	// blanks has, for each output of a generated answer that has begun, a chunk that adds nothing.
	blanks []tensor.Tensor
}

// run returns the last response instead of sending it, if that was known to be the last. Otherwise it returns nil.
func (r *relay) run(ctx context.Context) (*wire.Response, error) {
	if !r.streams() {
		return r.answer(ctx)
	}

	ctx, r.finalAnnounced = dag.WatchFinalResponse(ctx)
	var err error
	if r.isRemote() {
		err = r.forward(ctx, func(ctx context.Context) error { return r.fleet.Stream(ctx, r.request, r.onResponse) })
	} else {
		err = r.runLocal(ctx)
	}
	if err != nil {
		_ = r.flush() // the earlier error says more
	}
	return r.last, err
}

// onResponse sends a response, or holds it back if it is the last.
func (r *relay) onResponse(response *wire.Response) error {
	if err := r.flush(); err != nil {
		return err
	}
	if r.finalAnnounced() || response.Parameters[wire.FinalResponse] == true {
		r.last = response
		return nil
	}
	return r.send(response)
}

// flush sends the response that is held back, if there is one.
func (r *relay) flush() error {
	response := r.last
	if response == nil {
		return nil
	}
	r.last = nil
	return r.send(response)
}

// runLocal runs the model's plan, and makes a response from each of its chunks.
func (r *relay) runLocal(ctx context.Context) error {
	req, err := r.planRequest()
	if err != nil {
		return err
	}
	generated := !r.plan.Decoupled()
	if generated && !r.canSendChunks(req) {
		r.last, err = r.answerLocal(ctx, req)
		return err
	}

	waiting := r.lease.NewTab(ctx)
	defer waiting.Close()
	req.Emit = func(row int, values []tensor.Tensor) error { return r.onChunk(waiting, row, values) }
	r.pending = make([][]dag.Row, len(req.Rows))
	if generated {
		r.blanks = make([]tensor.Tensor, len(r.plan.Outputs()))
	}
	rows, err := r.lease.Run(ctx, req)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(r.pending, func(chunks []dag.Row) bool { return len(chunks) > 0 }) {
		return invalidf("the rows did not all get the same number of responses: send one row in each request")
	}
	return r.completeLast(notesOf(rows), generated && r.needsLast)
}

// canSendChunks reports whether a generated answer can be sent in parts. The chunks of several rows make no single
// tensor, and classification cannot rank a chunk.
func (r *relay) canSendChunks(req *dag.Request) bool {
	classifies := slices.ContainsFunc(r.request.Outputs, func(o wire.Output) bool { return o.Classes > 0 })
	return len(req.Rows) <= 1 && !classifies
}

// completeLast puts the notes in the last response. If none is held back, it makes one when that is required, or when
// there are notes to carry.
func (r *relay) completeLast(notes []note, required bool) (err error) {
	if r.last == nil {
		if len(notes) == 0 && !required {
			return nil
		}
		r.last, err = r.chunkResponse(dag.NewRows(1, len(r.plan.Outputs())))
		if err != nil {
			return err
		}
	}
	setListParameter(&r.last.Parameters, notesParameter, notes)
	return nil
}

// onChunk takes a chunk of one row, and makes a response once every row has a chunk for it.
// The chunks that wait are charged to the context.
func (r *relay) onChunk(ctx context.Context, row int, values []tensor.Tensor) error {
	if err := memory.Charge(ctx, dag.SizeOf([]dag.Row{{Values: values}})); err != nil {
		return err
	}
	r.pending[row] = append(r.pending[row], dag.Row{Values: slices.Clone(values)})
	if slices.ContainsFunc(r.pending, func(chunks []dag.Row) bool { return len(chunks) == 0 }) {
		return nil
	}

	rows := make([]dag.Row, len(r.pending))
	for i, chunks := range r.pending {
		rows[i] = chunks[0]
		r.pending[i] = chunks[1:]
		memory.Refund(ctx, dag.SizeOf(rows[i:i+1]))
	}
	response, err := r.chunkResponse(rows)
	if err != nil {
		return err
	}
	return r.onResponse(response)
}

// chunkResponse makes a response from one chunk of each row. Once an output of a generated answer has begun, it is in
// every later response, blank if need be, so that a client can read it without checking.
func (r *relay) chunkResponse(rows []dag.Row) (*wire.Response, error) {
	for port, blank := range r.blanks {
		switch value := rows[0].Values[port]; {
		case value.Absent():
			rows[0].Values[port] = blank
		case value.Rank() > 0:
			r.blanks[port] = value.Slice(0, 0, 0)
		case value.DType() == tensor.String || value.DType() == tensor.Bytes:
			r.blanks[port] = tensor.Scalar("")
		}
	}
	response, _, err := r.buildResponse(rows)
	return response, fromWireError(err)
}
