// Package zeroshot classifies a text by labels that come with the request, with a model for natural language inference (NLI).
//
// The kind hypotheses makes a sentence of each label. The model says whether the text entails each sentence, and the kind
// entailment takes its logits to the labels' scores.
package zeroshot

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

const (
	// DefaultTemplate is that of the zero-shot pipeline in transformers.
	DefaultTemplate = "This example is {}."

	templateParameter = "hypothesis_template"
	maxTemplateBytes  = 4096
)

// HypothesesKind is the step kind hypotheses.
var HypothesesKind = dag.Kind{
	Name: "hypotheses",
	Doc: "Begins [zero-shot classification](transformers.md#zero-shot-classification). It takes `labels`, and fans the row out " +
		"into a piece for each, whose `hypothesis` is the template with that label in it. " +
		"A label never becomes a tokenizer's [control token](tokenizers.md#control-tokens-in-users-text).",
	New: func() dag.Config { return &hypotheses{Template: DefaultTemplate, MaxLabels: 1000} },
}

type hypotheses struct {
	Template  string `key:"hypothesis_template" doc:"A sentence with {} in the place of the label. For a plain brace, write two. A request may set it under _parameters."`
	MaxLabels int    `key:"max_labels" min:"1" max:"4096" doc:"The most labels in a row. The model reads the text once for each."`

	parsed template
}

var labelsPort = dag.Port{Name: "labels", Type: tensor.TypeOf(tensor.String, tensor.Variable)}

func (h *hypotheses) Check(context.Context, *dag.Site) (_ dag.Signature, err error) {
	h.parsed, err = parseTemplate(h.Template)
	if err != nil {
		return dag.Signature{}, dag.KeyErrorf(templateParameter, "it %w", err)
	}
	h.parsed.isTrusted = true
	return dag.Signature{
		Inputs:  []dag.Port{labelsPort},
		Outputs: []dag.Port{{Name: "hypothesis", Type: tensor.TypeOf(tensor.String)}},
		Flow:    dag.FanOut,
		Traits:  dag.Traits{Parameters: []string{templateParameter}},
		Hooks:   dag.Hooks{MakesMarks: true},
		Open:    dag.PerRow(h.run).Open,
	}, nil
}

func (h *hypotheses) run(req *dag.Request, in dag.Row, out *dag.Row) error {
	labels := tensor.Values[string](in.Values[0])
	if len(labels) == 0 {
		return dag.Errorf(dag.Invalid, "there are no labels: send at least one")
	}
	if len(labels) > h.MaxLabels {
		return dag.Errorf(dag.TooLarge, "there are %d labels, and the limit is %d (the step's max_labels)", len(labels), h.MaxLabels)
	}
	t, err := h.templateFor(req.Parameters[templateParameter])
	if err != nil {
		return dag.Errorf(dag.Invalid, "parameter %q %w", templateParameter, err)
	}
	if err := req.Charge(in.Values[0].Footprint() + len(labels)*(len(t.before)+len(t.after))); err != nil {
		return err
	}

	for i, piece := range dag.NewRows(len(labels), 1) {
		piece.Values[0] = t.fill(labels[i], req.Scope.MarksWanted)
		out.Pieces = append(out.Pieces, piece.Values)
	}
	return nil
}

// templateFor returns the template that a request's parameter gives, or the step's own if that is nil.
func (h *hypotheses) templateFor(parameter any) (template, error) {
	if parameter == nil {
		return h.parsed, nil
	}
	text, isText := parameter.(string)
	if !isText {
		return template{}, errors.New("must be a string")
	}
	return parseTemplate(text)
}

// A template is the text on either side of a label.
type template struct {
	before, after string
	// isTrusted says that the template is the config's, and so may spell control tokens. A caller's may not.
	isTrusted bool
}

var errBraces = errors.New("must have {} once, in the place of the label, and {{ or }} for any other brace")

// parseTemplate reads a format string of Python that has one field. Its error quotes none of the text, and continues a
// sentence that begins with the template's name.
func parseTemplate(text string) (template, error) {
	if len(text) > maxTemplateBytes {
		return template{}, fmt.Errorf("has %d bytes, and the limit is %d", len(text), maxTemplateBytes)
	}
	var sides []string
	var side strings.Builder
	for at := 0; at < len(text); at++ {
		switch text[at:min(at+2, len(text))] {
		case "{}":
			sides = append(sides, side.String())
			side.Reset()
			at++
		case "{{", "}}":
			side.WriteByte(text[at])
			at++
		default:
			if text[at] == '{' || text[at] == '}' {
				return template{}, errBraces
			}
			side.WriteByte(text[at])
		}
	}
	if len(sides) != 1 {
		return template{}, errBraces
	}
	return template{before: sides[0], after: side.String()}, nil
}

// fill returns a label's hypothesis. Its marks tell a tokenizer where control tokens may be.
func (t template) fill(label string, marked bool) tensor.Tensor {
	text := t.before + label + t.after
	if !marked {
		return tensor.Scalar(text)
	}
	marks := &tensor.Marks{}
	for _, side := range [][2]int{{0, len(t.before)}, {len(text) - len(t.after), len(text)}} {
		if t.isTrusted && side[0] < side[1] {
			marks.Own = append(marks.Own, side)
		}
	}
	return tensor.Scalar(text).WithMarks(marks)
}
