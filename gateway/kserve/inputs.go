package kserve

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/internal/suggest"
	wire "github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

// portFor finds an input's port, and checks its datatype.
func portFor(ports []dag.Port, in wire.Tensor) (int, error) {
	port := slices.IndexFunc(ports, func(p dag.Port) bool { return p.Name == in.Name })
	if port < 0 {
		names := make([]string, len(ports))
		for i := range ports {
			names[i] = ports[i].Name
		}
		return 0, invalidf("%s", suggest.Unknown("input", in.Name, names))
	}
	if want, got := wire.Datatype(ports[port].Type.DType), wire.Datatype(in.Value.DType()); want != got {
		return 0, invalidf("input %q is %s, but the model takes %s", in.Name, got, want)
	}
	return port, nil
}

// wholeRow returns the one row of a plan that takes the tensors as they are on the wire.
func wholeRow(plan *dag.Plan, inputs []wire.Tensor, batches bool) ([]dag.Row, error) {
	ports := plan.Inputs()
	rows := dag.NewRows(1, len(ports))
	for _, in := range inputs {
		port, err := portFor(ports, in)
		if err != nil {
			return nil, err
		}
		switch want := ports[port].Type; {
		case want.Covers(tensor.TypeOf(want.DType, in.Value.Shape()...)):
			rows[0].Values[port] = in.Value
		case batches:
			return nil, errShape(in.Name, tensor.TypeOf(want.DType, want.Shape[1:]...), in.Value)
		default:
			return nil, invalidf("input %q has the shape %s, but the model takes %s, with no axis for a batch", in.Name, spell(in.Value.Shape()), spell(want.Shape))
		}
	}
	for i, port := range ports {
		if !port.Optional && rows[0].Values[i].Absent() {
			return nil, invalidf("input %q is missing: expected %s with the shape %s", port.Name, wire.Datatype(port.Type.DType), spell(port.Type.Shape))
		}
	}
	return rows, nil
}

// splitRows cuts a request's inputs along their first axis. The rows share the inputs' memory.
func splitRows(plan *dag.Plan, inputs []wire.Tensor, maxRows int) (rows []dag.Row, _ error) {
	ports := plan.Inputs()
	for _, in := range inputs {
		port, err := portFor(ports, in)
		if err != nil {
			return nil, err
		}
		column, err := asColumn(ports[port], in.Value, maxRows)
		if err != nil {
			return nil, err
		}
		if rows == nil {
			rows = dag.NewRows(column.Dim(0), len(ports))
		}
		if column.Dim(0) != len(rows) {
			return nil, invalidf("input %q has %d rows, and %q has %d: the first axis is the batch, and all inputs share it",
				in.Name, column.Dim(0), inputs[0].Name, len(rows))
		}
		for i := range rows {
			rows[i].Values[port] = column.Index(i)
		}
	}
	for i, port := range ports {
		if !port.Optional && (rows == nil || rows[0].Values[i].Absent()) {
			return nil, invalidf("input %q is missing: expected %s with the shape %s", port.Name, wire.Datatype(port.Type.DType), wantedShape(port.Type))
		}
	}
	if rows == nil { // every input is optional and left out
		rows = dag.NewRows(1, len(ports))
	}
	return rows, nil
}

// asColumn checks an input against its port, and returns it with one element of the first axis for each row.
func asColumn(port dag.Port, value tensor.Tensor, maxRows int) (none tensor.Tensor, err error) {
	shape := value.Shape()
	switch {
	case !fits(port.Type, shape):
		return none, errShape(port.Name, port.Type, value)
	case shape[0] == 0:
		return none, invalidf("input %q has the shape %s, so the batch has no rows", port.Name, spell(shape))
	case shape[0] > maxRows:
		return none, dag.Errorf(dag.TooLarge, "input %q has %d rows, and the limit is %d", port.Name, shape[0], maxRows)
	}
	if port.Type.DType == tensor.String {
		if i := slices.IndexFunc(tensor.Values[string](value), func(s string) bool { return !utf8.ValidString(s) }); i >= 0 {
			return none, invalidf("row %d: input %q is a string, and is not valid UTF-8", i/(value.Len()/shape[0]), port.Name)
		}
		value = value.As(tensor.String)
	}
	if port.Type.Rank() == 0 {
		return value.Reshape(shape[0])
	}
	return value, nil
}

func errShape(name string, row tensor.Type, value tensor.Tensor) error {
	return invalidf("input %q has the shape %s, but the model takes %s, where the first axis is the batch%s",
		name, spell(value.Shape()), wantedShape(row), shapeHint(row, value.Shape(), value.Len()))
}

// fits reports whether a shape is that of some rows of a type.
func fits(row tensor.Type, shape []int) bool {
	return row.Rank() == 0 && len(shape) == 1 ||
		batchType(tensor.Variable, row).Covers(tensor.TypeOf(row.DType, shape...))
}

// shapeHint suggests the shapes that fit the same elements.
func shapeHint(row tensor.Type, shape []int, count int) string {
	candidates := [][]int{append(slices.Clone(shape), 1), append([]int{1}, shape...)}
	each := batchType(1, row).Shape
	if size, err := tensor.Count(each); err == nil && size > 0 && count%size == 0 {
		candidates = append(candidates, append([]int{count / size}, each[1:]...))
	}
	var hints []string
	for _, candidate := range candidates {
		hint := fmt.Sprintf("%s for %d rows", spell(candidate), candidate[0])
		if candidate[0] == 1 {
			hint = spell(candidate) + " for one row"
		}
		if len(candidate) == len(each) && fits(row, candidate) && candidate[0] > 0 && !slices.Contains(hints, hint) {
			hints = append(hints, hint)
		}
	}
	if len(hints) == 0 {
		return ""
	}
	return ": send " + strings.Join(hints, ", or ")
}

func wantedShape(row tensor.Type) string {
	return "[rows," + spell(batchType(0, row).Shape[1:])[1:]
}

func spell(shape []int) string { return strings.ReplaceAll(fmt.Sprint(shape), " ", ",") }

// rawInput names the input that a body with no JSON stands for, and gives it one row.
func rawInput(config *pb.ModelConfig) (_ string, t tensor.Type, err error) {
	inputs := config.GetInput()
	if len(inputs) > 1 {
		inputs = slices.DeleteFunc(slices.Clone(inputs), (*pb.ModelInput).GetOptional)
	}
	if len(inputs) != 1 {
		return "", t, invalidf("a body with no JSON needs a model with one required input, and %q has %d", config.GetName(), len(inputs))
	}
	if config.GetMaxBatchSize() > 0 {
		t.Shape = []int{1}
	}
	for _, size := range inputs[0].GetDims() {
		t.Shape = append(t.Shape, int(size))
	}
	t.DType, err = v2codec.ParseConfigDatatype(inputs[0].GetDataType())
	return inputs[0].GetName(), t, err
}
