package onnx

import (
	"slices"

	ort "github.com/yalue/onnxruntime_go"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// output says how one of a model's outputs is fetched.
type output struct {
	batch.Tensor
	// names are what the session is asked for: the output itself, or its elements and then its shape.
	names []string
}

// planOutputs also returns bytes to append to the model, or nil if it is fine as it is.
//
// The binding fails on an output that has no axes, or whose elements are half floats. For each that might, the
// patch adds operators that give its elements as a matrix that the binding can read, and its shape beside them.
// Appending to a protobuf message adds to its lists, so the model need not be parsed.
func planOutputs(declared []batch.Tensor) (outputs []output, patch []byte) {
	var graph message
	for _, t := range declared {
		half := t.DType == tensor.FP16 || t.DType == tensor.BF16
		if t.DType == tensor.JSON || !half && len(t.Axes) > 0 {
			outputs = append(outputs, output{t, []string{t.Name}})
			continue
		}
		source, dtype := t.Name, t.DType
		elements, shape := "tutti/elements/"+t.Name, "tutti/shape/"+t.Name
		if half {
			source, dtype = "tutti/fp32/"+t.Name, tensor.FP32
			graph = graph.node("Cast", t.Name, source, intAttribute("to", slices.Index(dtypes, dtype)))
		}
		graph = graph.node("Flatten", source, elements, intAttribute("axis", 0)).output(elements, dtype)
		graph = graph.node("Shape", source, shape, nil).output(shape, tensor.Int64)
		outputs = append(outputs, output{t, []string{elements, shape}})
	}
	if graph == nil {
		return outputs, nil
	}
	return outputs, message(nil).bytes(7, graph) // ModelProto.graph
}

// read converts the values that were fetched for the output, which come first in results.
func (o output) read(results []ort.Value) (tensor.Tensor, error) {
	t, err := fromValue(results[0])
	if err != nil || len(o.names) == 1 {
		return t, err
	}
	shape, err := fromValue(results[1])
	if err != nil {
		return t, err
	}
	if o.AnyRank || shape.Len() == len(o.Axes) {
		t, err = t.Reshape(toInts(shape.Int64s())...)
	} else { // a scalar that went in as a list of one
		t, err = t.Reshape(o.Type().Shape...)
	}
	if err != nil {
		return t, err
	}
	return t.Cast(o.DType)
}

// message is the protobuf encoding of a part of a model.
type message []byte

func (m message) bytes(field protowire.Number, value []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), value)
}

func (m message) text(field protowire.Number, value string) message {
	return m.bytes(field, []byte(value))
}

func (m message) number(field protowire.Number, value int) message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(value))
}

// node adds a NodeProto to a GraphProto.
func (m message) node(operator, input, output string, attribute message) message {
	node := message(nil).text(1, input).text(2, output).text(4, operator)
	if attribute != nil {
		node = node.bytes(5, attribute)
	}
	return m.bytes(1, node)
}

// output adds a ValueInfoProto, with no shape, to the outputs of a GraphProto.
func (m message) output(name string, dtype tensor.DType) message {
	tensorType := message(nil).number(1, slices.Index(dtypes, dtype))
	return m.bytes(12, message(nil).text(1, name).bytes(2, message(nil).bytes(1, tensorType)))
}

func intAttribute(name string, value int) message {
	const typeInt = 2
	return message(nil).text(1, name).number(3, value).number(20, typeInt)
}
