package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/backends/worker/internal/wire"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/tensor"
)

// invocation runs a job's InferenceRequest on a plan.
type invocation struct {
	*job
	*child
	wire.Message
	siblings siblings
	priority int
	callee   dag.Callee
}

// run returns the last answer. It sends the earlier ones itself.
func (v *invocation) run(ctx context.Context) wire.Message {
	if v.Meta.Action != "" {
		return v.siblings.answer(v.Message)
	}
	var err error
	v.callee, err = v.siblings.find(v.Meta.Model, v.Meta.Version)
	last := wire.Message{Kind: wire.Answer, ID: v.ID, Flags: wire.Final}
	if err == nil {
		err = v.call(ctx, &last)
	}
	if err != nil {
		return valueAnswer(v.ID, 0, fmt.Errorf("model %q: %w", v.Meta.Model, err))
	}
	return last
}

func (v *invocation) call(ctx context.Context, last *wire.Message) (err error) {
	defer dag.Recover(&err)
	switch {
	case v.depth > maxDepth:
		return dag.Errorf(dag.Invalid, "models call each other deeper than the limit of %d", maxDepth)
	case v.callee.Plan.Decoupled() && !v.Meta.Decoupled:
		return dag.Errorf(dag.Invalid, "it is decoupled, so call it with decoupled=True")
	}
	req, err := v.request()
	if err != nil {
		return err
	}
	if v.Meta.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, v.Meta.Timeout.Duration())
		defer cancel()
	}
	if v.Meta.Decoupled && v.callee.Plan.Streams() {
		return v.stream(ctx, req, last)
	}
	rows, err := v.callee.Plan.Run(ctx, req)
	if err == nil {
		last.Tensors, err = v.stack(rows)
	}
	return err
}

func (v *invocation) request() (req *dag.Request, err error) {
	meta := v.Meta
	ports := v.callee.Plan.Inputs()
	req = &dag.Request{Caller: dag.Caller{RequestID: meta.ID, Admitted: true, Priority: v.priority}}
	if meta.Sequence != "" {
		req.Caller.Sequence = dag.Sequence{ID: meta.Sequence, Start: meta.Flags&sequenceStart != 0, End: meta.Flags&sequenceEnd != 0}
	}
	if meta.Parameters != "" {
		if err := json.Unmarshal([]byte(meta.Parameters), &req.Parameters); err != nil {
			return nil, dag.Errorf(dag.Invalid, "parameters: %w", err)
		}
	}
	if len(meta.Outputs) > 0 {
		req.Outputs, err = v.callee.Plan.Want(meta.Outputs)
		if err != nil {
			return nil, err
		}
	}
	count := 1
	if !v.callee.Unsplit && len(v.Tensors) > 0 && v.Tensors[0].Value.Rank() > 0 {
		count = v.Tensors[0].Value.Dim(0)
	}
	if count == 0 || count > maxCallRows {
		return nil, dag.Errorf(dag.Invalid, "the batch has %d rows, and must have from 1 to %d", count, maxCallRows)
	}
	req.Rows = dag.NewRows(count, len(ports))
	for _, t := range v.Tensors {
		port := portNamed(ports, t.Name)
		if port < 0 {
			names := make([]string, len(ports))
			for i := range ports {
				names[i] = ports[i].Name
			}
			return nil, dag.Errorf(dag.Invalid, "%s", suggest.Unknown("input", t.Name, names))
		}
		if err := v.split(t.Value, req.Rows, port); err != nil {
			return nil, dag.Errorf(dag.Invalid, "input %q: %w", t.Name, err)
		}
	}
	return req, nil
}

// maxCallRows bounds the rows of one call, since a tensor with no elements can claim any number.
const maxCallRows = 1 << 20

