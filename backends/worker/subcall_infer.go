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

// maxCallRows bounds the rows of one subcall, since a tensor with no elements can claim any number.
const maxCallRows = 1 << 20

// inference runs a subcall's InferenceRequest on the plan of the model that it names.
type inference struct {
	subcall  *subcall
	process  *modelProcess // the one that asks
	message  wire.Message
	priority int
	callee   dag.Callee
}

// run returns the last answer. It sends the earlier ones of a stream itself.
func (in *inference) run(ctx context.Context, siblings siblings) wire.Message {
	meta := in.message.Meta
	last := wire.Message{Kind: wire.Answer, ID: in.message.ID, Flags: wire.Final}
	var err error
	in.callee, err = siblings.find(meta.Model, meta.Version)
	if err == nil {
		err = in.runCallee(ctx, &last)
	}
	if err != nil {
		return errorAnswer(in.message.ID, fmt.Errorf("model %q: %w", meta.Model, err))
	}
	return last
}

// runCallee runs the plan, and fills in the last answer.
func (in *inference) runCallee(ctx context.Context, last *wire.Message) (err error) {
	defer dag.Recover(&err)
	switch {
	case in.subcall.depth > maxDepth:
		return dag.Errorf(dag.Invalid, "models call each other deeper than the limit of %d", maxDepth)
	case in.callee.Plan.Decoupled() && !in.message.Meta.Decoupled:
		return dag.Errorf(dag.Invalid, "it is decoupled, so call it with decoupled=True")
	}

	req, err := in.newRequest()
	if err != nil {
		return err
	}
	if in.message.Meta.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, in.message.Meta.Timeout.Duration())
		defer cancel()
	}

	if in.message.Meta.Decoupled && in.callee.Plan.Streams() {
		return in.stream(ctx, req, last)
	}
	rows, err := in.callee.Plan.Run(ctx, req)
	if err != nil {
		return err
	}
	last.Tensors, err = in.stackOutputs(rows)
	return err
}

// newRequest converts the subcall's InferenceRequest.
func (in *inference) newRequest() (req *dag.Request, err error) {
	meta := in.message.Meta
	req = &dag.Request{Caller: dag.Caller{RequestID: meta.ID, Admitted: true, Priority: in.priority}}
	if meta.Sequence != "" {
		req.Caller.Sequence = dag.Sequence{
			ID:    meta.Sequence,
			Start: meta.Flags&sequenceStart != 0,
			End:   meta.Flags&sequenceEnd != 0,
		}
	}
	if meta.Parameters != "" {
		if err := json.Unmarshal([]byte(meta.Parameters), &req.Parameters); err != nil {
			return nil, dag.Errorf(dag.Invalid, "parameters: %w", err)
		}
	}
	if len(meta.Outputs) > 0 {
		req.Outputs, err = in.callee.Plan.Want(meta.Outputs)
		if err != nil {
			return nil, err
		}
	}
	req.Rows, err = in.inputRows()
	if err != nil {
		return nil, err
	}
	return req, nil
}

// inputRows returns the rows that the subcall's tensors make.
func (in *inference) inputRows() ([]dag.Row, error) {
	count := 1
	if !in.callee.Unsplit && len(in.message.Tensors) > 0 && in.message.Tensors[0].Value.Rank() > 0 {
		count = in.message.Tensors[0].Value.Dim(0)
	}
	if count == 0 || count > maxCallRows {
		return nil, dag.Errorf(dag.Invalid, "the batch has %d rows, and must have from 1 to %d", count, maxCallRows)
	}

	ports := in.callee.Plan.Inputs()
	rows := dag.NewRows(count, len(ports))
	for _, t := range in.message.Tensors {
		port := portNamed(ports, t.Name)
		if port < 0 {
			names := make([]string, len(ports))
			for i := range ports {
				names[i] = ports[i].Name
			}
			return nil, dag.Errorf(dag.Invalid, "%s", suggest.Unknown("input", t.Name, names))
		}
		if err := in.splitInput(t.Value, rows, port); err != nil {
			return nil, dag.Errorf(dag.Invalid, "input %q: %w", t.Name, err)
		}
	}
	return rows, nil
}

