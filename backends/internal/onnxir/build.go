package onnxir

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

// Prefix begins the names that tutti adds to a model from a file, which keeps them apart from the file's own.
const Prefix = "tutti/"

// A Value names a tensor of a graph. The empty one leaves out an optional input.
type Value string

// NewValue returns a name that the graph does not have yet. The hint is part of it.
func (g *Graph) NewValue(hint string) Value {
	g.values++
	name := hint + "_" + strconv.Itoa(g.values)
	if g.fromFile {
		name = Prefix + name
	}
	return Value(name)
}

// Input declares an input.
func (g *Graph) Input(name string, typ Type, shape ...Axis) Value {
	main := g.Edit().Graph
	main.Input = append(main.Input, valueInfo(name, typ, shapeOf(shape)))
	return Value(name)
}

// Output declares a copy of v as an output.
func (g *Graph) Output(name string, v Value, typ Type, shape ...Axis) {
	g.With().OpAs(Value(name), "Identity", v)
	g.Expose(Value(name), typ, shape...)
}

// Expose declares v as an output under its own name, so that its operator writes straight into the caller's memory.
func (g *Graph) Expose(v Value, typ Type, shape ...Axis) {
	main := g.Edit().Graph
	main.Output = append(main.Output, valueInfo(string(v), typ, shapeOf(shape)))
}

// ExposeAs renames v, and declares it as an output of unknown rank. v must be an operator's result that no other reads.
func (g *Graph) ExposeAs(name string, v Value, typ Type) {
	g.Rename(v, name)
	main := g.Edit().Graph
	main.Output = append(main.Output, valueInfo(name, typ, nil))
}

// Rename renames v, which must be an operator's result that no other reads.
func (g *Graph) Rename(v Value, name string) {
	for _, node := range slices.Backward(g.Edit().Graph.Node) {
		if at := slices.Index(node.Output, string(v)); at >= 0 {
			node.Output[at] = name
			return
		}
	}
}

func valueInfo(name string, typ Type, shape *pb.Shape) *pb.ValueInfo {
	tensorType := &pb.TensorType{ElemType: new(int32(typ)), Shape: shape}
	return &pb.ValueInfo{Name: &name, Type: &pb.Type{Form: &pb.Type_TensorType{TensorType: tensorType}}}
}

func shapeOf(axes []Axis) *pb.Shape {
	shape := &pb.Shape{}
	for _, axis := range axes {
		dim := &pb.Dimension{}
		if axis.Name != "" {
			dim.Size = &pb.Dimension_DimParam{DimParam: axis.Name}
		} else if axis.Size != tensor.Variable {
			dim.Size = &pb.Dimension_DimValue{DimValue: int64(axis.Size)}
		}
		shape.Dim = append(shape.Dim, dim)
	}
	return shape
}

// Op adds an operator of the graph's opset, and returns its first output.
// Any other is spelled with its domain: com.microsoft.FusedMatMul.
func (g *Graph) Op(operator string, inputs ...Value) Value {
	return g.With().Op(operator, inputs...)
}

// With gives attributes to the next operator: g.With(Int("axis", 1)).Op("Gather", x, i).
func (g *Graph) With(attributes ...Attribute) Pending {
	return Pending{graph: g, attributes: slices.Clone(attributes)}
}

// Pending holds the attributes of an operator that is about to be added.
type Pending struct {
	graph      *Graph
	attributes []Attribute
}

// Op adds the operator, as Graph.Op does.
func (p Pending) Op(operator string, inputs ...Value) Value {
	return p.OpInto(nil, operator, inputs...)
}

// OpInto is Op for an operator that has more outputs, which get the names given.
func (p Pending) OpInto(more []Value, operator string, inputs ...Value) Value {
	output := p.graph.NewValue(operator)
	p.add(operator, inputs, append([]Value{output}, more...))
	return output
}

// OpAs is Op for an output whose name is given.
func (p Pending) OpAs(output Value, operator string, inputs ...Value) {
	p.add(operator, inputs, []Value{output})
}

