package passes

import (
	"cmp"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

// castLikeOpset has CastLike, with which a guard needs no knowledge of its operands' type.
const castLikeOpset = 15

// GuardDivisions is a pass after which a model never divides an integer by -1.
//
// On x86 the least int32 or int64 over -1 is a trap, which ends the process. A guarded Div or Mod divides by 1 instead,
// and Div negates the result. That overflows as the model's other integer operators do, and changes no other answer.
func GuardDivisions(g *onnxir.Graph) error {
	guard := divisionGuard{graph: g, hasCastLike: g.Opset() >= castLikeOpset}
	model := g.Proto()
	guard.guardGraph(model.Graph, operands{})
	for _, function := range model.Functions {
		function.Node = guard.guardNodes(function.Node, operands{}, nil)
	}
	return nil
}

type divisionGuard struct {
	graph       *onnxir.Graph
	hasCastLike bool
}

// guardGraph guards the main graph or a subgraph, and returns the types of its outputs.
func (d divisionGuard) guardGraph(graph *pb.Graph, known operands) (outputTypes []onnxir.Type) {
	for _, initializer := range graph.Initializer {
		known[initializer.GetName()] = constantOperand(d.graph, initializer)
	}
	for _, input := range graph.Input { // which may stand in for an initializer
		known[input.GetName()] = operand{typ: elementType(input)}
	}
	declared := map[string]onnxir.Type{}
	for _, infos := range [][]*pb.ValueInfo{graph.Output, graph.ValueInfo} {
		for _, info := range infos {
			declared[info.GetName()] = elementType(info)
		}
	}

	graph.Node = d.guardNodes(graph.Node, known, declared)
	for _, output := range graph.Output {
		outputTypes = append(outputTypes, known[output.GetName()].typ)
	}
	return outputTypes
}

// guardNodes returns the nodes with a guarded division in place of each that may trap. It adds their outputs to known.
func (d divisionGuard) guardNodes(nodes []*pb.Node, known operands, declared map[string]onnxir.Type) []*pb.Node {
	guarded := make([]*pb.Node, 0, len(nodes))
	for _, node := range nodes {
		if typ, mayTrap := d.mayTrap(node, known, declared); mayTrap {
			d.graph.Edit()
			guarded = append(guarded, d.graph.Collect(func() { d.addGuarded(node, typ) })...)
		} else {
			guarded = append(guarded, node)
		}

		var subgraphTypes []onnxir.Type
		for _, subgraph := range onnxir.Subgraphs(node) {
			subgraphTypes = d.guardGraph(subgraph, known)
		}
		for i, result := range inferResults(d.graph, node, known, subgraphTypes) {
			name := node.Output[i]
			result.typ = cmp.Or(declared[name], result.typ)
			known[name] = result
		}
	}
	return guarded
}

// mayTrap reports whether a node may divide an int32 or an int64 by -1. typ is that of its operands, or 0 if unknown.
func (d divisionGuard) mayTrap(node *pb.Node, known operands, declared map[string]onnxir.Type) (typ onnxir.Type, _ bool) {
	operator := standardOperator(node)
	isDivision := operator == "Div" || operator == "Mod"
	if !isDivision || len(node.Input) != 2 || len(node.Output) != 1 {
		return 0, false
	}
	divisor := known[node.Input[1]]
	if divisor.lacksMinusOne {
		return 0, false
	}
	typ = cmp.Or(divisor.typ, known[node.Input[0]].typ, declared[node.Output[0]])
	if typ == 0 {
		return 0, d.hasCastLike
	}
	return typ, isIndexType(typ)
}

// addGuarded adds the nodes that stand for a Div or a Mod.
func (d divisionGuard) addGuarded(node *pb.Node, typ onnxir.Type) {
	g := d.graph
	dividend := onnxir.Value(node.Input[0])
	divisor := onnxir.Value(node.Input[1])
	result := onnxir.Value(node.Output[0])

	sign := d.addSign(divisor, typ)
	divisor = g.Op("Mul", divisor, sign)
	if node.GetOpType() == "Div" {
		g.With().OpAs(result, "Mul", g.Op("Div", dividend, divisor), sign)
	} else {
		g.With(node.Attribute...).OpAs(result, "Mod", dividend, divisor)
	}
}

// addSign returns a tensor of the divisor's type that is -1 where the divisor is -1, and 1 elsewhere.
func (d divisionGuard) addSign(divisor onnxir.Value, typ onnxir.Type) onnxir.Value {
	g := d.graph
	var isMinusOne onnxir.Value
	if typ == 0 { // the divisor may be unsigned, and the largest uint64 is -1 as an int64
		isMinusOne = g.Op("Equal", g.Cast(divisor, onnxir.Float64), g.Constant(onnxir.Float64, nil, tensor.Scalar(-1.0).Raw()))
	} else {
		isMinusOne = g.Op("Equal", g.Cast(divisor, onnxir.Int64), g.Scalar(-1))
	}
	hit := g.Cast(isMinusOne, onnxir.Int64)
	sign := g.Op("Sub", g.Scalar(1), g.Op("Add", hit, hit))
	if typ == 0 {
		return g.Op("CastLike", sign, divisor)
	}
	return g.Cast(sign, typ)
}
