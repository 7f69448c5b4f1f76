package zeroshot

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/postprocess/classify"
	"github.com/tutti-gateway/tutti/tensor"
)

const multiLabelParameter = "multi_label"

// EntailmentKind is the step kind entailment.
var EntailmentKind = dag.Kind{
	Name: "entailment",
	Doc: "Ends [zero-shot classification](transformers.md#zero-shot-classification). It gathers an NLI model's `logits` for the " +
		"pieces that `hypotheses` made of `labels`. It gives the best `label` with its `score`, and `scores` in the order of the labels.",
	New: func() dag.Config { return &entailment{} },
}

type entailment struct {
	Entailment    int  `key:"entailment,required" min:"0" doc:"The index of the logit which says that the text entails the hypothesis."`
	Contradiction int  `key:"contradiction,required" min:"0" doc:"The index of the logit which says that it does not."`
	MultiLabel    bool `key:"multi_label" doc:"Scores each label by itself, as entailment against contradiction. Otherwise several labels' scores sum to 1. A request may set it under _parameters."`
}

func (e *entailment) Check(context.Context, *dag.Site) (dag.Signature, error) {
	if e.Entailment == e.Contradiction {
		return dag.Signature{}, dag.KeyErrorf("contradiction", "it is %d, as entailment is: expected another logit", e.Contradiction)
	}
	outputs := []dag.Port{
		{Name: "label", Type: tensor.TypeOf(tensor.String)},
		{Name: "score", Type: tensor.TypeOf(tensor.FP32)},
		{Name: "scores", Type: tensor.TypeOf(tensor.FP32, tensor.Variable)},
	}
	return dag.Signature{
		Inputs:  []dag.Port{{Name: "logits", Type: tensor.TypeOf(tensor.AnyNumber, tensor.Variable)}, labelsPort},
		Outputs: outputs,
		Flow:    dag.Gather,
		Traits:  dag.Traits{Parameters: []string{multiLabelParameter}},
		Bind: func(inputs []dag.Port) ([]dag.Port, error) {
			if classes := inputs[0].Type.Shape[0]; classes != tensor.Variable {
				return outputs, e.checkClasses(classes)
			}
			return outputs, nil
		},
		Open: dag.PerRow(e.run).Open,
	}, nil
}

func (e *entailment) checkClasses(classes int) error {
	if max(e.Entailment, e.Contradiction) >= classes {
		return dag.Errorf(dag.Invalid, "entailment is %d and contradiction is %d, and there are %d logits",
			e.Entailment, e.Contradiction, classes)
	}
	return nil
}

func (e *entailment) run(req *dag.Request, in dag.Row, out *dag.Row) error {
	multiLabel := e.MultiLabel
	if parameter := req.Parameters[multiLabelParameter]; parameter != nil {
		asked, isBool := parameter.(bool)
		if !isBool {
			return dag.Errorf(dag.Invalid, "parameter %q must be true or false", multiLabelParameter)
		}
		multiLabel = asked
	}
	if len(in.Pieces) == 0 {
		return errors.New("the model answered for none of the labels")
	}
	labels := tensor.Values[string](in.Pieces[0][1])
	if len(labels) != len(in.Pieces) { // a score would go to another's label
		return fmt.Errorf("there are %d labels, and the model answered for %d", len(labels), len(in.Pieces))
	}

	// A lone label has no others to be compared with.
	eachAlone := multiLabel || len(labels) == 1
	evidence, err := e.evidence(in.Pieces, eachAlone)
	if err != nil {
		return err
	}
	activate := classify.Softmax
	if eachAlone {
		activate = classify.Sigmoid
	}
	scores := tensor.Vector(activate(evidence)).Float32s()
	best := classify.Top(evidence, 1)[0]

	out.Values[0] = tensor.Scalar(labels[best])
	out.Values[1] = tensor.Scalar(scores[best])
	out.Values[2] = tensor.Vector(scores)
	return nil
}

// evidence returns each piece's logit of entailment. With eachAlone, that of contradiction is taken from it.
func (e *entailment) evidence(pieces [][]tensor.Tensor, eachAlone bool) ([]float64, error) {
	evidence := make([]float64, len(pieces))
	for i, piece := range pieces {
		logits := piece[0].Float64s()
		if err := e.checkClasses(len(logits)); err != nil {
			return nil, err
		}
		evidence[i] = logits[e.Entailment]
		if eachAlone {
			evidence[i] -= logits[e.Contradiction]
		}
	}
	if slices.ContainsFunc(evidence, math.IsNaN) {
		return nil, errors.New("a logit is NaN, so there is no best label")
	}
	return evidence, nil
}
