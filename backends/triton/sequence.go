package triton

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"strconv"

	"github.com/tutti-gateway/tutti/backends/triton/internal/servers"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

// maxExactID is the largest id that JSON's numbers tell from its neighbours.
const maxExactID = 1<<53 - 1

// sequenceOf returns a request's sequence, which the plain door gives as parameters.
func (s *step) sequenceOf(req *dag.Request) (sequence dag.Sequence, _ error) {
	if req.Sequence.ID != "" {
		return req.Sequence, nil
	}
	switch id := req.Parameters[kserve.SequenceID].(type) {
	case string:
		sequence.ID = id
	case float64:
		if id >= 1 && id <= maxExactID && id == math.Trunc(id) {
			sequence.ID = strconv.FormatInt(int64(id), 10)
		}
	}
	if sequence.ID == "" {
		return sequence, dag.Errorf(dag.Invalid, "model %q keeps state for each sequence, so it needs the parameter %s: a string, or a whole number from 1 to %d",
			s.Model, kserve.SequenceID, int64(maxExactID))
	}
	for key, flag := range map[string]*bool{kserve.SequenceStart: &sequence.Start, kserve.SequenceEnd: &sequence.End} {
		value, given := req.Parameters[key]
		var ok bool
		if *flag, ok = value.(bool); given && !ok {
			return sequence, dag.Errorf(dag.Invalid, "parameter %s must be true or false", key)
		}
	}
	return sequence, nil
}

func (s *step) runSequence(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	sequence, err := s.sequenceOf(req)
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256([]byte(sequence.ID))
	r := s.choose(float64(binary.BigEndian.Uint32(digest[:])) / (1 << 32))
	l, err := r.lane()
	if err != nil {
		return nil, err
	}
	var id any = sequence.ID
	if n, err := strconv.ParseInt(sequence.ID, 10, 64); err == nil && n > 0 && strconv.FormatInt(n, 10) == sequence.ID && !l.model.TextIDs {
		id = n
	} else if n, err := strconv.ParseUint(sequence.ID, 10, 64); err == nil && n > math.MaxInt64 && !l.model.TextIDs {
		id = n
	}
	turn, err := r.Sequence(ctx, id)
	if err != nil {
		return nil, err
	}
	defer turn.Release()
	whole := *req
	whole.Partial = false // the rows after one that failed would meet the wrong state
	return r.through(ctx, l, inOrder{l, turn, sequence, id}, &whole)
}

// inOrder gives a sequence's rows to the model one by one.
type inOrder struct {
	lane *lane
	turn *servers.Sequence
	dag.Sequence
	id any
}

func (o inOrder) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	rows := make([]dag.Row, len(req.Rows))
	for i, row := range req.Rows {
		rows[i] = o.lane.layout.Alone(ctx, row.Values, req.Outputs, func(ctx context.Context, b batch.Batch) ([]tensor.Tensor, error) {
			request := o.lane.request(b)
			request.Parameters = kserve.Parameters{
				kserve.SequenceID: o.id, kserve.SequenceStart: o.Start && i == 0, kserve.SequenceEnd: o.End && i == len(rows)-1,
			}
			response, err := o.turn.Infer(ctx, request)
			if err != nil {
				return nil, err
			}
			outputs, _ := o.lane.unpack(b, response) // a row alone has no padding to guess at
			return outputs, nil
		})
		if rows[i].Err != nil {
			return nil, &dag.RowError{Row: i, Err: rows[i].Err}
		}
	}
	return rows, nil
}
