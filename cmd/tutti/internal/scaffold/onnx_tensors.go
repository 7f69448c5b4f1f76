package scaffold

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// tensorConfig returns a config with the one ensemble predict, which takes and gives a row of the model's own tensors.
func tensorConfig(ref string, model onnx.Inspection, options Options, notes ...string) (*Config, error) {
	if options.Task != "" || options.Pooling != "" {
		return nil, errors.New("--task and --pooling are for a text model, whose file takes input_ids and lies beside its tokenizer")
	}
	given, outputs, err := bindRows(model.Model)
	if err != nil {
		return nil, err
	}

	p := predictor{taken: map[string]bool{"model": true}, notes: notes}
	if err := p.addInputs(model.Inputs, given, options.Columns); err != nil {
		return nil, err
	}
	run := step("model", "onnx", "model", ref)
	takesText := slices.ContainsFunc(model.Inputs, func(input batch.Tensor) bool { return input.DType == tensor.String })
	if model.Producer == "skl2onnx" && !takesText { // its operators for text may drop or pad rows
		run = run.with("batch", true, "scikit-learn answers each row by itself, so rows may share a call.")
	}
	p.steps = append(p.steps, run.with("inputs", p.wires, ""))
	answers := p.addOutputs(outputs)
	return newConfig(p.notes, pairs("predict", ensemble(p.inputs, p.steps, answers))), nil
}

// bindRows returns what one row gives to each input and gets from each output. A row leaves out the first axis of an
// input, unless that axis is not for rows.
func bindRows(model batch.Model) (given, outputs []dag.Port, err error) {
	var whole []dag.Port
	for _, input := range model.Inputs {
		if input.Optional { // the file has a value for it
			whole = append(whole, dag.Port{Name: input.Name})
			given = append(given, dag.Port{Name: input.Name})
			continue
		}
		whole = append(whole, dag.Port{Name: input.Name, Type: input.Type()})
		given = append(given, dag.Port{Name: input.Name, Type: rowType(input)})
	}
	_, outputs, err = model.Bind(given, false)
	if err != nil {
		return nil, nil, err
	}

	// A model that takes any number of items and never gives as many, such as one that sums a list, has no rows.
	hasRows := slices.ContainsFunc(model.Inputs, func(input batch.Tensor) bool { return len(input.Axes) > 0 && input.Axes[0].Size == 1 })
	for i, output := range model.Outputs {
		hasRows = hasRows || output.AnyRank || len(outputs[i].Type.Shape) < len(output.Axes) && output.Axes[0].Size != 1
	}
	if hasRows {
		return given, outputs, nil
	}
	_, outputs, err = model.Bind(whole, false)
	return whole, outputs, err
}

// rowType returns the type of one row of an input, or that of the whole input if its first axis cannot be for rows.
func rowType(input batch.Tensor) tensor.Type {
	whole := input.Type()
	if len(input.Axes) == 0 {
		return whole
	}
	row := tensor.TypeOf(input.DType, whole.Shape[1:]...)
	if slices.Equal(row.Shape, []int{1}) { // a column of a table
		row.Shape = nil
	}
	if _, _, err := (batch.Model{Inputs: []batch.Tensor{input}}).Bind([]dag.Port{{Type: row}}, false); err != nil {
		return whole
	}
	return row
}

// A predictor is the ensemble of tensorConfig, while it is built.
type predictor struct {
	inputs, wires mapping
	steps         steps
	notes         []string
	taken         map[string]bool // the names of inputs and steps
}

// addInputs gives the ensemble an input for each that the model needs. columns, if any, make up the model's one input.
func (p *predictor) addInputs(declared []batch.Tensor, given []dag.Port, columns []string) error {
	needed := slices.DeleteFunc(slices.Clone(given), func(port dag.Port) bool { return !port.Type.Known() })
	if len(needed) == 0 {
		return errors.New("the model has no inputs")
	}
	if len(columns) > 0 {
		return p.addColumns(needed, columns)
	}
	for i, port := range given {
		if !port.Type.Known() {
			continue
		}
		name := uniqueName(port.Name, p.taken)
		if port.Type.AnyRank {
			port.Type = tensor.TypeOf(port.Type.DType, tensor.Variable)
			p.notes = append(p.notes, "The file gives no shape for "+name+", so it is taken for a list. Change its type if it is not one.")
		}
		p.inputs = p.inputs.with(name, port.Type.String(), "")
		p.wires = p.wires.with(port.Name, name, "")
		if rank := len(declared[i].Axes); rank > 1 && len(port.Type.Shape) == rank {
			p.notes = append(p.notes, fmt.Sprintf("A row holds all of %s, %s, since its first axis is not free for rows. "+
				"If it is a batch, export the model again with that axis free, or of size 1.", name, port.Type))
		}
	}
	if len(needed) == 1 && len(needed[0].Type.Shape) == 1 && needed[0].Type.Shape[0] > 1 {
		p.notes = append(p.notes, fmt.Sprintf("A row has %s as one list. For a table with a column for each of its %d values, "+
			"name them in their order with --columns.", p.inputs[0].key, needed[0].Type.Shape[0]))
	}
	return nil
}

// addColumns gives the ensemble an input for each value of the model's one list.
func (p *predictor) addColumns(needed []dag.Port, columns []string) error {
	port := needed[0]
	shape := port.Type.Shape
	if len(needed) > 1 || len(shape) != 1 {
		return fmt.Errorf("--columns is for a model that takes one list for each row, and this one takes %s", describePorts(needed))
	}
	if shape[0] != len(columns) && shape[0] != tensor.Variable {
		return fmt.Errorf("--columns has %d names, and the model takes %d values", len(columns), shape[0])
	}

	var parts mapping
	for i, column := range columns {
		if strings.TrimSpace(column) == "" || slices.Contains(columns[:i], column) {
			return fmt.Errorf("--columns must name each column once, and its name %d is %q", i+1, column)
		}
		name := uniqueName(column, p.taken)
		p.inputs = p.inputs.with(name, port.Type.DType.String(), "")
		parts = parts.with(name, name, "")
	}
	joined := uniqueName("features", p.taken)
	p.steps = append(p.steps, step(joined, "concat", "inputs", parts))
	p.wires = pairs(port.Name, joined+".output")
	return nil
}

// addOutputs returns the ensemble's outputs. One number is given as such, and not as a list of one.
func (p *predictor) addOutputs(ports []dag.Port) (outputs mapping) {
	taken := map[string]bool{}
	for _, port := range ports {
		name := uniqueName(port.Name, taken)
		source := "model." + port.Name
		if slices.Equal(port.Type.Shape, []int{1}) {
			single := uniqueName("single_"+name, p.taken)
			p.steps = append(p.steps, step(single, "reshape", "shape", list{}, "inputs", pairs("input", source)))
			source = single + ".output"
		}
		outputs = outputs.with(name, source, "")
	}
	return outputs
}

var notInName = regexp.MustCompile(`[^\pL\pN_]+`)

// uniqueName returns a tensor's name as a config may spell it, such as input_1 for input.1, and marks that as taken.
func uniqueName(name string, taken map[string]bool) string {
	name = strings.TrimLeft(notInName.ReplaceAllString(name, "_"), "_")
	if name == "" {
		name = "value"
	}
	for taken[name] {
		name += "_"
	}
	taken[name] = true
	return name
}
