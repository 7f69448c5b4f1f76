package onnxgraph

import (
	"bytes"
	"errors"
	"fmt"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

const (
	irVersion     = 9
	opset         = 20
	runtimeDomain = "com.microsoft"
)

// Field numbers of ONNX's messages.
const (
	modelIRVersion, modelGraph, modelOpset = 1, 7, 8
	opsetDomain, opsetVersion              = 1, 2

	graphNode, graphName, graphInitializer, graphInput, graphOutput          = 1, 2, 5, 11, 12
	nodeInput, nodeOutput, nodeName, nodeOperator, nodeAttribute, nodeDomain = 1, 2, 3, 4, 5, 7
	tensorDims, tensorType, tensorName, tensorData                           = 1, 2, 8, 9

	attributeName, attributeFloat, attributeInt, attributeString, attributeType = 1, 2, 3, 4, 20

	infoName, infoType, typeTensor, typeElement, typeShape, shapeAxis, axisSize, axisName = 1, 2, 1, 1, 2, 1, 1, 2
)

// Values of an attribute's type field.
const isFloat, isInt, isString = 1, 2, 3

// ErrTooLarge means that the weights do not fit one protobuf message.
var ErrTooLarge = errors.New("an ONNX model in memory holds at most 2 GiB")

// An Attribute is a constant setting of an operator.
type Attribute []byte

// Int returns an integer attribute.
func Int(name string, value int) Attribute {
	return appendInt(attribute(name, isInt), attributeInt, value)
}

// Float returns a real attribute.
func Float(name string, value float32) Attribute {
	b := protowire.AppendTag(attribute(name, isFloat), attributeFloat, protowire.Fixed32Type)
	return protowire.AppendFixed32(b, math.Float32bits(value))
}

// String returns a text attribute.
func String(name, value string) Attribute {
	return appendBytes(attribute(name, isString), attributeString, value)
}

func attribute(name string, typ int) []byte {
	return appendInt(appendBytes(nil, attributeName, name), attributeType, typ)
}

// Encode returns the model's file, in one allocation of its exact size.
func (g *Graph) Encode() ([]byte, error) {
	name := appendBytes(nil, graphName, "tutti")
	size := len(name) + len(g.fields)
	headers := make([][]byte, len(g.weights))
	for i, w := range g.weights {
		headers[i] = w.header()
		size += len(headers[i]) + w.size
	}

	head := appendInt(nil, modelIRVersion, irVersion)
	head = appendBytes(head, modelOpset, appendInt(nil, opsetVersion, opset))
	head = appendBytes(head, modelOpset, appendInt(appendBytes(nil, opsetDomain, runtimeDomain), opsetVersion, 1))
	head = appendLength(head, modelGraph, size)
	if size += len(head); size > math.MaxInt32 {
		return nil, fmt.Errorf("%w, and this one takes %.1f GiB", ErrTooLarge, float64(size)/(1<<30))
	}

	out := bytes.NewBuffer(make([]byte, 0, size))
	out.Write(head)
	out.Write(name)
	out.Write(g.fields)
	for i, w := range g.weights {
		out.Write(headers[i])
		start := out.Len()
		if err := w.write(out); err != nil {
			return nil, err
		}
		if n := out.Len() - start; n != w.size {
			return nil, fmt.Errorf("a weight of shape %v came as %d bytes, expected %d", w.shape, n, w.size)
		}
	}
	return out.Bytes(), nil
}

// header returns the weight's field of the graph, up to where its data begins.
func (w weight) header() []byte {
	var tensor []byte
	for _, n := range w.shape {
		tensor = appendInt(tensor, tensorDims, n)
	}
	tensor = appendInt(tensor, tensorType, int(w.typ))
	tensor = appendBytes(tensor, tensorName, w.name)
	tensor = appendLength(tensor, tensorData, w.size)
	return append(appendLength(nil, graphInitializer, len(tensor)+w.size), tensor...)
}

func valueInfo(name string, typ Type, shape []Axis) []byte {
	var axes []byte
	for _, axis := range shape {
		if axis.Name != "" {
			axes = appendBytes(axes, shapeAxis, appendBytes(nil, axisName, axis.Name))
		} else {
			axes = appendBytes(axes, shapeAxis, appendInt(nil, axisSize, axis.Size))
		}
	}
	tensor := appendBytes(appendInt(nil, typeElement, int(typ)), typeShape, axes)
	return appendBytes(appendBytes(nil, infoName, name), infoType, appendBytes(nil, typeTensor, tensor))
}

func appendInt(b []byte, field protowire.Number, value int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.VarintType), uint64(value))
}

func appendLength(b []byte, field protowire.Number, length int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.BytesType), uint64(length))
}

func appendBytes[T ~string | ~[]byte](b []byte, field protowire.Number, value T) []byte {
	return append(appendLength(b, field, len(value)), value...)
}
