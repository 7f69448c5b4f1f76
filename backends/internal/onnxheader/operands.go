package onnxheader

import (
	"bytes"
	"cmp"
	"slices"
)

// ONNX's numbers for some element types.
const isFloat, isInt32, isInt64, isDouble = 1, 6, 7, 11

// maxConstant is the size in bytes up to which a constant is looked into.
const maxConstant = 4 << 10

// An operand is what is known of a tensor.
type operand struct {
	typ        int32 // or 0
	noMinusOne bool
}

// An operation is a node of a graph.
type operation struct {
	name            string // of its operator, in any domain
	operator        string // empty unless it is one of ONNX's own
	inputs, outputs []string
	attributes      []field
}

var (
	// resultTypes are of the operators whose result may not have the type of an input, unless an attribute gives another.
	resultTypes = map[string]int32{
		"Shape": isInt64, "Size": isInt64, "ArgMax": isInt64, "ArgMin": isInt64, "NonZero": isInt64, "NonMaxSuppression": isInt64,
		"SequenceLength": isInt64, "MatMulInteger": isInt32, "ConvInteger": isInt32, "Multinomial": isInt32,
		"ConstantOfShape": isFloat, "TfIdfVectorizer": isFloat, "HannWindow": 0, "HammingWindow": 0, "BlackmanWindow": 0,
		"MelWeightMatrix": 0, "Cast": 0, "BitCast": 0, "If": 0, "Loop": 0, "Scan": 0, "SequenceMap": 0, "": 0,
	}
	// typedLike has the input whose type the result takes, where that is not the first.
	typedLike = map[string]int{"Where": 1, "CastLike": 1, "DequantizeLinear": 1, "OneHot": 2}
	// rearranging operators give only elements of their first input.
	rearranging = []string{"Identity", "Gather", "Slice", "Squeeze", "Unsqueeze", "Reshape", "Expand"}
)

func (w *wire) operation(node field) (op operation) {
	standard := true
	for f := range w.fields(node) {
		switch f.num {
		case nodeInput:
			op.inputs = append(op.inputs, w.text(f))
		case nodeOutput:
			op.outputs = append(op.outputs, w.text(f))
		case nodeOperator:
			op.name = w.text(f)
		case nodeDomain:
			standard = isStandard(w.text(f))
		case nodeAttribute:
			op.attributes = append(op.attributes, f)
		}
	}
	if standard {
		op.operator = op.name
	}
	return op
}

// input returns the name of an input, which is empty if that is left out.
func (op operation) input(at int) string {
	if at >= len(op.inputs) {
		return ""
	}
	return op.inputs[at]
}

// constant returns the name of a TensorProto, and what is known of it.
func (w *wire) constant(tensor field) (name string, o operand) {
	o.noMinusOne = w.lacksMinusOne(tensor)
	for f := range w.fields(tensor) {
		switch f.num {
		case tensorName:
			name = w.text(f)
		case tensorElemType:
			o.typ = int32(w.number(f))
		case tensorExternalData:
			o.noMinusOne = false
		}
	}
	return name, o
}

// lacksMinusOne need not parse a message, since -1 has four bytes of ones both as raw data and as a varint.
func (w *wire) lacksMinusOne(message field) bool {
	size := message.end - message.start
	return size <= maxConstant && !bytes.Contains(w.at(message.start, size), []byte{0xff, 0xff, 0xff, 0xff})
}

// result infers an operation's first output from its inputs.
func (w *wire) result(op operation, known map[string]operand) (o operand) {
	var like operand
	if at := typedLike[op.operator]; at < len(op.inputs) {
		like = known[op.inputs[at]]
	}
	typ, special := resultTypes[op.operator]
	o.typ = like.typ
	if special {
		o.typ = typ
	}
	for _, attribute := range op.attributes {
		var name string
		var number int64
		for f := range w.fields(attribute) {
			switch {
			case f.num == attributeName:
				name = w.text(f)
			case f.num == attributeInt:
				number = w.number(f)
			case f.num == attributeTensor && op.operator != "":
				_, o = w.constant(f)
			case f.num == attributeReference: // to one of a function's
				return operand{}
			}
		}
		switch {
		case op.operator == "":
		case name == "to", name == "dtype":
			o.typ = cmp.Or(int32(number), o.typ)
		case name == "value_int", name == "value_ints":
			o = operand{isInt64, w.lacksMinusOne(attribute)}
		}
	}
	widens := op.operator == "Cast" && o.typ == isInt64 && (like.typ == isInt32 || like.typ == isInt64)
	o.noMinusOne = o.noMinusOne || op.operator == "Shape" || op.operator == "Size" ||
		like.noMinusOne && (widens || slices.Contains(rearranging, op.operator))
	return o
}
