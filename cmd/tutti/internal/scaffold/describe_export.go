package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
	"github.com/tutti-gateway/tutti/tensor"
)

// The names that transformers and sentence-transformers give to a model's tensors.
const (
	inputIDs       = "input_ids"
	positionIDs    = "position_ids"
	pixelValues    = "pixel_values"
	hiddenState    = "last_hidden_state"
	tokenVectors   = "token_embeddings"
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

// usualOutputs are the names of the outputs of each head, and of what comes with them. None is taken for another.
var usualOutputs = []string{hiddenState, tokenVectors, sentenceVector, "pooler_output", logits, startLogits, endLogits}

// paddedSafely are the families in which padding that is masked changes no answer. In others it may reach a text's last
// token, as in MobileBERT, or be taken for that token, as by a decoder's classifier.
var paddedSafely = []string{
	"albert", "bert", "camembert", "data2vec-text", "deberta", "deberta-v2", "distilbert", "electra", "modernbert", "mpnet",
	"new", "nomic_bert", "rembert", "roberta", "roformer", "xlm-roberta",
}

// An export is a model's ONNX file, and how it is wired.
type export struct {
	onnx.Inspection
	file string

	outputs   []dag.Port        // with the types of one row
	tokenType tensor.DType      // of the tokenizer's outputs
	before    steps             // the steps that make the inputs that the tokenizer does not give
	wires     mapping           // the sources of the inputs that are not wired by name
	renamed   map[string]string // the file's names for its outputs, by the usual names
	padTo     int               // the only number of tokens that the file takes, or 0
	unbatched bool              // each row needs a call of its own
}

// readExport reads the signature of one of the encoder's files.
func readExport(ctx context.Context, encoder modelconfig.Folder, file string) (*export, error) {
	model, err := onnx.Inspect(ctx, encoder.Files, encoder.Join(file))
	if err != nil {
		return nil, err
	}
	return &export{Inspection: model, file: file, renamed: map[string]string{}}, nil
}

// gives reports whether the export has an output.
func (e *export) gives(name string) bool {
	return slices.ContainsFunc(e.Outputs, func(output batch.Tensor) bool { return output.Name == name })
}

// pools reports whether the export holds all modules of a sentence-transformers model.
func (e *export) pools() bool { return e.gives(sentenceVector) }

// step returns the step that runs the export.
func (e *export) step(encoder modelconfig.Folder) mapping {
	model := step("model", "onnx", "model", encoder.Join(e.file))
	if e.unbatched {
		model = model.with("batch", false, "In this family, padding may change a text's answer.")
	}
	if len(e.wires) > 0 {
		model = model.with("inputs", e.wires, "")
	}
	return model
}

// wireExport matches the export's inputs and outputs to the steps around it.
func (d *description) wireExport() error {
	e := d.export
	if err := d.wireInputs(); err != nil {
		return err
	}
	switch d.head {
	case modelconfig.Embedding:
		return d.wireEmbedding()
	case modelconfig.TokenClassification:
		return e.findOutputs([]string{logits}, tensor.Variable, len(d.labels))
	case modelconfig.QuestionAnswering:
		return e.findOutputs([]string{startLogits, endLogits}, tensor.Variable)
	case modelconfig.SequenceClassification, modelconfig.ImageClassification:
		return e.findOutputs([]string{logits}, len(d.labels))
	}
	return errors.New("this use of a model is implemented only for safetensors")
}

// wireInputs gives each input its source, from which the outputs get their shapes.
func (d *description) wireInputs() (err error) {
	e := d.export
	rowShape := []int{tensor.Variable}
	if d.head == modelconfig.ImageClassification {
		rowShape = []int{tensor.Variable, tensor.Variable, tensor.Variable}
		if len(e.Inputs) == 1 && e.Inputs[0].Name != pixelValues {
			e.wires = pairs(e.Inputs[0].Name, "pixels."+pixelValues)
		}
	} else if err := e.wireTokens(d.Common); err != nil {
		return err
	}

	if e.padTo > 0 && !d.mayBePadded() {
		return fmt.Errorf("it takes exactly %d tokens, since it was exported without dynamic axes", e.padTo)
	}

	given, _ := e.Ports()
	for i, port := range given {
		given[i].Type = tensor.TypeOf(port.Type.DType, rowShape...)
		if port.Optional && tokenInputs[port.Name] == "" {
			given[i].Type = tensor.Type{}
		}
	}
	_, e.outputs, err = e.Bind(given, false)
	if err != nil {
		return fmt.Errorf("it takes %s, and not a batch of rows of any length", describeTensors(e.Inputs))
	}
	return nil
}

// mayBePadded reports whether each text may be padded to one length, with the same answer.
func (d *description) mayBePadded() bool {
	takesMask := slices.ContainsFunc(d.export.Inputs, func(input batch.Tensor) bool { return tokenInputs[input.Name] == "attention_mask" })
	readsWholeTexts := d.head == modelconfig.Embedding || d.head == modelconfig.SequenceClassification
	isHarmless := !d.export.unbatched || d.ModelType == "" // with no config.json, the export is all that is known
	return takesMask && readsWholeTexts && isHarmless
}

// wireEmbedding finds the output to pool. If the export has none but pools by itself, its own vector is used.
func (d *description) wireEmbedding() error {
	e := d.export
	if d.Pooling == "" {
		return nil
	}
	if e.gives(tokenVectors) && !e.gives(hiddenState) {
		e.renamed[hiddenState] = tokenVectors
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
	inputs, _ := e.Ports()
	index := slices.IndexFunc(inputs, func(port dag.Port) bool { return tokenInputs[port.Name] == inputIDs })
	if index < 0 {
		return fmt.Errorf("its inputs are %s, and none is named %s", describeTensors(e.Inputs), inputIDs)
	}
	if axes := e.Inputs[index].Axes; len(axes) == 2 && axes[1].Size != tensor.Variable {
		e.padTo = axes[1].Size
	}
	e.unbatched = !slices.Contains(paddedSafely, model.ModelType)
	e.tokenType = tensor.Int64
	if inputs[index].Type.DType == tensor.Int32 {
		e.tokenType = tensor.Int32
	}

	for _, port := range inputs {
		role := tokenInputs[port.Name]
		dtype := port.Type.DType
		switch {
		case port.Name == positionIDs:
			e.before = append(e.before, step("positions", "expr", "expr", positionsExpr(model), "type", dtype.String()+"[-1]"))
			e.wires = e.wires.with(port.Name, "positions.output", "")
		case role == "" && port.Optional:
			continue
		case isCacheInput(port.Name):
			return fmt.Errorf("it was exported for generation, with inputs such as %.80q", port.Name)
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

// isCacheInput reports whether an input holds a decoder's earlier keys or values.
func isCacheInput(name string) bool { return strings.HasPrefix(name, "past") }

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
	hasNames := !slices.ContainsFunc(names, func(name string) bool { return !e.gives(name) })
	var fitting []string
	for _, port := range e.outputs {
		// The logits of a language model have an axis of tokens too, and must not be taken for its hidden state.
		mayBeMeant := slices.Contains(names, port.Name) || !hasNames && !slices.Contains(usualOutputs, port.Name)
		if mayBeMeant && isFloatOfShape(port.Type, shape) {
			fitting = append(fitting, port.Name)
		}
	}
	if len(fitting) != len(names) {
		return fmt.Errorf("it gives %s, and the model's head gives %s (%s)",
			describePorts(e.outputs), strings.Join(names, " and "), tensor.TypeOf(tensor.FP32, shape...))
	}
	if hasNames {
		return nil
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

func describeTensors(tensors []batch.Tensor) string {
	var ports []dag.Port
	for _, t := range tensors {
		ports = append(ports, dag.Port{Name: t.Name, Type: t.Type()})
	}
	return describePorts(ports)
}

func describePorts(ports []dag.Port) string {
	var texts []string
	for _, port := range ports {
		texts = append(texts, fmt.Sprintf("%.80q (%s)", port.Name, port.Type))
	}
	return fmt.Sprintf("%.600s", strings.Join(texts, ", "))
}
