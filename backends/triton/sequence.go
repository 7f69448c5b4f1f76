package triton

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"math"
	"strconv"
	"time"

	"github.com/tutti-gateway/tutti/backends/triton/internal/servers"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

// sequenceOf returns a request's sequence, which the plain door gives as parameters.
func (s *step) sequenceOf(req *dag.Request) (sequence dag.Sequence, _ error) {
	if req.Caller.Sequence.ID != "" {
		return req.Caller.Sequence, nil
	}
	switch id := req.Parameters[kserve.SequenceID].(type) {
	case string:
		sequence.ID = id
	case float64:
		if id >= 1 && id <= tensorjson.MaxExact && id == math.Trunc(id) {
			sequence.ID = strconv.FormatInt(int64(id), 10)
		}
	}
	if sequence.ID == "" {
		return sequence, dag.Errorf(dag.Invalid, "model %q keeps state for each sequence, so it needs the parameter %s: a string, or a whole number from 1 to %d",
			s.Model, kserve.SequenceID, int64(tensorjson.MaxExact))
	}
	for key, flag := range map[string]*bool{kserve.SequenceStart: &sequence.Start, kserve.SequenceEnd: &sequence.End} {
		value, given := req.Parameters[key]
		var ok bool
		*flag, ok = value.(bool)
		if given && !ok {
			return sequence, dag.Errorf(dag.Invalid, "parameter %s must be true or false", key)
		}
	}
	return sequence, nil
}

func (s *step) runSequence(ctx context.Context, req *dag.Request) (rows []dag.Row, err error) {
	sequence, err := s.sequenceOf(req)
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256([]byte(sequence.ID))
	r := s.choose(float64(binary.BigEndian.Uint32(digest[:])) / (1 << 32))
	l, err := r.lane(req.Scope.AtMostOnce)
	if err != nil {
		return nil, err
	}
	defer func() { r.sign(rows) }()
	var id any = sequence.ID
	if n, err := strconv.ParseInt(sequence.ID, 10, 64); err == nil && n > 0 && strconv.FormatInt(n, 10) == sequence.ID && !l.model.TextIDs {
		id = n
	} else if n, err := strconv.ParseUint(sequence.ID, 10, 64); err == nil && n > math.MaxInt64 && !l.model.TextIDs {
		id = n
	}
	tally := newTally(req.Scope.Metrics)
	defer tally.finish(ctx)
	turn, err := r.Sequence(ctx, id)
	if err != nil {
		return nil, err
	}
	defer turn.Release()
	send := func(ctx context.Context, row int, call servers.Call) (*kserve.Response, error) {
		parameters := kserve.Parameters{
			kserve.SequenceID: id, kserve.SequenceStart: sequence.Start && row == 0, kserve.SequenceEnd: sequence.End && row == len(req.Rows)-1,
		}
		maps.Copy(parameters, call.Request.Parameters)
		call.Request.Parameters = parameters
		return turn.Infer(ctx, call)
	}
	if l.model.Decoupled {
		return l.streamInOrder(ctx, req, send, tally)
	}
	whole := *req
	whole.Partial = false // the rows after one that failed would meet the wrong state
	return l.through(ctx, inOrder{l, send, tally}, &whole)
}

func (l *lane) streamInOrder(ctx context.Context, req *dag.Request, send sender, tally *tally) ([]dag.Row, error) {
	y, err := l.newRelay(req, send, tally)
	if err != nil {
		return nil, err
	}
	rows := make([]dag.Row, len(req.Rows))
	for i := range rows {
		rows[i] = y.row(ctx, i)
		if rows[i].Err != nil {
			return nil, cmp.Or[error](y.failure(), &dag.RowError{Row: i, Err: rows[i].Err})
		}
	}
	return rows, nil
}

// inOrder gives a sequence's rows to the model one by one.
type inOrder struct {
	*lane
	send  sender
	tally *tally
}

func (o inOrder) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	e, _, err := o.extrasOf(req)
	if err != nil {
		return nil, err
	}
	rows := make([]dag.Row, len(req.Rows))
	for i, row := range req.Rows {
		rows[i] = o.layout.Alone(ctx, row.Values, req.Outputs, func(ctx context.Context, b batch.Batch) ([]tensor.Tensor, error) {
			request, err := o.request(b, e)
			if err != nil {
				return nil, err
			}
			start := time.Now()
			response, err := o.send(ctx, i, servers.Call{Request: request, Report: b.Report})
			o.tally.add(ctx, start, *b.Report)
			if err != nil {
				return nil, err
			}
			return o.unpack(response), nil
		})
		if rows[i].Err != nil {
			return nil, &dag.RowError{Row: i, Err: rows[i].Err}
		}
	}
	return rows, nil
}
