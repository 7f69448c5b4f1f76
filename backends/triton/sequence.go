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
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

// runSequence sends the rows of a request one by one to the server that has their sequence. There is no failover.
func (s *step) runSequence(ctx context.Context, req *dag.Request) (rows []dag.Row, err error) {
	sequence, err := s.sequenceOf(req)
	if err != nil {
		return nil, err
	}
	// The id decides the route, so that a sequence stays on one share of a split.
	digest := sha256.Sum256([]byte(sequence.ID))
	r := s.routeAt(float64(binary.BigEndian.Uint32(digest[:])) / (1 << 32))
	d, err := r.dispatcher(req.Scope.AtMostOnce)
	if err != nil {
		return nil, err
	}

	stats := newCallStats(req.Scope.Metrics)
	defer stats.finish(ctx)
	id := serverSequenceID(sequence.ID, d.model)
	locked, err := r.LockSequence(ctx, id)
	if err != nil {
		return nil, err
	}
	defer locked.Unlock()

	send := func(ctx context.Context, row int, call servers.Call) (*kserve.Response, error) {
		parameters := kserve.Parameters{
			kserve.SequenceID:    id,
			kserve.SequenceStart: sequence.Start && row == 0,
			kserve.SequenceEnd:   sequence.End && row == len(req.Rows)-1,
		}
		maps.Copy(parameters, call.Request.Parameters)
		call.Request.Parameters = parameters
		return locked.Infer(ctx, call)
	}
	if d.model.Decoupled {
		rows, err = d.streamInOrder(ctx, req, send, stats)
	} else {
		allOrNothing := *req
		allOrNothing.Partial = false // the rows after one that failed would meet the wrong state
		rows, err = d.runConverted(ctx, &allOrNothing, inOrder{dispatcher: d, send: send, stats: stats})
	}
	r.addSplitNotes(rows)
	return rows, err
}

// sequenceOf returns a request's sequence. The v2 doors put it in the Caller, and the plain door leaves it as parameters.
func (s *step) sequenceOf(req *dag.Request) (sequence dag.Sequence, err error) {
	if req.Caller.Sequence.ID != "" {
		return req.Caller.Sequence, nil
	}
	sequence.ID = v2codec.SequenceID(req.Parameters)
	if sequence.ID == "" {
		return sequence, dag.Errorf(dag.Invalid,
			"model %q keeps state for each sequence, so it needs the parameter %s: a string, or a whole number from 1 to %d",
			s.Model, kserve.SequenceID, int64(tensorjson.MaxExact))
	}

	sequence.Start, err = boolParameter(req.Parameters, kserve.SequenceStart)
	if err != nil {
		return sequence, err
	}
	sequence.End, err = boolParameter(req.Parameters, kserve.SequenceEnd)
	return sequence, err
}

func boolParameter(parameters map[string]any, name string) (bool, error) {
	value, given := parameters[name]
	flag, isBool := value.(bool)
	if given && !isBool {
		return false, dag.Errorf(dag.Invalid, "parameter %s must be true or false", name)
	}
	return flag, nil
}

// serverSequenceID returns an id as a number if it spells one and the model takes numbers, and otherwise as it is.
func serverSequenceID(id string, model *servers.Signature) any {
	if model.TextIDs {
		return id
	}
	if number, err := strconv.ParseInt(id, 10, 64); err == nil && number > 0 && strconv.FormatInt(number, 10) == id {
		return number
	}
	if number, err := strconv.ParseUint(id, 10, 64); err == nil && number > math.MaxInt64 {
		return number
	}
	return id
}

// streamInOrder is stream for a sequence: each row starts when the one before has ended.
func (d *dispatcher) streamInOrder(ctx context.Context, req *dag.Request, send sendFunc, stats *callStats) ([]dag.Row, error) {
	s, err := d.newStreamer(req, send, stats)
	if err != nil {
		return nil, err
	}
	rows := make([]dag.Row, len(req.Rows))
	for i := range rows {
		rows[i] = s.runRow(ctx, i)
		if rows[i].Err != nil {
			return nil, cmp.Or[error](s.emitError(), &dag.RowError{Row: i, Err: rows[i].Err})
		}
	}
	return rows, nil
}

// inOrder is a dag.Step that gives a sequence's converted rows to the model one by one, with no queue.
type inOrder struct {
	*dispatcher
	send  sendFunc
	stats *callStats
}

func (o inOrder) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	parameters, _, err := o.parametersOf(req)
	if err != nil {
		return nil, err
	}
	rows := make([]dag.Row, len(req.Rows))
	for i, row := range req.Rows {
		rows[i] = o.layout.Alone(ctx, row.Values, req.Outputs, func(ctx context.Context, b batch.Batch) ([]tensor.Tensor, error) {
			request, err := o.newRequest(b, parameters)
			if err != nil {
				return nil, err
			}
			start := time.Now()
			response, err := o.send(ctx, i, servers.Call{Request: request, Report: b.Report})
			o.stats.recordCall(ctx, start, *b.Report)
			if err != nil {
				return nil, err
			}
			return o.outputsOf(response), nil
		})
		if rows[i].Err != nil {
			return nil, &dag.RowError{Row: i, Err: rows[i].Err}
		}
	}
	return rows, nil
}
