package passes

import (
	"bytes"
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir/pb"
)

// maxSearchedConstant is the size in bytes up to which a constant is searched for a -1.
const maxSearchedConstant = 4 << 10

// An operand is what GuardDivisions knows of a tensor.
type operand struct {
	typ           onnxir.Type // 0 if unknown
	lacksMinusOne bool
}

// operands go by their names.
type operands map[string]operand

var (
	// resultTypes are of the operators whose result may not have the type of an input, unless an attribute gives another.
	// The empty name stands for every operator that is not ONNX's own.
	resultTypes = map[string]onnxir.Type{
		"Shape": onnxir.Int64, "Size": onnxir.Int64, "ArgMax": onnxir.Int64, "ArgMin": onnxir.Int64,
		"NonZero": onnxir.Int64, "NonMaxSuppression": onnxir.Int64, "SequenceLength": onnxir.Int64,
		"MatMulInteger": onnxir.Int32, "ConvInteger": onnxir.Int32, "Multinomial": onnxir.Int32,
		"ConstantOfShape": onnxir.Float32, "TfIdfVectorizer": onnxir.Float32,
		"HannWindow": 0, "HammingWindow": 0, "BlackmanWindow": 0, "MelWeightMatrix": 0,
		"Cast": 0, "BitCast": 0, "If": 0, "Loop": 0, "Scan": 0, "SequenceMap": 0, "": 0,
	}
	// typedLike has the input whose type the result takes, where that is not the first.
	typedLike = map[string]int{"Where": 1, "CastLike": 1, "DequantizeLinear": 1, "OneHot": 2}
	// rearranging operators give only elements of their first input.
	rearranging = []string{"Identity", "Gather", "Slice", "Squeeze", "Unsqueeze", "Reshape", "Expand"}
)

// standardOperator returns a node's operator if that is one of ONNX's own, and otherwise "".
func standardOperator(node *pb.Node) string {
	if !onnxir.IsStandard(node.GetDomain()) {
		return ""
	}
	return node.GetOpType()
}

func elementType(info *pb.ValueInfo) onnxir.Type {
	return onnxir.Type(info.GetType().GetTensorType().GetElemType())
}

func isIndexType(typ onnxir.Type) bool { return typ == onnxir.Int32 || typ == onnxir.Int64 }

func constantOperand(g *onnxir.Graph, constant *pb.Tensor) operand {
	return operand{
		typ:           onnxir.Type(constant.GetDataType()),
		lacksMinusOne: len(constant.ExternalData) == 0 && lacksMinusOne(g, constant),
	}
}

// lacksMinusOne searches the encoding of a tensor or an attribute, and so covers every way to store integers: -1 has
// four bytes of ones both as raw data and as a varint.
func lacksMinusOne(g *onnxir.Graph, message proto.Message) bool {
	if !g.IsInline(message) || proto.Size(message) > maxSearchedConstant {
		return false
	}
	encoded, err := proto.Marshal(message)
	return err == nil && !bytes.Contains(encoded, []byte{0xff, 0xff, 0xff, 0xff})
}

// inferResults returns what is known of each of a node's outputs. subgraphTypes are the types of the outputs of its
// subgraph, if it has one. The last of those are the node's.
func inferResults(g *onnxir.Graph, node *pb.Node, known operands, subgraphTypes []onnxir.Type) []operand {
	operator := standardOperator(node)
	first := inferFirstResult(g, node, known)
	results := make([]operand, len(node.Output))
	for i := range results {
		switch {
		case len(subgraphTypes) >= len(results):
			results[i].typ = subgraphTypes[len(subgraphTypes)-len(results)+i]
		case i == 0, operator == "Split":
			results[i] = first
		case operator == "TopK", operator == "MaxPool", operator == "Unique":
			results[i].typ = onnxir.Int64
		}
	}
	return results
}

func inferFirstResult(g *onnxir.Graph, node *pb.Node, known operands) operand {
	operator := standardOperator(node)
	if operator == "" {
		return operand{}
	}
	var source operand
	if at := typedLike[operator]; at < len(node.Input) {
		source = known[node.Input[at]]
	}
	result := operand{typ: source.typ}
	if typ, ok := resultTypes[operator]; ok {
		result.typ = typ
	}

	for _, attribute := range node.Attribute {
		if attribute.RefAttrName != nil { // the function's caller gives the value
			return operand{}
		}
		if attribute.T != nil {
			result = constantOperand(g, attribute.T)
		}
		switch attribute.GetName() {
		case "to", "dtype":
			result.typ = cmp.Or(onnxir.Type(int32(attribute.GetI())), result.typ)
		case "value_int", "value_ints":
			result = operand{typ: onnxir.Int64, lacksMinusOne: lacksMinusOne(g, attribute)}
		}
	}

	countsElements := operator == "Shape" || operator == "Size"
	widens := operator == "Cast" && result.typ == onnxir.Int64 && isIndexType(source.typ)
	keepsElements := widens || slices.Contains(rearranging, operator)
	inheritsLack := keepsElements && source.lacksMinusOne
	result.lacksMinusOne = result.lacksMinusOne || countsElements || inheritsLack
	return result
}
