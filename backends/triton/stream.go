package triton

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/tutti-gateway/tutti/backends/triton/internal/servers"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

// sendFunc makes the call for one row of a request: on any server, or on the server of a sequence.
type sendFunc func(ctx context.Context, row int, call servers.Call) (*kserve.Response, error)

// streamer takes the responses of a decoupled model to one caller. Each row is a call of its own.
type streamer struct {
	*dispatcher
	req        *dag.Request
	parameters callParameters
	wanted     []bool // of the model's outputs
	send       sendFunc
	stats      *callStats

	mu        sync.Mutex
	collector *dag.Collector
	emitErr   error // of the caller's Emit, which ends all rows
}

func (d *dispatcher) newStreamer(req *dag.Request, send sendFunc, stats *callStats) (*streamer, error) {
	wanted, err := d.wantedOutputs(req.Outputs)
	if err != nil {
		return nil, err
	}
	parameters, _, err := d.parametersOf(req)
	if err != nil {
		return nil, err
	}
	return &streamer{
		dispatcher: d,
		req:        req,
		parameters: parameters,
		wanted:     wanted,
		send:       send,
		stats:      stats,
		collector:  dag.NewCollector(req),
	}, nil
}

// stream runs the rows of a request on a decoupled model concurrently, within the dispatcher's limit on streams.
func (d *dispatcher) stream(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	sendToAny := func(ctx context.Context, _ int, call servers.Call) (*kserve.Response, error) {
		call.Policy.AtMostOnce = d.key.atMostOnce
		return d.route.Infer(ctx, call)
	}
	s, err := d.newStreamer(req, sendToAny, newCallStats(req.Scope.Metrics))
	if err != nil {
		return nil, err
	}
	if err := d.addToBacklog(req); err != nil {
		return nil, err
	}
	defer s.stats.finish(ctx)

	group, groupCtx := errgroup.WithContext(ctx)
	rows := make([]dag.Row, len(req.Rows))
	var acquireErr error
	for i := range rows {
		cost := d.streamCost.Load()
		acquireErr = d.streams.Acquire(groupCtx, cost)
		if acquireErr != nil {
			d.backlog.LeaveSome(len(rows)-i, len(rows))
			break
		}
		d.backlog.LeaveSome(1, len(rows))
		group.Go(func() error {
			defer d.streams.Release(cost)
			rows[i] = s.runRow(groupCtx, i)
			if rows[i].Err != nil && !req.Partial && !canFailOver(rows[i].Err) {
				return &dag.RowError{Row: i, Err: rows[i].Err}
			}
			return s.emitError()
		})
	}
	rowErr := group.Wait()
	if err := cmp.Or(ctx.Err(), s.emitError(), rowErr, acquireErr); err != nil {
		return nil, err
	}
	return rows, nil
}

func (s *streamer) emitError() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.emitErr
}

