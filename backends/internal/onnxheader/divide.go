package onnxheader

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// castLikeOpset has CastLike, with which a guard needs no knowledge of its operands' type.
const castLikeOpset = 15

// GuardDivisions returns a model that never divides an integer by -1, or nil if the one in r cannot.
//
// On x86 the least int32 or int64 over -1 is a trap, which ends the process. A guarded Div or Mod divides by 1
// instead, and Div negates the result. That overflows as the model's other integer operators do, and changes no other answer.
func GuardDivisions(r *io.SectionReader) ([]byte, error) {
	g := guard{decoder: decoder{wire: newWire(r)}, risky: map[int64]int32{}}
	model := field{typ: protowire.BytesType, end: r.Size()}
	for f := range g.fields(model) {
		if f.num == modelOpset {
			g.version = cmp.Or(g.opset(f), g.version)
		}
	}
	for f := range g.fields(model) {
		switch f.num {
		case modelGraph:
			g.searchGraph(f, map[string]operand{})
		case modelFunction:
			g.searchNodes(f, functionNode, map[string]operand{}, nil)
		}
	}
	if len(g.risky) == 0 || g.err != nil {
		return nil, g.err
	}
	guarded := g.edit(model, func(f field) []byte {
		switch f.num {
		case modelGraph:
			return g.rewriteNodes(f, graphNode)
		case modelFunction:
			return g.rewriteNodes(f, functionNode)
		}
		return nil
	})
	return guarded, g.err
}

type guard struct {
	decoder
	version int
	risky   map[int64]int32 // the operands' type, or 0, by where the node starts
}

// searchGraph notes the divisions that need a guard, and returns the types of the graph's outputs.
func (g *guard) searchGraph(graph field, known map[string]operand) (types []int32) {
	declared := map[string]int32{}
	var inputs, outputs []Value
	for f := range g.fields(graph) {
		switch f.num {
		case graphInitializer:
			name, o := g.constant(f)
			known[name] = o
		case graphInput:
			inputs = append(inputs, g.value(f))
		case graphOutput, graphValueInfo:
			v := g.value(f)
			declared[v.Name] = v.ElemType
			if f.num == graphOutput {
				outputs = append(outputs, v)
			}
		}
	}
	for _, in := range inputs { // which may stand in for an initializer
		known[in.Name] = operand{typ: in.ElemType}
	}
	g.searchNodes(graph, graphNode, known, declared)
	for _, out := range outputs {
		types = append(types, known[out.Name].typ)
	}
	return types
}

func (g *guard) searchNodes(parent field, num protowire.Number, known map[string]operand, declared map[string]int32) {
	for node := range g.fields(parent) {
		if node.num != num {
			continue
		}
		op := g.operation(node)
		if (op.operator == "Div" || op.operator == "Mod") && len(op.inputs) == 2 && len(op.outputs) == 1 {
			divisor := known[op.inputs[1]]
			typ := cmp.Or(divisor.typ, known[op.inputs[0]].typ, declared[op.outputs[0]])
			if !divisor.noMinusOne && (typ == isInt32 || typ == isInt64 || typ == 0 && g.version >= castLikeOpset) {
				g.risky[node.start] = typ
			}
		}
		var inner []int32 // those of a subgraph, whose last outputs are the node's
		for _, attribute := range op.attributes {
			for f := range g.fields(attribute) {
				if f.num == attributeGraph || f.num == attributeGraphs {
					inner = g.searchGraph(f, known)
				}
			}
		}
		first := g.result(op, known)
		for i, name := range op.outputs {
			var o operand
			switch at := len(inner) - len(op.outputs) + i; {
			case len(inner) >= len(op.outputs):
				o.typ = inner[at]
			case i == 0, op.operator == "Split":
				o = first
			case op.operator == "TopK", op.operator == "MaxPool", op.operator == "Unique":
				o.typ = isInt64
			}
			known[name] = operand{cmp.Or(declared[name], o.typ), o.noMinusOne}
		}
	}
}

// rewriteNodes returns the field of a graph or a function, with its guards.
func (g *guard) rewriteNodes(parent field, num protowire.Number) []byte {
	return appendField(nil, parent.num, g.edit(parent, func(node field) []byte {
		if node.num != num {
			return nil
		}
		if typ, risky := g.risky[node.start]; risky {
			return g.guarded(node, typ)
		}
		return appendField(nil, num, g.rewrite(node, nodeAttribute, func(attribute field) []byte {
			return g.edit(attribute, func(f field) []byte {
				if f.num != attributeGraph && f.num != attributeGraphs {
					return nil
				}
				return g.rewriteNodes(f, graphNode)
			})
		}))
	}))
}

// guarded returns the nodes that stand for a Div or a Mod.
func (g *guard) guarded(node field, typ int32) (nodes []byte) {
	op := g.operation(node)
	if g.err != nil {
		return nil
	}
	write := func(output, operator string, attributes []byte, inputs ...string) string {
		var fields []byte
		for _, in := range inputs {
			fields = appendField(fields, nodeInput, []byte(in))
		}
		fields = appendField(appendField(fields, nodeOutput, []byte(output)), nodeOperator, []byte(operator))
		nodes = appendField(nodes, node.num, append(fields, attributes...))
		return output
	}
	add := func(operator string, attributes []byte, inputs ...string) string {
		return write(fmt.Sprintf("tutti/guard/%d/%d", node.start, len(nodes)), operator, attributes, inputs...)
	}
	attribute := func(name string, typ uint64, value []byte) []byte {
		return appendField(nil, nodeAttribute, appendNumber(appendField(value, attributeName, []byte(name)), attributeType, typ))
	}
	cast := func(x string, to int32) string {
		return add("Cast", attribute("to", isIntAttribute, appendNumber(nil, attributeInt, uint64(to))), x)
	}
	scalar := func(typ int32, bits uint64) string {
		tensor := appendField(appendNumber(nil, tensorElemType, uint64(typ)), tensorRawData, binary.LittleEndian.AppendUint64(nil, bits))
		return add("Constant", attribute("value", isTensorAttribute, appendField(nil, attributeTensor, tensor)))
	}

	divisor := op.inputs[1]
	wide := int32(isInt64)
	minusOne := uint64(math.MaxUint64)
	if typ == 0 { // it may be unsigned
		wide = isDouble
		minusOne = math.Float64bits(-1)
	}
	hit := cast(add("Equal", nil, cast(divisor, wide), scalar(wide, minusOne)), isInt64)
	sign := add("Sub", nil, scalar(isInt64, 1), add("Add", nil, hit, hit))
	if typ == 0 {
		sign = add("CastLike", nil, sign, divisor)
	} else {
		sign = cast(sign, typ)
	}
	divisor = add("Mul", nil, divisor, sign)
	if op.operator == "Div" {
		write(op.outputs[0], "Mul", nil, add("Div", nil, op.inputs[0], divisor), sign)
		return nodes
	}
	var attributes []byte
	for _, f := range op.attributes {
		attributes = appendField(attributes, nodeAttribute, g.appendRange(nil, f.start, f.end))
	}
	write(op.outputs[0], "Mod", attributes, op.inputs[0], divisor)
	return nodes
}
