package triton

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/tutti-gateway/tutti/backends/triton/internal/servers"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/internal/step/ending"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

// begunError is the failure of a row that has had a response, and so cannot start again elsewhere.
type begunError struct{ error }

func (e begunError) Unwrap() error { return e.error }

// movable reports whether another route may take the rows that had an error.
func movable(err error) bool {
	_, begun := errors.AsType[begunError](err)
	return err != nil && !begun && dag.CodeOf(err) == dag.Unavailable
}

// sender makes one call: of any server, or of a sequence's.
type sender func(ctx context.Context, row int, call servers.Call) (*kserve.Response, error)

// relay takes the responses of a decoupled model to one caller. Each row is a request of its own.
type relay struct {
	*lane
	req    *dag.Request
	added  extras
	wanted []bool // of the model's outputs
	send   sender
	tally  *tally

	mu      sync.Mutex
	kept    *dag.Collector
	stopped error // of the caller's Emit, which ends all rows
}

func (l *lane) newRelay(req *dag.Request, send sender, tally *tally) (y *relay, err error) {
	y = &relay{lane: l, req: req, send: send, kept: dag.NewCollector(req), tally: tally}
	y.wanted, err = l.wants(req.Outputs)
	if err == nil {
		y.added, _, err = l.extrasOf(req)
	}
	return y, err
}

// stream runs all rows at once, as far as the gate lets them.
func (l *lane) stream(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	y, err := l.newRelay(req, func(ctx context.Context, _ int, call servers.Call) (*kserve.Response, error) {
		call.Once = l.once
		return l.route.Infer(ctx, call)
	}, newTally(req.Scope.Metrics))
	if err == nil {
		err = l.setAside(req)
	}
	if err != nil {
		return nil, err
	}
	defer y.tally.finish(ctx)
	group, shared := errgroup.WithContext(ctx)
	rows := make([]dag.Row, len(req.Rows))
	for i := range rows {
		share := l.share.Load()
		err = l.gate.Acquire(shared, share)
		if err != nil {
			l.aside.Add(int64(i - len(rows)))
			break
		}
		l.aside.Add(-1)
		group.Go(func() error {
			defer l.gate.Release(share)
			rows[i] = y.row(shared, i)
			if rows[i].Err != nil && !req.Partial && !movable(rows[i].Err) {
				return &dag.RowError{Row: i, Err: rows[i].Err}
			}
			return y.failure()
		})
	}
	failed := group.Wait()
	err = cmp.Or(ctx.Err(), y.failure(), failed, err)
	if err != nil {
		return nil, err
	}
	return rows, nil
}

func (y *relay) failure() error {
	y.mu.Lock()
	defer y.mu.Unlock()
	return y.stopped
}

// row relays the responses to one row, and returns them joined.
func (y *relay) row(ctx context.Context, i int) dag.Row {
	values := make([]tensor.Tensor, len(y.inputs))
	if err := y.toModel(y.req.Rows[i].Values, values); err != nil {
		return dag.Row{Err: err}
	}
	unfinished := make([]string, len(y.outputs))
	begun := false
	each := func(response *kserve.Response) error {
		y.tally.responded(ctx, !begun)
		begun = true
		piece, err := y.piece(response, unfinished)
		if err != nil || piece == nil {
			return err
		}
		y.mu.Lock()
		defer y.mu.Unlock()
		if response.Parameters[kserve.FinalResponse] == true && len(y.req.Rows) == 1 {
			ending.Announce(ctx)
		}
		if y.stopped == nil {
			if err := y.kept.Add(i, piece); err != nil {
				y.stopped = begunError{err}
			}
		}
		return y.stopped
	}
	err := y.layout.Alone(ctx, values, make([]bool, len(y.outputs)), func(ctx context.Context, b batch.Batch) ([]tensor.Tensor, error) {
		b.Outputs = y.wanted
		request, err := y.request(b, y.added)
		if err == nil {
			start := time.Now()
			_, err = y.send(ctx, i, servers.Call{Request: request, Each: each, Report: b.Report})
			y.tally.add(ctx, start, *b.Report)
		}
		return make([]tensor.Tensor, len(y.outputs)), err
	}).Err
	if at := slices.IndexFunc(unfinished, func(rest string) bool { return rest != "" }); at >= 0 && err == nil {
		err = fmt.Errorf("output %q ends within a UTF-8 character: if it is not meant to be text, list it under the step's key bytes", y.ports[at].Name)
	}
	if err != nil && begun {
		err = begunError{err}
	}
	if err != nil {
		return dag.Row{Err: err}
	}
	y.mu.Lock()
	defer y.mu.Unlock()
	return y.kept.Row(i)
}

// piece returns a response in the order and the types of the step's ports, or nil if it has nothing that is wanted.
// A token may end within a character, whose first bytes then wait in unfinished for the rest.
func (y *relay) piece(response *kserve.Response, unfinished []string) (values []tensor.Tensor, err error) {
	for i, out := range y.outputs {
		name := y.ports[i].Name
		value := response.Output(name)
		if value.Absent() || !y.wanted[i] {
			continue
		}
		want := y.route.step.outputs[out.port].Type
		switch {
		case want.DType.IsText() && want.Rank() == 0 && !want.AnyRank && value.Len() == 0:
			continue
		case value.Len() == 1 && !want.AnyRank:
			value, err = value.Reshape(slices.Repeat([]int{1}, want.Rank())...)
		case out.stacked && value.Rank() > 0:
			value = value.Index(0)
		}
		if want.DType == tensor.String && value.Rank() == 0 && err == nil {
			text := unfinished[i] + tensor.Values[string](value)[0]
			whole := wholeCharacters(text)
			value = tensor.Scalar(text[:whole]).As(tensor.Bytes)
			unfinished[i] = text[whole:]
			if whole == 0 && text != "" {
				continue
			}
		}
		if values == nil {
			values = make([]tensor.Tensor, len(y.req.Outputs))
		}
		if err == nil {
			values[out.port], err = conform(value, want)
		}
		if err != nil {
			return nil, fmt.Errorf("output %q: %w", name, err)
		}
	}
	return values, nil
}

// wholeCharacters returns the length of a text without a last character that lacks some of its bytes.
func wholeCharacters(text string) int {
	for at := len(text) - 1; at >= 0 && at > len(text)-utf8.UTFMax; at-- {
		if utf8.RuneStart(text[at]) && !utf8.FullRuneInString(text[at:]) {
			return at
		}
	}
	return len(text)
}

// joined returns the type of a decoupled model's whole answer, given that of a row of one response. Texts become one
// text, and anything else grows along its first axis.
func joined(t tensor.Type) tensor.Type {
	single := !slices.ContainsFunc(t.Shape, func(size int) bool { return size > 1 })
	switch {
	case t.AnyRank:
	case t.DType == tensor.String && single, t.DType.IsText() && t.Rank() == 0:
		t.Shape = nil
	case t.Rank() == 0:
		t.Shape = []int{tensor.Variable}
	default:
		t.Shape[0] = tensor.Variable
	}
	return t
}