// runRow passes on the responses to one row as chunks, and returns the chunks joined.
func (s *streamer) runRow(ctx context.Context, row int) dag.Row {
	values := make([]tensor.Tensor, len(s.inputs))
	if err := s.toModel(s.req.Rows[row].Values, values); err != nil {
		return dag.Row{Err: err}
	}

	// A token may end within a character, whose first bytes then wait here for the rest.
	partialRunes := make([]string, len(s.outputs))
	begun := false
	err := s.call(ctx, row, values, func(response *kserve.Response) error {
		s.stats.recordResponse(ctx, !begun)
		begun = true
		chunk, err := s.toChunk(response, partialRunes)
		if err != nil || chunk == nil {
			return err
		}
		return s.emit(ctx, row, chunk, response.Parameters[kserve.FinalResponse] == true)
	})
	if at := slices.IndexFunc(partialRunes, func(rest string) bool { return rest != "" }); at >= 0 && err == nil {
		err = fmt.Errorf("output %q ends within a UTF-8 character: if it is not meant to be text, list it under the step's key bytes",
			s.ports[at].Name)
	}
	if err != nil && begun {
		err = begunError{err}
	}
	if err != nil {
		return dag.Row{Err: err}
	}

	s.budget.Earn(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.collector.Row(row)
}

// call sends one converted row. The batcher's layout shapes it as a batch of one, and is asked for no outputs.
func (s *streamer) call(ctx context.Context, row int, values []tensor.Tensor, onResponse func(*kserve.Response) error) error {
	noOutputs := make([]bool, len(s.outputs))
	answer := s.layout.Alone(ctx, values, noOutputs, func(ctx context.Context, b batch.Batch) ([]tensor.Tensor, error) {
		b.Outputs = s.wanted
		request, err := s.newRequest(b, s.parameters)
		if err != nil {
			return nil, err
		}
		start := time.Now()
		_, err = s.send(ctx, row, servers.Call{Request: request, OnResponse: onResponse, Report: b.Report})
		s.stats.recordCall(ctx, start, *b.Report)
		return make([]tensor.Tensor, len(s.outputs)), err
	})
	return answer.Err
}

// emit gives the caller a chunk. Once that has failed, it fails for every row.
func (s *streamer) emit(ctx context.Context, row int, chunk []tensor.Tensor, final bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if final && len(s.req.Rows) == 1 {
		dag.AnnounceFinalResponse(ctx)
	}
	if s.emitErr != nil {
		return s.emitErr
	}
	if err := s.collector.Add(row, chunk); err != nil {
		s.emitErr = begunError{err}
	}
	return s.emitErr
}

// toChunk returns a response in the order and the types of the step's ports, or nil if it has nothing that is wanted.
func (s *streamer) toChunk(response *kserve.Response, partialRunes []string) ([]tensor.Tensor, error) {
	var chunk []tensor.Tensor
	for i, output := range s.outputs {
		name := s.ports[i].Name
		value := response.Output(name)
		if value.Absent() || !s.wanted[i] {
			continue
		}
		value, err := output.chunkValue(value, s.route.step.outputs[output.port].Type, &partialRunes[i])
		if err != nil {
			return nil, fmt.Errorf("output %q: %w", name, err)
		}
		if value.Absent() {
			continue
		}
		if chunk == nil {
			chunk = make([]tensor.Tensor, len(s.req.Outputs))
		}
		chunk[output.port] = value
	}
	return chunk, nil
}

// chunkValue converts an output of one response to its port's type. The result is absent if there is nothing to pass on
// yet. For text, partialRune has the bytes that were held back from the response before, and gets those of this one.
func (o boundOutput) chunkValue(value tensor.Tensor, want tensor.Type, partialRune *string) (_ tensor.Tensor, err error) {
	wantsOneText := want.DType.IsText() && want.Rank() == 0 && !want.AnyRank
	switch {
	case wantsOneText && value.Len() == 0:
		return tensor.Tensor{}, nil
	case value.Len() == 1 && !want.AnyRank:
		value, err = value.Reshape(ones(want.Rank())...)
		if err != nil {
			return value, err
		}
	case o.hasRowAxis && value.Rank() > 0:
		value = value.Index(0)
	}

	if want.DType == tensor.String && value.Rank() == 0 {
		text := *partialRune + tensor.Values[string](value)[0]
		end := endOfWholeRunes(text)
		*partialRune = text[end:]
		if end == 0 && text != "" {
			return tensor.Tensor{}, nil
		}
		value = tensor.Scalar(text[:end]).As(tensor.Bytes)
	}
	return conform(value, want)
}

// endOfWholeRunes returns the length of a text without a last character that lacks some of its bytes.
func endOfWholeRunes(text string) int {
	for at := len(text) - 1; at >= 0 && at > len(text)-utf8.UTFMax; at-- {
		if utf8.RuneStart(text[at]) && !utf8.FullRuneInString(text[at:]) {
			return at
		}
	}
	return len(text)
}

// joinedType returns the type of a decoupled model's whole answer, given the type of a row of one response.
// Single texts become one text, and anything else grows along its first axis. It may change t's Shape in place.
func joinedType(t tensor.Type) tensor.Type {
	if t.AnyRank {
		return t
	}
	single := !slices.ContainsFunc(t.Shape, func(size int) bool { return size > 1 })
	switch {
	case t.DType == tensor.String && single, t.DType.IsText() && t.Rank() == 0:
		t.Shape = nil
	case t.Rank() == 0:
		t.Shape = []int{tensor.Variable}
	default:
		t.Shape[0] = tensor.Variable
	}
	return t
}
