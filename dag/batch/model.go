package batch

import (
	"errors"
	"regexp"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// Model is what a model declares of its tensors, with the row axis if it has one.
type Model struct {
	Inputs, Outputs []Tensor
	// RowsFirst vouches that a variable first axis with no telling name is the rows.
	RowsFirst bool
	// MixesRows says that a row's answer depends on the others in its call.
	MixesRows bool
}

// Tensor is one input or output of a model.
type Tensor struct {
	Name     string
	DType    tensor.DType
	Axes     []Axis
	AnyRank  bool // the model does not say, and Axes is unused
	Optional bool
}

// Axis is one axis of a model's tensor. Axes of one name have one size in a call.
type Axis struct {
	Size int // or tensor.Variable
	Name string
	// Max, if not zero, is the most that a variable axis of an input may have.
	Max int
}

// Type returns the type of the whole tensor.
func (t Tensor) Type() tensor.Type {
	whole := tensor.Type{DType: t.DType, AnyRank: t.AnyRank}
	for _, axis := range t.Axes {
		whole.Shape = append(whole.Shape, axis.Size)
	}
	return whole
}

// Ports returns the ports of a step before it is bound. Their shapes depend on how the step is wired.
func (m Model) Ports() (inputs, outputs []dag.Port) {
	for _, t := range m.Inputs {
		inputs = append(inputs, dag.Port{Name: t.Name, Type: tensor.AnyShape(t.DType), Optional: t.Optional})
	}
	for _, t := range m.Outputs {
		outputs = append(outputs, dag.Port{Name: t.Name, Type: tensor.AnyShape(t.DType)})
	}
	return inputs, outputs
}

// Layout says how rows become a model's tensors and come back, and which rows may share a call.
type Layout struct {
	inputs, outputs []port
	merges          bool
	mask            int // the input whose length padded rows are grouped by, or -1 if none are padded
}

type port struct {
	Tensor
	row     tensor.Type // of one row
	wired   bool
	stacked bool          // the model's first axis is the rows; otherwise a row is the whole tensor
	filler  tensor.Tensor // of an input that is padded
	trim    []int         // the axes of an output's row that padding lengthens
}

// Bind fits a model to what a step is wired to. It returns the step's output ports.
//
// A row with one axis fewer than the model's input is stacked along the first, and one with as many is passed whole.
// Rows are merged only if merge is set and every tensor has a variable row axis.
func (m Model) Bind(given []dag.Port, merge bool) (*Layout, []dag.Port, error) {
	l := &Layout{mask: -1}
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
		out := port{Tensor: t, row: t.Type(), wired: true}
		var proven bool
		out.stacked, proven = l.startsWithRows(t, rowNames)
		if out.stacked {
			out.row.Shape = out.row.Shape[1:]
		}
		// On a guess, two callers' detections could add up to two rows, and be dealt out one to each.
		merge = merge && (proven || m.RowsFirst)
		l.outputs, outputs = append(l.outputs, out), append(outputs, dag.Port{Name: t.Name, Type: out.row})
	}
	l.merges = merge && l.canMerge(rowNames)
	if l.merges {
		l.planPadding(given)
	}
	return l, outputs, nil
}

func bindInput(t Tensor, given tensor.Type) (port, error) {
	whole := t.Type()
	in := port{Tensor: t, row: whole, wired: given.Known()}
	if t.AnyRank || !in.wired {
		return in, nil
	}
	// A recurrent model may have its rows second, as [sequence, batch, features].
	rowsLater := slices.IndexFunc(t.Axes, func(axis Axis) bool { return saysBatch.MatchString(axis.Name) }) > 0
	if len(t.Axes) > 0 && (t.Axes[0].Size == tensor.Variable && !rowsLater || t.Axes[0].Size == 1) {
		row := tensor.TypeOf(t.DType, whole.Shape[1:]...)
		isScalar := !given.AnyRank && given.Rank() == 0
		if isScalar && slices.Equal(row.Shape, []int{1}) { // a column of scalars
			row.Shape = nil
		}
		in.stacked = row.Admits(given)
		if in.stacked {
			in.row = row
			return in, nil
		}
		if !whole.Admits(given) {
			return in, dag.KeyErrorf("inputs", "%q needs %s for each row (the model takes %s), but is wired to %s", t.Name, row, whole, given)
		}
	}
	if !whole.Admits(given) {
		return in, dag.KeyErrorf("inputs", "%q needs %s, as its first axis is not for rows, but is wired to %s", t.Name, whole, given)
	}
	return in, nil
}

