package repository

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/dag/retry"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/tensor"
)

// A model's row view is a second plan, for callers that send rows, such as /predict and the steps of a tutti file.
// Its one step stacks rows into whole tensors, calls the model's own plan, and cuts the answer into rows again.

// maxConcurrentCalls bounds the calls of the model that one request has under way.
const maxConcurrentCalls = 16

// rowViewGraph returns the graph of the model's row view, given the model's own graph.
func (m *Model) rowViewGraph(whole dag.Graph, typed bool) dag.Graph {
	config := &rowViewConfig{model: m, inputs: m.rowViewInputs(), typed: typed}
	for _, out := range m.outputs {
		config.outputs = append(config.outputs, dag.Port{Name: out.name, Type: rowType(out.dims)})
	}
	node := dag.Node{Name: stepName(m.Name) + " by rows", Kind: "model", At: whole.At, Config: config}
	g := oneStepGraph(node, config.inputs, config.outputs)
	g.Name = m.Name
	g.At = whole.At
	g.Hidden = true
	g.AllowUnderscore = true
	g.Isolated = whole.Isolated
	return g
}

func (m *Model) rowViewInputs() (ports []dag.Port) {
	required := slices.DeleteFunc(slices.Clone(m.inputs), func(in spec) bool { return in.optional })
	for _, in := range m.inputs {
		t := rowType(in.dims)
		// Many configs say -1 for what is one text. Beside other inputs, it may well be a list.
		isOnlyRequired := len(required) == 1 && !in.optional
		if t.DType.IsText() && isOnlyRequired && mayBeOneElement(t) {
			t.Shape = nil
		}
		ports = append(ports, dag.Port{Name: in.name, Type: t, Optional: in.optional})
	}
	return ports
}

// maxRowsPerCall returns how many rows the row view may stack into one call of the model.
func (m *Model) maxRowsPerCall() int {
	// Rows that share a call are run again by themselves if it fails.
	if m.atMostOnce() || m.decoupled() {
		return 1
	}
	// A row would be padded to the length of another.
	if slices.ContainsFunc(m.outputs, func(out spec) bool { return slices.Contains(out.dims.Shape, tensor.Variable) }) {
		return 1
	}
	return max(1, m.maxBatch())
}

// atMostOnce reports whether the model, or a step of it, is rebound with pure: false.
func (m *Model) atMostOnce() bool {
	if m.binding != nil && m.binding.Pure != nil && !*m.binding.Pure {
		return true
	}
	return m.anyMember((*Model).atMostOnce)
}

// hasShortQueue reports whether the calls of one request could fill the queue of the model, or of a step of it.
func (m *Model) hasShortQueue() bool {
	limit := m.Config.GetDynamicBatching().GetDefaultQueuePolicy().GetMaxQueueSize()
	if limit > 0 && limit < maxConcurrentCalls {
		return true
	}
	return m.anyMember((*Model).hasShortQueue)
}

// rowViewConfig is the dag.Config of a row view's step.
type rowViewConfig struct {
	model           *Model
	inputs, outputs []dag.Port
	typed           bool // see Options.Typed
}

func (c *rowViewConfig) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	m := c.model
	return m.adaptPlan(ctx, site, dag.Adapter{Inputs: c.inputs, Outputs: c.outputs}, func(plan oneRowStep) dag.Step {
		view := &rowView{
			rowViewConfig:  c,
			plan:           convertOutputs(plan, c.retype),
			maxRows:        m.maxRowsPerCall(),
			firstCallAlone: m.hasShortQueue(),
			budget:         retry.NewBudget(),
		}
		if !m.decoupled() {
			return view
		}
		toRow := func(port int, value tensor.Tensor) (tensor.Tensor, error) { return view.toRowValue(port, value), nil }
		return asDecoupled(convertOutputs(oneRowStep(view.callModel), toRow))
	})
}

// retype is the outputConverter that gives an output its declared type. Numbers that this would change are passed on
// as they are, if nothing relies on the type.
func (c *rowViewConfig) retype(port int, value tensor.Tensor) (tensor.Tensor, error) {
	out := c.model.outputs[port]
	converted, err := asDeclared(value, out.dims.DType)
	switch {
	case err == nil:
		return converted, nil
	case c.typed || value.DType().IsText() || out.dims.DType.IsText():
		return value, fmt.Errorf("output %q: %w", out.name, err)
	}
	return value, nil
}

// rowView is the opened step of a row view.
type rowView struct {
	*rowViewConfig
	plan    oneRowStep
	maxRows int // in one call of the plan
	// firstCallAlone makes a request's other calls wait for its first. Only the first can be refused for a full queue,
	// and the others must not be what fills it.
	firstCallAlone bool
	budget         *retry.Budget
}

