package kserve

import (
	"slices"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/internal/suggest"
	wire "github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

// inputRows checks the request's inputs, and returns them as the rows that the endpoint's layout asks for.
func (inf *inference) inputRows() ([]dag.Row, error) {
	if layout, whole := inf.endpoint.Layout.(endpoint.WholeLayout); whole {
		return inf.wholeRow(layout)
	}
	return splitRows(inf.plan.Inputs(), inf.request.Inputs, inf.lease.Limits().Rows)
}

// wholeRow returns the one row of a plan that takes the tensors as they are on the wire.
func (inf *inference) wholeRow(layout endpoint.WholeLayout) ([]dag.Row, error) {
	ports := inf.plan.Inputs()
	rows := dag.NewRows(1, len(ports))
	for _, in := range inf.request.Inputs {
		port, err := findPort(ports, in)
		if err != nil {
			return nil, err
		}
		switch want := ports[port].Type; {
		case want.Covers(tensor.TypeOf(want.DType, in.Value.Shape()...)):
			rows[0].Values[port] = in.Value
		case inf.traits.batches:
			return nil, errBatchShape(in.Name, layout.ItemType(want), in.Value)
		default:
			return nil, invalidf("input %q has the shape %s, but the model takes %s, with no axis for a batch",
				in.Name, formatShape(in.Value.Shape()), formatShape(want.Shape))
		}
	}
	if port, missing := firstMissing(ports, rows[0]); missing {
		return nil, errMissing(port, formatShape(port.Type.Shape))
	}
	return rows, nil
}

// splitRows cuts a request's inputs along their first axis. The rows share the inputs' memory.
func splitRows(ports []dag.Port, inputs []wire.Tensor, maxRows int) ([]dag.Row, error) {
	var rows []dag.Row
	for _, in := range inputs {
		port, err := findPort(ports, in)
		if err != nil {
			return nil, err
		}
		batch, err := checkedBatch(ports[port], in.Value, maxRows)
		if err != nil {
			return nil, err
		}
		if rows == nil {
			rows = dag.NewRows(batch.Dim(0), len(ports))
		}
		if !dag.SplitInto(rows, port, batch) {
			return nil, invalidf("input %q has %d rows, and %q has %d: the first axis is the batch, and all inputs share it",
				in.Name, batch.Dim(0), inputs[0].Name, len(rows))
		}
	}

	if rows == nil { // a request with no inputs is one row, which is valid if every input is optional
		rows = dag.NewRows(1, len(ports))
	}
	if port, missing := firstMissing(ports, rows[0]); missing {
		return nil, errMissing(port, formatBatchShape(port.Type))
	}
	return rows, nil
}

// findPort returns the index of an input's port, and checks the input's datatype.
func findPort(ports []dag.Port, in wire.Tensor) (int, error) {
	port := slices.IndexFunc(ports, func(p dag.Port) bool { return p.Name == in.Name })
	if port < 0 {
		names := make([]string, len(ports))
		for i := range ports {
			names[i] = ports[i].Name
		}
		return 0, invalidf("%s", suggest.Unknown("input", in.Name, names))
	}

	want := wire.Datatype(ports[port].Type.DType)
	got := wire.Datatype(in.Value.DType())
	if want != got {
		return 0, invalidf("input %q is %s, but the model takes %s", in.Name, got, want)
	}
	return port, nil
}

// firstMissing returns the first required port for which a row has no value.
func firstMissing(ports []dag.Port, row dag.Row) (_ dag.Port, found bool) {
	for i := range ports {
		if !ports[i].Optional && row.Values[i].Absent() {
			return ports[i], true
		}
	}
	return dag.Port{}, false
}

func errMissing(port dag.Port, shape string) error {
	return invalidf("input %q is missing: expected %s with the shape %s", port.Name, wire.Datatype(port.Type.DType), shape)
}

// checkedBatch checks an input against its port. In the tensor that it returns, each element of the first axis has the
// port's type.
func checkedBatch(port dag.Port, value tensor.Tensor, maxRows int) (none tensor.Tensor, _ error) {
	shape := value.Shape()
	if !isBatchOf(port.Type, shape) {
		return none, errBatchShape(port.Name, port.Type, value)
	}
	rows := shape[0]
	if rows == 0 {
		return none, invalidf("input %q has the shape %s, so the batch has no rows", port.Name, formatShape(shape))
	}
	if rows > maxRows {
		return none, dag.Errorf(dag.TooLarge, "input %q has %d rows, and the limit is %d", port.Name, rows, maxRows)
	}

	if port.Type.DType == tensor.String {
		invalid := slices.IndexFunc(tensor.Values[string](value), func(s string) bool { return !utf8.ValidString(s) })
		if invalid >= 0 {
			perRow := value.Len() / rows
			return none, invalidf("row %d: input %q is a string, and is not valid UTF-8", invalid/perRow, port.Name)
		}
		value = value.As(tensor.String)
	}
	if port.Type.Rank() == 0 {
		return value.Reshape(rows)
	}
	return value, nil
}

// rawInput returns the name and the type of the input that a body with no JSON stands for. The body is one row.
func rawInput(config *pb.ModelConfig) (name string, t tensor.Type, err error) {
	inputs := config.GetInput()
	if len(inputs) > 1 {
		inputs = slices.DeleteFunc(slices.Clone(inputs), (*pb.ModelInput).GetOptional)
	}
	if len(inputs) != 1 {
		return "", t, invalidf("a body with no JSON needs a model with one required input, and %q has %d",
			config.GetName(), len(inputs))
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
