package scaffold

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/userfile/document"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
	"github.com/tutti-gateway/tutti/tensor"
)

// The names that transformers and sentence-transformers give to a model's tensors.
const (
	inputIDs       = "input_ids"
	positionIDs    = "position_ids"
	pixelValues    = "pixel_values"
	hiddenState    = "last_hidden_state"
	sentenceVector = "sentence_embedding"
	logits         = "logits"
	startLogits    = "start_logits"
	endLogits      = "end_logits"
)

// tokenInputs map the names that exports have for their inputs to the tokenizer's outputs.
var tokenInputs = map[string]string{
	inputIDs:         inputIDs,
	"input_word_ids": inputIDs,
	"attention_mask": "attention_mask",
	"input_mask":     "attention_mask",
	"token_type_ids": "token_type_ids",
	"input_type_ids": "token_type_ids",
	"segment_ids":    "token_type_ids",
}

// An export is a model's ONNX file, and how it is wired.
type export struct {
	file            string
	inputs, outputs []dag.Port

	tokenType tensor.DType      // of the tokenizer's outputs
	before    steps             // the steps that make the inputs that the tokenizer does not give
	wires     mapping           // the sources of the inputs that are not wired by name
	renamed   map[string]string // the file's names for its outputs, by the usual names
}

// readExport asks the onnx kind for the file's signature. rowShape is that of one row of each input.
func readExport(ctx context.Context, encoder modelconfig.Folder, file string, rowShape []int, kinds []dag.Kind) (*export, error) {
	index := slices.IndexFunc(kinds, func(kind dag.Kind) bool { return kind.Name == "onnx" })
	if index < 0 {
		return nil, fmt.Errorf("%s needs the kind onnx, which this program lacks", file)
	}
	config := kinds[index].New()
	for _, field := range document.Fields(config) {
		if field.Key == "model" {
			field.Value.SetString(encoder.Join(file))
		}
	}
	signature, err := config.Check(ctx, &dag.Site{Files: encoder.Files, Name: "model", CheckOnly: true})
	if err != nil {
		return nil, err
	}

	// The outputs get their shapes from what is wired, so each input is offered a row as the written steps give it.
	given := slices.Clone(signature.Inputs)
	for i, port := range given {
		given[i].Type = tensor.TypeOf(port.Type.DType, rowShape...)
		if port.Optional && tokenInputs[port.Name] == "" {
			given[i].Type = tensor.Type{}
		}
	}
	outputs, err := signature.Bind(given)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return &export{file: file, inputs: signature.Inputs, outputs: outputs, renamed: map[string]string{}}, nil
}

// pools reports whether the export holds all modules of a sentence-transformers model.
func (e *export) pools() bool { return hasPort(e.outputs, sentenceVector) }

func hasPort(ports []dag.Port, name string) bool {
	return slices.ContainsFunc(ports, func(port dag.Port) bool { return port.Name == name })
}

// wireExport matches the export's inputs and outputs to the steps around it.
func (d *description) wireExport() error {
	e := d.export
	if d.head != modelconfig.ImageClassification {
		if err := e.wireTokens(d.Common); err != nil {
			return err
		}
	} else if len(e.inputs) == 1 && e.inputs[0].Name != pixelValues {
		e.wires = pairs(e.inputs[0].Name, "pixels."+pixelValues)
	}

	switch d.head {
	case modelconfig.Embedding:
		return d.wireEmbedding()
	case modelconfig.TokenClassification:
		return e.findOutputs([]string{logits}, tensor.Variable, len(d.labels))
	case modelconfig.QuestionAnswering:
		return e.findOutputs([]string{startLogits, endLogits}, tensor.Variable)
	default:
		return e.findOutputs([]string{logits}, len(d.labels))
	}
}

// wireEmbedding finds the output to pool. If the export has none but pools by itself, its own vector is used.
func (d *description) wireEmbedding() error {
	e := d.export
	if d.Pooling == "" {
		return nil
	}
	if hasPort(e.outputs, "token_embeddings") && !hasPort(e.outputs, hiddenState) {
		e.renamed[hiddenState] = "token_embeddings"
		return nil
	}
	err := e.findOutputs([]string{hiddenState}, tensor.Variable, cmp.Or(d.Width, tensor.Variable))
	if err != nil && e.pools() && d.Found {
		d.Pooling = ""
		return nil
	}
	return err
}