// Wired reports whether the model is given one of its inputs.
func (l *Layout) Wired(input int) bool { return l.inputs[input].wired }

// Padded reports whether an input is padded to the longest row of its batch.
func (l *Layout) Padded(input int) bool { return !l.inputs[input].filler.Absent() }

func (l *Layout) rowAxisNames() (names []string) {
	for _, in := range l.inputs {
		if in.stacked {
			names = append(names, in.Axes[0].Name)
		}
	}
	return names
}

var (
	// unnamed matches what exporters call a first axis that nobody named.
	unnamed   = regexp.MustCompile(`(?i)^$|^\?$|^none$|^unk__\d+$|_dim_0$|_dynamic_axes_\d+$`)
	saysBatch = regexp.MustCompile(`(?i)batch`)
)

// startsWithRows tells an output's row axis from one of its own, such as the boxes that a detector found.
func (l *Layout) startsWithRows(t Tensor, rowNames []string) (likely, proven bool) {
	if len(rowNames) == 0 || len(t.Axes) == 0 {
		return false, false
	}
	switch first := t.Axes[0]; {
	case first.Size != tensor.Variable:
		return first.Size == 1, false
	case saysBatch.MatchString(first.Name), first.Name != "" && first.Name != "?" && slices.Contains(rowNames, first.Name):
		return true, true
	default: // where the inputs always have one row, an output that varies must vary in something else
		varies := func(in port) bool { return in.stacked && in.Axes[0].Size == tensor.Variable }
		return unnamed.MatchString(first.Name) && slices.ContainsFunc(l.inputs, varies), false
	}
}

func (l *Layout) canMerge(rowNames []string) bool {
	named := slices.DeleteFunc(slices.Clone(rowNames), func(name string) bool { return unnamed.MatchString(name) || saysBatch.MatchString(name) })
	if len(slices.Compact(named)) > 1 { // two lists of their own lengths, not one list of rows
		return false
	}
	for _, p := range slices.Concat(l.inputs, l.outputs) {
		if !p.wired {
			continue
		}
		mixesRows := func(axis Axis) bool { return axis.Name != "" && slices.Contains(rowNames, axis.Name) }
		if !p.stacked || p.Axes[0].Size != tensor.Variable || slices.ContainsFunc(p.Axes[1:], mixesRows) {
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
	inputs := slices.Clone(l.inputs)
	outputs := slices.Clone(l.outputs)
	var names []string
	for i := range inputs {
		in := &inputs[i]
		padding := given[i].Padding
		if padding == nil || padding.Source != given[mask].Padding.Source {
			continue
		}
		filler, err := tensor.Scalar(padding.Value).Cast(in.DType)
		if err != nil || in.row.Rank() == 0 || in.Axes[1].Size != tensor.Variable {
			return
		}
		in.filler = filler
		names = append(names, in.Axes[1].Name)
	}
	for _, in := range inputs {
		if in.wired && in.filler.Absent() && slices.Contains(in.row.Shape, tensor.Variable) {
			return // it may have an element for each token too
		}
	}
	for i := range outputs {
		for axis, a := range outputs[i].Axes[1:] {
			if a.Size != tensor.Variable {
				continue
			}
			if a.Name == "" || !slices.Contains(names, a.Name) {
				return
			}
			outputs[i].trim = append(outputs[i].trim, axis)
		}
	}
	l.inputs = inputs
	l.outputs = outputs
	l.mask = mask
}
