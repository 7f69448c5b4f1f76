package passes

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir/pb"
)

// leastOpset is the first that has each operator that Unpad and UseKernels add, for every element type.
const leastOpset = 9

// unknown is a rank or a size that cannot be inferred.
const unknown = -1

// A dataflow is a main graph with its names resolved, so that each value leads to the node that makes it.
type dataflow struct {
	nodes  []*node // in the file's order
	values map[string]*value
}

type node struct {
	proto    *pb.Node
	operator string // with its domain, unless that is ONNX's own
	inputs   []*value
	outputs  []*value
}

// A value is a tensor of the graph, and what is known of it. An optional input that is left out has no name.
type value struct {
	name     string
	order    int // above that of each value that it is made from
	producer *node
	constant *pb.Tensor // nil unless the value is one
	rank     int        // or unknown
	size     int        // the number of elements, or unknown
	perToken bool       // the value is [texts, tokens, width]
	role     role
}

// newDataflow fails unless each value is made once, and before it is used. Its errors complete "..., since".
func newDataflow(g *onnxir.Graph) (*dataflow, error) {
	main := g.Proto().Graph
	if g.Opset() < leastOpset {
		return nil, fmt.Errorf("its opset %d is older than %d", g.Opset(), leastOpset)
	}
	if len(main.SparseInitializer) > 0 {
		return nil, errors.New("it has sparse weights")
	}

	flow := &dataflow{values: map[string]*value{"": absentValue()}}
	if err := flow.defineSources(main); err != nil {
		return nil, err
	}
	for _, proto := range main.Node {
		if err := flow.addNode(proto); err != nil {
			return nil, err
		}
	}
	for _, output := range main.Output {
		if flow.values[output.GetName()] == nil {
			return nil, fmt.Errorf("nothing gives its output %q", output.GetName())
		}
	}
	return flow, nil
}

func absentValue() *value { return &value{rank: unknown, size: unknown} }

// defineSources defines the values that no node makes.
func (f *dataflow) defineSources(main *pb.Graph) error {
	for _, initializer := range main.Initializer {
		v, err := f.define(initializer.GetName())
		if err != nil {
			return err
		}
		v.setConstant(initializer)
	}
	for _, input := range main.Input {
		delete(f.values, input.GetName()) // an initializer that the caller may replace is no constant
		if _, err := f.define(input.GetName()); err != nil {
			return err
		}
	}
	return nil
}

func (f *dataflow) define(name string) (*value, error) {
	v := &value{name: name, order: len(f.values), rank: unknown, size: unknown}
	if name == "" {
		return v, nil
	}
	if f.values[name] != nil {
		return nil, fmt.Errorf("it has two values named %q", name)
	}
	f.values[name] = v
	return v, nil
}

func (f *dataflow) addNode(proto *pb.Node) error {
	if len(onnxir.Subgraphs(proto)) > 0 { // which may read any value, with no mention of it among the node's inputs
		return fmt.Errorf("its operator %s has a subgraph", proto.GetOpType())
	}
	n := &node{proto: proto, operator: proto.GetOpType()}
	if domain := proto.GetDomain(); domain != "" {
		n.operator = domain + "." + n.operator
	}
	for _, name := range proto.Input {
		if f.values[name] == nil {
			return fmt.Errorf("it reads %q before a node has given it", name)
		}
		n.inputs = append(n.inputs, f.values[name])
	}
	for _, name := range proto.Output {
		v, err := f.define(name)
		if err != nil {
			return err
		}
		if name != "" {
			v.producer = n
		}
		n.outputs = append(n.outputs, v)
	}
	if constant := n.constant(); constant != nil {
		n.outputs[0].setConstant(constant)
	}
	f.nodes = append(f.nodes, n)
	return nil
}

// constant returns the tensor of a Constant node, and nil for any other.
func (n *node) constant() *pb.Tensor {
	if n.operator != "Constant" || len(n.outputs) != 1 {
		return nil
	}
	for _, attribute := range n.proto.Attribute {
		if attribute.T != nil {
			return attribute.T
		}
	}
	return nil
}

// input returns an input of the node, or one that is left out.
func (n *node) input(index int) *value {
	if index >= len(n.inputs) {
		return absentValue()
	}
	return n.inputs[index]
}

// attribute returns an integer attribute, or its default.
func (n *node) attribute(name string, otherwise int64) int64 {
	if ints := onnxir.IntsOf(n.proto, name); len(ints) > 0 {
		return ints[0]
	}
	return otherwise
}

// axes returns those of a reduction or an Unsqueeze, which older opsets have as an attribute.
func (n *node) axes() []int64 {
	if axes := n.input(1); axes.isConstant() {
		return axes.ints()
	}
	return onnxir.IntsOf(n.proto, "axes")
}

func (v *value) isConstant() bool { return v.constant != nil }

func (v *value) setConstant(constant *pb.Tensor) {
	v.constant = constant
	v.rank = len(constant.Dims)
	v.size = 1
	for _, size := range constant.Dims {
		v.size *= int(size)
	}
}

// ints returns the elements of a small constant of int64, and nil for any other constant.
func (v *value) ints() []int64 {
	if onnxir.Type(v.constant.GetDataType()) != onnxir.Int64 {
		return nil
	}
	if len(v.constant.RawData) == 0 {
		return v.constant.Int64Data
	}
	var ints []int64
	for raw := v.constant.RawData; len(raw) >= 8; raw = raw[8:] {
		ints = append(ints, int64(binary.LittleEndian.Uint64(raw)))
	}
	return ints
}
