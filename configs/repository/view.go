package repository

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/tensor"
)

// callsAtOnce bounds those that the rows of one request make.
const callsAtOnce = 16

// view returns the graph that answers rows with a model's whole one.
func (m *Model) view(whole dag.Graph, typed bool) dag.Graph {
	v := &view{m: m, limit: max(1, m.maxBatch()), typed: typed}
	if m.runsOnce() { // rows that share a call are run again by themselves if it fails
		v.limit = 1
	}
	required := slices.DeleteFunc(slices.Clone(m.inputs), func(in spec) bool { return in.optional })
	for _, in := range m.inputs {
		t := rowType(in.dims)
		// Many configs say -1 for what is one text. Beside other inputs, it may well be a list.
		if t.DType.IsText() && len(required) == 1 && !in.optional && !slices.ContainsFunc(t.Shape, func(size int) bool { return size > 1 }) {
			t.Shape = nil
		}
		v.inputs = append(v.inputs, dag.Port{Name: in.name, Type: t, Optional: in.optional})
	}
	for _, out := range m.outputs {
		v.outputs = append(v.outputs, dag.Port{Name: out.name, Type: rowType(out.dims)})
		if slices.Contains(out.dims.Shape, tensor.Variable) || m.decoupled() { // a row would be padded to the length of another
			v.limit = 1
		}
	}
	g := around(dag.Node{Name: stepName(m.Name) + " by rows", Kind: "model", At: whole.At, Config: v}, v.inputs, v.outputs)
	g.Name = m.Name
	g.At = whole.At
	g.Hidden = true
	g.AllowUnderscore = true
	g.Isolated = whole.Isolated
	return g
}

// runsOnce reports whether the model, or a step of it, is rebound with pure: false.
func (m *Model) runsOnce() bool {
	if m.binding != nil && m.binding.Pure != nil && !*m.binding.Pure {
		return true
	}
	return slices.ContainsFunc(m.steps, func(s *step) bool { return s.model != nil && s.model.runsOnce() })
}

// view is the step that makes whole tensors of rows.
type view struct {
	m               *Model
	inputs, outputs []dag.Port
	limit           int  // the most rows in a call
	typed           bool // see Options.Typed
	plan            call
}

func (v *view) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	signature, open, err := v.m.called(ctx, site)
	signature.Inputs = v.inputs
	signature.Outputs = v.outputs
	signature.Open = func(ctx context.Context) (_ dag.Step, err error) {
		v.plan, err = open(ctx)
		v.plan = converting(v.plan, v.retype)
		if v.m.decoupled() {
			rowOf := func(port int, value tensor.Tensor) (tensor.Tensor, error) { return v.rowOf(port, value), nil }
			return responding(converting(call(v.one), rowOf)), err
		}
		return v, err
	}
	return signature, err
}

// retype gives an output its declared type. Numbers that this would change are passed on as they are, if nothing relies on it.
func (v *view) retype(port int, value tensor.Tensor) (tensor.Tensor, error) {
	out := v.m.outputs[port]
	converted, err := asDeclared(value, out.dims.DType)
	switch {
	case err == nil:
		return converted, nil
	case v.typed || value.DType().IsText() || out.dims.DType.IsText():
		return value, fmt.Errorf("output %q: %w", out.name, err)
	}
	return value, nil
}

func (v *view) one(ctx context.Context, req *dag.Request) (row dag.Row, err error) {
	inner := *req
	inner.Rows = dag.NewRows(1, len(v.inputs))
	column := make([]tensor.Tensor, len(req.Rows))
	for port, in := range v.m.inputs {
		for i := range column {
			column[i], err = conform(req.Rows[i].Values[port], in.dims, nil)
			if err != nil {
				return row, dag.Errorf(dag.Invalid, "input %q: %w", in.name, err)
			}
		}
		value := column[0]
		if !value.Absent() && v.m.maxBatch() > 0 {
			value, err = tensor.Stack(column...)
			if err != nil {
				return row, err
			}
		}
		inner.Rows[0].Values[port] = value
	}
	return v.plan(ctx, &inner)
}

// rowOf returns the answer of one row, given the whole tensor of a call that had no other.
// A Python model may give a row any number of answers along the batch axis, and then they are all its own.
func (v *view) rowOf(port int, value tensor.Tensor) tensor.Tensor {
	if v.m.maxBatch() > 0 && value.Rank() > v.m.outputs[port].dims.Rank() && value.Dim(0) == 1 {
		value = value.Index(0)
	}
	if v.outputs[port].Type.Rank() == 0 && value.Rank() == 1 && value.Len() == 1 {
		value = value.Index(0)
	}
	if value.DType().IsText() {
		if text, err := v2codec.Text(value); err == nil {
			return text
		}
	}
	return value
}

func (v *view) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	if req.Caller.Sequence.ID != "" && len(req.Rows) > 1 {
		return nil, dag.Errorf(dag.Invalid, "the request has %d rows, and a request of a sequence has one", len(req.Rows))
	}
	out := dag.NewRows(len(req.Rows), len(v.outputs))
	if len(out) == 1 {
		return out, v.answer(ctx, req, 0, out)
	}
	limit := v.limit
	if req.Scope.AtMostOnce {
		limit = 1
	}
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(callsAtOnce)
	for next := 0; next < len(out); {
		from := next
		first := req.Rows[next].Values
		for next++; next < min(len(out), from+limit) && slices.EqualFunc(first, req.Rows[next].Values, tensor.Tensor.SameShape); {
			next++
		}
		part := out[from:next]
		calls.Go(func() (err error) {
			defer dag.Recover(&err)
			return v.answer(ctx, req, from, part)
		})
	}
	return out, calls.Wait()
}

var errUneven = errors.New("the outputs have no row for each")

// answer fills some rows from one call. If that does not tell which row had what, each gets a call of its own.
func (v *view) answer(ctx context.Context, req *dag.Request, from int, out []dag.Row) error {
	inner := *req
	inner.Rows = req.Rows[from : from+len(out)]
	inner.Partial = false
	inner.Emit = nil
	inner.Caller.Admitted = req.Caller.Admitted || from > 0
	inner.Scope.SketchesWanted = false // a note on a shared call would have each of its rows run again
	whole, err := v.one(ctx, &inner)
	uneven := func(t tensor.Tensor) bool { return !t.Absent() && (t.Rank() == 0 || t.Dim(0) != len(out)) }
	if err == nil && len(out) > 1 && (whole.Notes != nil || slices.ContainsFunc(whole.Values, uneven)) {
		err = errUneven
	}
	switch code := dag.CodeOf(err); {
	case err == nil:
		for i := range out {
			for port, value := range whole.Values {
				if !value.Absent() && len(out) > 1 {
					value = value.Slice(0, i, i+1)
				}
				out[i].Notes = whole.Notes
				if !value.Absent() {
					out[i].Values[port] = v.rowOf(port, value)
				}
			}
		}
	case ctx.Err() != nil || code != dag.Invalid && code != dag.Internal && code != dag.TooLarge:
		return err
	case len(out) > 1:
		for i := range out {
			if err := v.answer(ctx, req, from+i, out[i:i+1]); err != nil {
				return err
			}
		}
	case req.Partial:
		out[0].Err = err
	default:
		return &dag.RowError{Row: from, Err: err}
	}
	return nil
}