// Run implements dag.Step. Neighbouring rows of the same shapes share a call.
func (v *rowView) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	if req.Caller.Sequence.ID != "" && len(req.Rows) > 1 {
		return nil, dag.Errorf(dag.Invalid, "the request has %d rows, and a request of a sequence has one", len(req.Rows))
	}
	answers := dag.NewRows(len(req.Rows), len(v.outputs))
	if len(answers) == 1 {
		return answers, v.answerRange(ctx, req, 0, answers)
	}

	maxRows := v.maxRows
	if req.Scope.AtMostOnce {
		maxRows = 1
	}
	next := 0
	if v.firstCallAlone && !req.Caller.Admitted && len(answers) > 0 {
		next = dag.CountStackable(req.Rows, maxRows)
		if err := v.answerRange(ctx, req, 0, answers[:next]); err != nil {
			return nil, err
		}
	}

	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(maxConcurrentCalls)
	for next < len(answers) {
		from := next
		next += dag.CountStackable(req.Rows[from:], maxRows)
		group := answers[from:next]
		calls.Go(func() (err error) {
			defer dag.Recover(&err)
			return v.answerRange(ctx, req, from, group)
		})
	}
	return answers, calls.Wait()
}

// answerRange fills the answers of the rows that start at from, with one call of the model. If that fails, it searches
// for the rows at fault.
func (v *rowView) answerRange(ctx context.Context, req *dag.Request, from int, answers []dag.Row) error {
	failure, err := v.tryRange(ctx, req, from, answers)
	if failure == nil {
		return err
	}
	search := retry.Search{
		Budget:  v.budget,
		Slots:   maxConcurrentCalls,
		Partial: req.Partial,
		Try: func(ctx context.Context, start, end int) (failure, err error) {
			return v.tryRange(ctx, req, from+start, answers[start:end])
		},
		Fail: func(start, end int, failure error) error {
			return failRange(req, from+start, answers[start:end], failure)
		},
	}
	return search.Run(ctx, 0, len(answers), failure)
}

// tryRange makes one call for some rows, and returns a failure of the model that one of them may have caused.
// If the model has not failed, and yet the rows cannot share a call, each gets a call of its own.
func (v *rowView) tryRange(ctx context.Context, req *dag.Request, from int, answers []dag.Row) (failure, err error) {
	subset := req.Range(from, from+len(answers))
	subset.Partial = false
	subset.Emit = nil
	subset.Caller.Admitted = req.Caller.Admitted || from > 0
	subset.Scope.SketchesWanted = false // a note on a shared call would have each of its rows run again
	whole, err := v.callModel(ctx, &subset.Request)
	modelFailed := err != nil && (retry.IsRefusal(err) || dag.CodeOf(err) == dag.Internal)
	if err == nil {
		err = v.splitAnswer(whole, answers)
	}

	switch {
	case err == nil:
		v.budget.Earn(len(answers))
		return nil, nil
	case ctx.Err() != nil || !retry.MayBeFaultOfRow(err):
		return nil, err
	case modelFailed || len(answers) == 1:
		return err, nil
	}
	for i := range answers {
		if err := v.answerRange(ctx, req, from+i, answers[i:i+1]); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// failRange gives an error to the rows that start at from or, unless the request is partial, returns it for the first.
func failRange(req *dag.Request, from int, answers []dag.Row, err error) error {
	if !req.Partial {
		return &dag.RowError{Row: from, Err: err}
	}
	for i := range answers {
		answers[i].Err = err
	}
	return nil
}

// callModel replaces a request's rows, which have the same shapes, with one row of whole tensors, and runs the model.
func (v *rowView) callModel(ctx context.Context, req *dag.Request) (_ dag.Row, err error) {
	whole := dag.NewRows(1, len(v.inputs))
	column := make([]tensor.Tensor, len(req.Rows))
	for port, in := range v.model.inputs {
		for i, row := range req.Rows {
			column[i], err = conform(row.Values[port], in.dims, nil)
			if err != nil {
				return dag.Row{}, dag.Errorf(dag.Invalid, "input %q: %w", in.name, err)
			}
		}
		if v.model.maxBatch() == 0 {
			whole[0].Values[port] = column[0]
			continue
		}
		if err := memory.Charge(ctx, dag.StackCost(column, v.inputs[port])); err != nil {
			return dag.Row{}, err
		}
		whole[0].Values[port], err = dag.Stack(column, v.inputs[port])
		if err != nil {
			return dag.Row{}, err
		}
	}
	req.Rows = whole
	return v.plan(ctx, req)
}

var errUneven = errors.New("the outputs have no row for each")

// splitAnswer gives each row of a call its part of the model's answer. It fails if several rows shared the call, and
// the answer has a note or an output with another number of rows.
func (v *rowView) splitAnswer(whole dag.Row, answers []dag.Row) error {
	shared := len(answers) > 1
	isUneven := func(value tensor.Tensor) bool {
		return !value.Absent() && (value.Rank() == 0 || value.Dim(0) != len(answers))
	}
	if shared && (whole.Notes != nil || slices.ContainsFunc(whole.Values, isUneven)) {
		return errUneven
	}
	for i := range answers {
		answers[i].Notes = whole.Notes
		for port, value := range whole.Values {
			if value.Absent() {
				continue
			}
			if shared { // the axis stays, so that a row gets the same shape as from a call of its own
				value = value.Slice(0, i, i+1)
			}
			answers[i].Values[port] = v.toRowValue(port, value)
		}
	}
	return nil
}

// toRowValue returns the output of one row, given the whole tensor of a call that had no other.
// A Python model may give a row any number of answers along the batch axis, and then they are all that row's.
func (v *rowView) toRowValue(port int, value tensor.Tensor) tensor.Tensor {
	hasBatchAxis := v.model.maxBatch() > 0 && value.Rank() > v.model.outputs[port].dims.Rank()
	if hasBatchAxis && value.Dim(0) == 1 {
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
