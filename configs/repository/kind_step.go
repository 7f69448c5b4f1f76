package repository

import (
	"context"
	"fmt"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// kindStep runs a kind's step on rows of a model's tensors.
type kindStep struct {
	*kindAdapter
	inner dag.Step
}

// wrap returns the step that has the model's ports, given the kind's opened step.
func (a *kindAdapter) wrap(inner dag.Step) dag.Step { return &kindStep{kindAdapter: a, inner: inner} }

func (s *kindStep) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	answers := dag.NewRows(len(req.Rows), len(s.outputs))
	// A refused row gets its error and the others still run, even if the caller has no use for them.
	tolerant := *req
	tolerant.Partial = true
	accepted, _ := tolerant.Convert(answers, len(s.inputs), s.toKindInputs) // it cannot fail for a Partial request
	accepted.Partial = req.Partial
	accepted.Outputs = s.wantedOfKind(req.Outputs)
	if emit := accepted.Emit; emit != nil {
		accepted.Emit = func(row int, values []tensor.Tensor) error {
			chunk := make([]tensor.Tensor, len(s.outputs))
			if err := s.toModelOutputs(values, chunk, req.Outputs); err != nil {
				return err
			}
			return emit(row, chunk)
		}
	}

	rows, err := accepted.Run(ctx, s.inner)
	if err != nil {
		return nil, err
	}
	for i, row := range rows {
		answer := &answers[accepted.Origin(i)]
		answer.Notes = row.Notes
		answer.Err = row.Err
		if row.Err == nil {
			answer.Err = s.toModelOutputs(row.Values, answer.Values, req.Outputs)
		}
	}
	return answers, nil
}

// wantedOfKind translates a Request.Outputs from the model's outputs to the kind's.
func (s *kindStep) wantedOfKind(wanted []bool) []bool {
	ofKind := make([]bool, len(s.kind.Outputs))
	for i, source := range s.outputSources {
		if source >= 0 && wanted[i] {
			ofKind[source] = true
		}
	}
	return ofKind
}

// toKindInputs converts a row of the model's inputs into a row of the kind's.
func (s *kindStep) toKindInputs(values, into []tensor.Tensor) (err error) {
	for i, source := range s.inputSources {
		if source < 0 {
			continue
		}
		into[i], err = conform(values[source], s.inputs[i].Type, nil)
		if err != nil {
			return dag.Errorf(dag.Invalid, "input %q: %w", s.inputs[i].Name, err)
		}
		port := &s.kind.Inputs[i]
		leftOut := port.Optional && into[i].Absent()
		if !leftOut && !port.Type.Holds(into[i]) {
			return dag.Errorf(dag.Invalid, "input %q: expected %s, but got %s", s.inputs[i].Name, port.Type, into[i])
		}
	}
	return nil
}

// toModelOutputs converts a row of the kind's outputs into the wanted outputs of the model.
func (s *kindStep) toModelOutputs(values, into []tensor.Tensor, wanted []bool) (err error) {
	for i, source := range s.outputSources {
		if source < 0 || !wanted[i] {
			continue
		}
		into[i], err = conform(values[source], s.outputs[i].Type, s.outputs[i].Padding)
		if err != nil {
			return fmt.Errorf("output %q: %w", s.outputs[i].Name, err)
		}
	}
	return nil
}