// wireTokens gives each of the export's inputs its source, and adds the steps that cast or compute some of them.
func (e *export) wireTokens(model modelconfig.Common) error {
	index := slices.IndexFunc(e.inputs, func(port dag.Port) bool { return tokenInputs[port.Name] == inputIDs })
	if index < 0 {
		return fmt.Errorf("its inputs are %s, and none is named %s", describePorts(e.inputs), inputIDs)
	}
	e.tokenType = tensor.Int64
	if e.inputs[index].Type.DType == tensor.Int32 {
		e.tokenType = tensor.Int32
	}

	for _, port := range e.inputs {
		role := tokenInputs[port.Name]
		dtype := port.Type.DType
		switch {
		case port.Name == positionIDs:
			e.before = append(e.before, step("positions", "expr", "expr", positionsExpr(model), "type", dtype.String()+"[-1]"))
			e.wires = e.wires.with(port.Name, "positions.output", "")
		case role == "" && port.Optional:
			continue
		case role == "":
			return fmt.Errorf("its input %.80q is none of input_ids, attention_mask, token_type_ids and position_ids", port.Name)
		case dtype != e.tokenType:
			name := "cast_" + role
			e.before = append(e.before, step(name, "cast", "to", dtype.String(), "inputs", pairs("input", "tokens."+role)))
			e.wires = e.wires.with(port.Name, name+".output", "")
		case role != port.Name:
			e.wires = e.wires.with(port.Name, "tokens."+role, "")
		}
	}
	return nil
}

// positionsExpr returns an expression for the positions that transformers gives to a row's tokens.
func positionsExpr(model modelconfig.Common) string {
	first := model.FirstPosition()
	if first == 0 {
		return "0..len(tokens.input_ids) - 1"
	}
	// These models count on from the id of their padding token, and skip that token wherever a text spells it.
	return fmt.Sprintf("let ids = tokens.input_ids; let places = 0..len(ids) - 1; let pads = filter(places, ids[#] == %d); "+
		"map(places, let i = #; ids[i] == %[1]d ? %[1]d : %d + i - count(pads, # < i))", first-1, first)
}

// findOutputs finds the outputs that are usually called names. Under other names, they must be the only ones of their shape.
func (e *export) findOutputs(names []string, shape ...int) error {
	isMissing := func(name string) bool { return !hasPort(e.outputs, name) }
	if !slices.ContainsFunc(names, isMissing) {
		return nil
	}

	var fitting []string
	for _, port := range e.outputs {
		// The logits of a language model have an axis of tokens too, and must not be taken for its hidden state.
		if port.Name == logits && names[0] == hiddenState {
			continue
		}
		if isFloatOfShape(port.Type, shape) {
			fitting = append(fitting, port.Name)
		}
	}
	if len(fitting) != len(names) {
		return fmt.Errorf("its outputs are %s, expected %s, or else exactly %d of the type %s",
			describePorts(e.outputs), strings.Join(names, " and "), len(names), tensor.TypeOf(tensor.FP32, shape...))
	}

	// transformers returns the start before the end, which holds unless the names say otherwise.
	if len(fitting) == 2 && strings.Contains(strings.ToLower(fitting[1]), "start") {
		slices.Reverse(fitting)
	}
	for i, name := range names {
		e.renamed[name] = fitting[i]
	}
	return nil
}

// isFloatOfShape reports whether a type holds floats and may have the given shape.
func isFloatOfShape(t tensor.Type, shape []int) bool {
	sameSize := func(a, b int) bool { return a == b || a == tensor.Variable || b == tensor.Variable }
	if !t.DType.IsFloat() {
		return false
	}
	return t.AnyRank || slices.EqualFunc(t.Shape, shape, sameSize)
}

func describePorts(ports []dag.Port) string {
	var texts []string
	for _, port := range ports {
		texts = append(texts, fmt.Sprintf("%.80q (%s)", port.Name, port.Type))
	}
	return fmt.Sprintf("%.600s", strings.Join(texts, ", "))
}
