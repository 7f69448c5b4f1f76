// Package onnxir writes ONNX models: a Graph collects operators and weights, and Encode or Save writes them out.
//
// A weight is a function that produces its bytes, so a Graph holds no copy of it.
package onnxir

import (
	"encoding/binary"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/x448/float16"

	"github.com/tutti-gateway/tutti/tensor"
)

// A Type is an element type, numbered as in ONNX's TensorProto.
type Type int

// The element types that graphs here need.
const (
	Float32 Type = 1
	Uint8   Type = 2
	Int8    Type = 3
	Int32   Type = 6
	Int64   Type = 7
	Bool    Type = 9
	Float16 Type = 10
)

var widths = map[Type]int{Float32: 4, Uint8: 1, Int8: 1, Int32: 4, Int64: 8, Bool: 1, Float16: 2}

// A Value names a tensor of a graph. The empty one leaves out an optional input.
type Value string

// An Axis of an input or output has a fixed size, or a name if its size varies.
type Axis struct {
	Size int
	Name string
}

// A Graph is a model in the making. The zero value is an empty one.
type Graph struct {
	fields  []byte // the GraphProto, less its initializers
	weights []weight
	small   map[string]Value
	values  int
}

type weight struct {
	name  Value
	typ   Type
	shape []int
	size  int
	write func(io.Writer) error
}

// Input declares an input.
func (g *Graph) Input(name string, typ Type, shape ...Axis) Value {
	g.fields = appendBytes(g.fields, graphInput, valueInfo(name, typ, shape))
	return Value(name)
}

// Output declares v as an output.
func (g *Graph) Output(name string, v Value, typ Type, shape ...Axis) {
	g.node("Identity", []Value{v}, []Value{Value(name)}, nil)
	g.Expose(Value(name), typ, shape...)
}

// Expose declares v as an output under its own name, so that its operator writes straight into the caller's memory.
func (g *Graph) Expose(v Value, typ Type, shape ...Axis) {
	g.fields = appendBytes(g.fields, graphOutput, valueInfo(string(v), typ, shape))
}

// Op adds an operator of opset 20 and returns its first output.
// One of ONNX Runtime's own is spelled with its domain: com.microsoft.FusedMatMul.
func (g *Graph) Op(operator string, inputs ...Value) Value {
	return g.With().Op(operator, inputs...)
}

// With gives attributes to the next operator: g.With(Int("axis", 1)).Op("Gather", x, i).
func (g *Graph) With(attributes ...Attribute) Pending {
	return Pending{g, attributes}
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
	output := p.graph.newValue(operator)
	p.graph.node(operator, inputs, append([]Value{output}, more...), p.attributes)
	return output
}

// OpAs is Op for an output whose name is given.
func (p Pending) OpAs(output Value, operator string, inputs ...Value) {
	p.graph.node(operator, inputs, []Value{output}, p.attributes)
}

// Cast converts v to another element type.
func (g *Graph) Cast(v Value, to Type) Value {
	return g.With(Int("to", int(to))).Op("Cast", v)
}

// Reshape gives v a shape, in which 0 keeps an axis and -1 takes what remains.
func (g *Graph) Reshape(v Value, shape ...int) Value {
	return g.Op("Reshape", v, g.Ints(shape...))
}

// Weight adds a constant. Each write is called in the order of adding, for exactly its little-endian bytes.
// The caller vouches that the shape's size fits an int.
func (g *Graph) Weight(typ Type, shape []int, write func(io.Writer) error) Value {
	size := widths[typ]
	for _, n := range shape {
		size *= n
	}
	w := weight{g.newValue("weight"), typ, shape, size, write}
	g.weights = append(g.weights, w)
	return w.name
}

// Constant adds a small constant from its bytes. Equal ones are stored once.
func (g *Graph) Constant(typ Type, shape []int, data []byte) Value {
	key := fmt.Sprint(typ, shape, string(data))
	if g.small[key] == "" {
		if g.small == nil {
			g.small = map[string]Value{}
		}
		g.small[key] = g.Weight(typ, shape, func(w io.Writer) error {
			_, err := w.Write(data)
			return err
		})
	}
	return g.small[key]
}

// Ints adds a constant vector of int64.
func (g *Graph) Ints(values ...int) Value {
	return g.Constant(Int64, []int{len(values)}, appendInts(nil, values...))
}

// Scalar adds a constant int64 with no axes.
func (g *Graph) Scalar(value int) Value {
	return g.Constant(Int64, nil, appendInts(nil, value))
}

// Real adds a constant Float32 or Float16 with no axes.
func (g *Graph) Real(typ Type, value float32) Value {
	return g.Constant(typ, nil, AppendFloats(nil, typ, value))
}

// AppendFloats appends values as the bytes of a Float32 or Float16 tensor.
func AppendFloats(dst []byte, typ Type, values ...float32) []byte {
	if typ == Float16 {
		for _, v := range values {
			dst = binary.LittleEndian.AppendUint16(dst, float16.Fromfloat32(v).Bits())
		}
		return dst
	}
	return append(dst, tensor.Vector(values).Raw()...)
}

func appendInts(dst []byte, values ...int) []byte {
	for _, v := range values {
		dst = binary.LittleEndian.AppendUint64(dst, uint64(v))
	}
	return dst
}

func (g *Graph) newValue(hint string) Value {
	g.values++
	return Value(hint + "_" + strconv.Itoa(g.values))
}

func (g *Graph) node(operator string, inputs, outputs []Value, attributes []Attribute) {
	// Some of ONNX Runtime's fusions count a node's inputs, and crash on one that is there but empty.
	for len(inputs) > 0 && inputs[len(inputs)-1] == "" {
		inputs = inputs[:len(inputs)-1]
	}
	var node []byte
	for _, input := range inputs {
		node = appendBytes(node, nodeInput, input)
	}
	for _, output := range outputs {
		node = appendBytes(node, nodeOutput, output)
	}
	node = appendBytes(node, nodeName, outputs[0])
	if name, ok := strings.CutPrefix(operator, runtimeDomain+"."); ok {
		node = appendBytes(node, nodeDomain, runtimeDomain)
		operator = name
	}
	node = appendBytes(node, nodeOperator, operator)
	for _, attribute := range attributes {
		node = appendBytes(node, nodeAttribute, attribute)
	}
	g.fields = appendBytes(g.fields, graphNode, node)
}
