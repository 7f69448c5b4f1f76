package batch

import (
	"errors"
	"regexp"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

var (
	// placeholderName matches what exporters call a first axis that nobody named.
	placeholderName = regexp.MustCompile(`(?i)^$|^\?$|^none$|^unk__\d+$|_dim_0$|_dynamic_axes_\d+$`)
	batchName       = regexp.MustCompile(`(?i)batch`)
)

// Bind fits a model to what a step is wired to. It returns the layout, and the step's output ports.
//
// A row with one axis fewer than the model's input is stacked along the first, and one with as many is passed whole.
// Rows are merged only if merge is set and every tensor has a variable row axis.
func (m Model) Bind(given []dag.Port, merge bool) (*Layout, []dag.Port, error) {
	l := &Layout{mask: noMask}
	var errs []error
	for i, t := range m.Inputs {
		in, err := bindInput(t, given[i].Type)
		l.inputs = append(l.inputs, in)
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return nil, nil, err
	}

	rowNames := l.rowAxisNames()
	var outputs []dag.Port
	for _, t := range m.Outputs {
		likely, proven := l.startsWithRows(t, rowNames)
		out := port{Tensor: t, row: t.Type(), wired: true, stacked: likely}
		if out.stacked {
			out.row.Shape = out.row.Shape[1:]
		}
		// On a guess, two callers' detections could add up to two rows, and be handed out one to each.
		merge = merge && (proven || m.RowsFirst)
		l.outputs = append(l.outputs, out)
		outputs = append(outputs, dag.Port{Name: t.Name, Type: out.row})
	}

	l.merges = merge && l.canMerge(rowNames)
	if l.merges {
		l.planPadding(given)
	}
	return l, outputs, nil
}

// bindInput decides whether rows of the given type are stacked into an input of the model, or each is the whole of it.
func bindInput(t Tensor, given tensor.Type) (port, error) {
	whole := t.Type()
	in := port{Tensor: t, row: whole, wired: given.Known()}
	if t.AnyRank || !in.wired {
		return in, nil
	}
	if !t.mayStartWithRows() {
		if whole.Admits(given) {
			return in, nil
		}
		return in, dag.KeyErrorf("inputs", "%q needs %s, as its first axis is not for rows, but is wired to %s", t.Name, whole, given)
	}

	row := tensor.TypeOf(t.DType, whole.Shape[1:]...)
	isScalar := !given.AnyRank && given.Rank() == 0
	if isScalar && slices.Equal(row.Shape, []int{1}) { // a column of scalars
		row.Shape = nil
	}
	if row.Admits(given) {
		in.stacked = true
		in.row = row
		return in, nil
	}
	if whole.Admits(given) {
		return in, nil
	}
	return in, dag.KeyErrorf("inputs", "%q needs %s for each row (the model takes %s), but is wired to %s", t.Name, row, whole, given)
}

// mayStartWithRows reports whether the first axis of an input could be the rows.
func (t Tensor) mayStartWithRows() bool {
	if len(t.Axes) == 0 {
		return false
	}
	if t.Axes[0].Size != tensor.Variable {
		return t.Axes[0].Size == 1
	}
	// A recurrent model may have its rows second, as [sequence, batch, features].
	return slices.IndexFunc(t.Axes, func(axis Axis) bool { return batchName.MatchString(axis.Name) }) <= 0
}

// rowAxisNames returns the name of the first axis of each input that is stacked.
func (l *Layout) rowAxisNames() (names []string) {
	for _, in := range l.inputs {
		if in.stacked {
			names = append(names, in.Axes[0].Name)
		}
	}
	return names
}

// startsWithRows tells an output's row axis from an axis of its own, such as the boxes that a detector found.
func (l *Layout) startsWithRows(t Tensor, rowNames []string) (likely, proven bool) {
	if len(rowNames) == 0 || len(t.Axes) == 0 {
		return false, false
	}
	first := t.Axes[0]
	if first.Size != tensor.Variable {
		return first.Size == 1, false
	}
	namedAsInputs := first.Name != "" && first.Name != "?" && slices.Contains(rowNames, first.Name)
	if namedAsInputs || batchName.MatchString(first.Name) {
		return true, true
	}
	// Where the inputs always have one row, an output that varies must vary in something else.
	return placeholderName.MatchString(first.Name) && slices.ContainsFunc(l.inputs, port.hasVariableRows), false
}

func (p port) hasVariableRows() bool { return p.stacked && p.Axes[0].Size == tensor.Variable }

// canMerge reports whether every tensor has the rows as its first axis, in any number, and as no other axis.
func (l *Layout) canMerge(rowNames []string) bool {
	ownNames := slices.DeleteFunc(slices.Clone(rowNames), func(name string) bool {
		return placeholderName.MatchString(name) || batchName.MatchString(name)
	})
	if len(slices.Compact(ownNames)) > 1 { // two lists of their own lengths, not one list of rows
		return false
	}
	isRowAxis := func(axis Axis) bool { return axis.Name != "" && slices.Contains(rowNames, axis.Name) }
	for _, p := range slices.Concat(l.inputs, l.outputs) {
		if !p.wired {
			continue
		}
		if !p.hasVariableRows() || slices.ContainsFunc(p.Axes[1:], isRowAxis) {
			return false
		}
	}
	return true
}

// planPadding allows rows of different lengths in one call, if the model is given their mask and every axis that
// padding could lengthen can be cut back.
func (l *Layout) planPadding(given []dag.Port) {
	mask := slices.IndexFunc(given, func(p dag.Port) bool { return p.Padding != nil && p.Padding.Mask })
	if mask < 0 {
		return
	}
	inputs, tokenAxes, ok := withFillers(l.inputs, given, given[mask].Padding.Source)
	if !ok {
		return
	}
	outputs, ok := withTrims(l.outputs, tokenAxes)
	if !ok {
		return
	}
	l.inputs = inputs
	l.outputs = outputs
	l.mask = mask
}

// withFillers returns a copy of the inputs in which those from the mask's source have a filler, and the names of their
// token axes. It reports false if some input that may have an element for each token cannot be padded.
func withFillers(inputs []port, given []dag.Port, source string) (_ []port, tokenAxes []string, ok bool) {
	inputs = slices.Clone(inputs)
	for i, in := range inputs {
		padding := given[i].Padding
		if padding == nil && in.AnyFiller {
			padding = &dag.Padding{Source: source}
		}
		if padding == nil || padding.Source != source {
			if in.wired && slices.Contains(in.row.Shape, tensor.Variable) {
				return nil, nil, false
			}
			continue
		}
		filler, err := tensor.Scalar(padding.Value).Cast(in.DType)
		if err != nil || in.row.Rank() == 0 || in.Axes[1].Size != tensor.Variable {
			return nil, nil, false
		}
		inputs[i].filler = filler
		tokenAxes = append(tokenAxes, in.Axes[1].Name)
	}
	return inputs, tokenAxes, true
}

// withTrims returns a copy of the outputs in which each lists its token axes. It reports false if some variable axis
// is not known to be one.
func withTrims(outputs []port, tokenAxes []string) (_ []port, ok bool) {
	outputs = slices.Clone(outputs)
	for i := range outputs {
		for at, axis := range outputs[i].Axes[1:] {
			if axis.Size != tensor.Variable {
				continue
			}
			if axis.Name == "" || !slices.Contains(tokenAxes, axis.Name) {
				return nil, false
			}
			outputs[i].trim = append(outputs[i].trim, at)
		}
	}
	return outputs, true
}