func (p Pending) add(operator string, inputs, outputs []Value) {
	// Some of ONNX Runtime's fusions count a node's inputs, and crash on one that is there but empty.
	for len(inputs) > 0 && inputs[len(inputs)-1] == "" {
		inputs = inputs[:len(inputs)-1]
	}
	node := &pb.Node{OpType: &operator, Input: toStrings(inputs), Output: toStrings(outputs), Attribute: p.attributes}
	if domain, name, ok := cutDomain(operator); ok {
		node.OpType = &name
		node.Domain = &domain
		if !p.graph.Imports(domain) {
			model := p.graph.Edit()
			model.OpsetImport = append(model.OpsetImport, &pb.OperatorSet{Domain: &domain, Version: new(int64(1))})
		}
	}
	if !p.graph.fromFile { // one of a file's own nodes may have the name already
		node.Name = new(string(outputs[0]))
	}
	p.graph.AddNode(node)
}

func cutDomain(operator string) (domain, name string, found bool) {
	dot := strings.LastIndexByte(operator, '.')
	return operator[:max(dot, 0)], operator[dot+1:], dot >= 0
}

func toStrings(values []Value) []string {
	names := make([]string, len(values))
	for i, v := range values {
		names[i] = string(v)
	}
	return names
}

// AddNode appends a node to the main graph.
func (g *Graph) AddNode(node *pb.Node) {
	main := g.Edit().Graph
	main.Node = append(main.Node, node)
}

// Collect returns the nodes that build adds, and leaves them out of the graph. A pass puts them where they belong: in
// place of another node, or in a subgraph. Whatever else build adds stays in the graph.
func (g *Graph) Collect(build func()) []*pb.Node {
	main := g.Proto().Graph
	existing := main.Node
	changed := g.changed

	main.Node = nil
	build()
	added := main.Node

	main.Node = existing
	g.changed = changed
	return added
}

// Cast converts v to another element type.
func (g *Graph) Cast(v Value, to Type) Value {
	return g.With(Int("to", int(to))).Op("Cast", v)
}

// Reshape gives v a shape, in which 0 keeps an axis and -1 takes what remains.
func (g *Graph) Reshape(v Value, shape ...int) Value {
	return g.Op("Reshape", v, g.Ints(shape...))
}

// Weight adds an initializer whose bytes write produces when the graph is written out. The functions are called in the
// order of adding, each for exactly its little-endian bytes. The caller vouches that the shape's size fits an int.
func (g *Graph) Weight(typ Type, shape []int, write func(io.Writer) error) Value {
	size := widths[typ]
	for _, n := range shape {
		size *= n
	}
	weight := newTensor(typ, shape)
	g.setBlob(weight, blob{size: size, write: write})
	return g.addInitializer(weight)
}

func (g *Graph) setBlob(tensor *pb.Tensor, data blob) {
	if g.rawData == nil {
		g.rawData = map[*pb.Tensor]blob{}
	}
	tensor.RawData = nil
	g.rawData[tensor] = data
}

func newTensor(typ Type, shape []int) *pb.Tensor {
	return &pb.Tensor{DataType: new(int32(typ)), Dims: toInt64s(shape)}
}

func (g *Graph) addInitializer(tensor *pb.Tensor) Value {
	name := g.NewValue("weight")
	tensor.Name = new(string(name))
	main := g.Edit().Graph
	main.Initializer = append(main.Initializer, tensor)
	return name
}

// Constant adds a small constant from its bytes.
//
// In a built graph it is an initializer, and equal ones are stored once. In a graph from a file it is a Constant node,
// which is valid within a function too, and in a file so old that each of its initializers must be an input.
func (g *Graph) Constant(typ Type, shape []int, data []byte) Value {
	constant := newTensor(typ, shape)
	constant.RawData = data
	if g.fromFile {
		return g.With(&pb.Attribute{Name: new("value"), Type: new(tensorAttribute), T: constant}).Op("Constant")
	}

	key := fmt.Sprint(typ, shape, string(data))
	if g.constants[key] == "" {
		if g.constants == nil {
			g.constants = map[string]Value{}
		}
		g.constants[key] = g.addInitializer(constant)
	}
	return g.constants[key]
}

// Ints adds a constant vector of int64.
func (g *Graph) Ints(values ...int) Value {
	return g.Constant(Int64, []int{len(values)}, tensor.Vector(toInt64s(values)).Raw())
}

// Scalar adds a constant int64 with no axes.
func (g *Graph) Scalar(value int) Value {
	return g.Constant(Int64, nil, tensor.Scalar(int64(value)).Raw())
}

// Real adds a constant Float32 or Float16 with no axes.
func (g *Graph) Real(typ Type, value float32) Value {
	return g.Constant(typ, nil, AppendFloats(nil, typ, value))
}