// split is as strict as the v2 doors are, where deal is lenient. Triton checks a model's requests as a client's.
func (v *invocation) split(value tensor.Tensor, rows []dag.Row, port int) (err error) {
	want := v.callee.Plan.Inputs()[port].Type
	batched := !v.callee.Unsplit
	if value.DType().IsText() && want.DType.IsText() {
		value, err = Retype(value, want.DType)
		if err != nil {
			return err
		}
	}
	if batched && (value.Rank() == 0 || value.Dim(0) != len(rows)) {
		return fmt.Errorf("expected a first axis of %d, for the batch, but got %s", len(rows), value)
	}
	for i := range rows {
		row := value
		if batched {
			row = value.Index(i)
		}
		if !want.AnyRank && want.Rank() == 0 && row.Rank() == 1 && row.Len() == 1 {
			row = row.Index(0)
		}
		rows[i].Values[port] = row
		if !want.Holds(row) && batched {
			return fmt.Errorf("expected %s after the batch axis, but got %s", want, value)
		}
	}
	return nil
}

// stack returns the outputs that every row has, as the v2 doors shape them.
func (v *invocation) stack(rows []dag.Row) (tensors []wire.Tensor, _ error) {
	for port, out := range v.callee.Plan.Outputs() {
		t := wire.Tensor{Name: out.Name, Rows: make([]tensor.Tensor, len(rows))}
		for i, row := range rows {
			t.Rows[i] = row.Values[port]
		}
		pad(t.Rows, out.Padding)
		for i := range rows {
			if !t.Rows[i].SameShape(t.Rows[0]) {
				return nil, dag.Errorf(dag.Invalid, "output %q is %s in one row and %s in another, which make no tensor: send one row at a time",
					out.Name, t.Rows[0], t.Rows[i])
			}
		}
		if t.Rows[0].Absent() {
			continue
		}
		t.Shape = t.Rows[0].Shape()
		if len(t.Shape) == 0 && !v.callee.Unsplit {
			t.Shape = []int{1}
		}
		if !v.callee.Unsplit {
			t.Shape = slices.Insert(t.Shape, 0, len(rows))
		}
		if len(t.Shape) > tensor.MaxRank {
			return nil, errors.New("an output has too many axes")
		}
		tensors = append(tensors, t)
	}
	return tensors, nil
}

// pad lengthens the rows of a tokenizer to the longest. It leaves any others as they are.
func pad(rows []tensor.Tensor, padding *dag.Padding) {
	if padding == nil || len(rows) == 1 || rows[0].Absent() {
		return
	}
	filler, _ := tensor.Scalar(padding.Value).Cast(rows[0].DType()) // without one, no row is padded
	if padded, err := tensor.StackPadded(filler, rows...); err == nil {
		copy(rows, padded.Split())
	}
}

// stream sends an answer whenever every row has a piece for it.
func (v *invocation) stream(ctx context.Context, req *dag.Request, last *wire.Message) error {
	pending := make([][]dag.Row, len(req.Rows))
	waiting := len(req.Rows)
	sent := false
	req.ChunksOnly = v.callee.Plan.Decoupled()
	req.Emit = func(row int, values []tensor.Tensor) error {
		pending[row] = append(pending[row], dag.Row{Values: slices.Clone(values)})
		if len(pending[row]) == 1 {
			waiting--
		}
		if waiting > 0 {
			return nil
		}
		rows := make([]dag.Row, len(pending))
		for i := range pending {
			rows[i] = pending[i][0]
			pending[i] = pending[i][1:]
			if len(pending[i]) == 0 {
				waiting++
			}
		}
		tensors, err := v.stack(rows)
		if err == nil {
			sent = true
			v.tell(wire.Message{Kind: wire.Answer, ID: v.ID, Tensors: tensors})
		}
		return err
	}
	if _, err := dag.Stream(ctx, v.callee.Plan, req); err != nil {
		return err
	}
	if waiting < len(pending) {
		return dag.Errorf(dag.Invalid, "its rows got different numbers of responses, which make no tensors: send one row at a time")
	}
	if sent && !v.endsEmpty.Load() {
		last.Flags |= wire.Empty
	}
	return nil
}