// splitInput gives each row its part of an input. It is as strict as the v2 doors, where splitOutput is lenient, since
// Triton checks a model's requests as it does a client's.
func (in *inference) splitInput(value tensor.Tensor, rows []dag.Row, port int) (err error) {
	want := in.callee.Plan.Inputs()[port].Type
	if value.DType().IsText() && want.DType.IsText() {
		value, err = Retype(value, want.DType)
		if err != nil {
			return err
		}
	}
	if in.callee.Unsplit {
		rows[0].Values[port] = unwrapScalar(value, want)
		return nil
	}

	if !dag.SplitInto(rows, port, value) {
		return fmt.Errorf("expected a first axis of %d, for the batch, but got %s", len(rows), value)
	}
	for _, row := range rows {
		row.Values[port] = unwrapScalar(row.Values[port], want)
		if !want.Holds(row.Values[port]) {
			return fmt.Errorf("expected %s after the batch axis, but got %s", want, value)
		}
	}
	return nil
}

// unwrapScalar makes a value of the shape [1] a scalar, if a scalar is wanted.
func unwrapScalar(value tensor.Tensor, want tensor.Type) tensor.Tensor {
	wantsScalar := !want.AnyRank && want.Rank() == 0
	if wantsScalar && value.Rank() == 1 && value.Len() == 1 {
		return value.Index(0)
	}
	return value
}

// stackOutputs returns the outputs that every row has, as the v2 doors shape them.
func (in *inference) stackOutputs(rows []dag.Row) (tensors []wire.Tensor, _ error) {
	for port, out := range in.callee.Plan.Outputs() {
		column, err := evenColumn(rows, port, out)
		if err != nil {
			return nil, err
		}
		if column[0].Absent() {
			continue
		}
		shape := column[0].Shape()
		if !in.callee.Unsplit {
			if len(shape) == 0 {
				shape = []int{1}
			}
			shape = slices.Insert(shape, 0, len(rows))
		}
		if len(shape) > tensor.MaxRank {
			return nil, errors.New("an output has too many axes")
		}
		tensors = append(tensors, wire.Tensor{Name: out.Name, Rows: column, Shape: shape})
	}
	return tensors, nil
}

// evenColumn returns each row's value of an output, all of one shape. If the shapes differ and the port has a Padding,
// as a tokenizer's has, the values are padded to the longest. Otherwise nothing is copied.
func evenColumn(rows []dag.Row, port int, out dag.Port) ([]tensor.Tensor, error) {
	column := dag.Column(rows, port)
	odd := dag.FirstUneven(column)
	if odd < 0 {
		return column, nil
	}
	if out.Padding != nil {
		if padded, err := dag.Stack(column, out); err == nil {
			return padded.Split(), nil
		}
	}
	return nil, dag.Errorf(dag.Invalid, "output %q is %s in one row and %s in another, which make no tensor: send one row at a time",
		out.Name, column[0], column[odd])
}

// stream sends an answer whenever every row has a chunk for it.
func (in *inference) stream(ctx context.Context, req *dag.Request, last *wire.Message) error {
	pending := make([][]dag.Row, len(req.Rows)) // by row, the chunks that are not yet sent
	waiting := len(req.Rows)                    // the rows that have no such chunk
	sent := false
	req.ChunksOnly = in.callee.Plan.Decoupled()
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
		tensors, err := in.stackOutputs(rows)
		if err != nil {
			return err
		}
		sent = true
		in.process.writeSide(wire.Message{Kind: wire.Answer, ID: in.message.ID, Tensors: tensors})
		return nil
	}

	if _, err := dag.Stream(ctx, in.callee.Plan, req); err != nil {
		return err
	}
	if waiting < len(pending) {
		return dag.Errorf(dag.Invalid, "its rows got different numbers of responses, which make no tensors: send one row at a time")
	}
	if sent && !in.subcall.endsEmpty.Load() {
		last.Flags |= wire.Empty
	}
	return nil
}
