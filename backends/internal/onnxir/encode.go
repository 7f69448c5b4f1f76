package onnxir

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
)

// Opset is the version of ONNX's operators in every Graph.
const Opset = 20

const (
	irVersion     = 9
	runtimeDomain = "com.microsoft"

	weightsFile = "weights.bin"
	maxInline   = 16 << 10 // bytes; shapes are inferred from small constants, which must be in the model itself
)

// Field numbers of ONNX's messages.
const (
	modelIRVersion, modelGraph, modelOpset = 1, 7, 8
	opsetDomain, opsetVersion              = 1, 2

	graphNode, graphName, graphInitializer, graphInput, graphOutput                = 1, 2, 5, 11, 12
	nodeInput, nodeOutput, nodeName, nodeOperator, nodeAttribute, nodeDomain       = 1, 2, 3, 4, 5, 7
	tensorDims, tensorType, tensorName, tensorData, tensorExternal, tensorLocation = 1, 2, 8, 9, 13, 14
	entryKey, entryValue                                                           = 1, 2

	attributeName, attributeFloat, attributeInt, attributeString, attributeInts, attributeType = 1, 2, 3, 4, 8, 20

	infoName, infoType, typeTensor, typeElement, typeShape, shapeAxis, axisSize, axisName = 1, 2, 1, 1, 2, 1, 1, 2
)

// Values of an attribute's type, and of a tensor's location.
const isFloat, isInt, isString, isInts, isInFile = 1, 2, 3, 7, 1

// ErrTooLarge means that the weights do not fit one protobuf message.
var ErrTooLarge = errors.New("an ONNX model in memory holds at most 2 GiB")

// An Attribute is a constant setting of an operator.
type Attribute []byte

// Int returns an integer attribute.
func Int(name string, value int) Attribute {
	return appendInt(attribute(name, isInt), attributeInt, value)
}

// Ints returns an attribute that is a list of integers.
func Ints(name string, values ...int) Attribute {
	b := attribute(name, isInts)
	for _, value := range values {
		b = appendInt(b, attributeInts, value)
	}
	return b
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
	return g.encode(nil)
}

// Save writes the model into a folder, with its large weights in a file of their own, and returns the model's path.
// Such a model may have any size, and ONNX Runtime maps its weights where it would otherwise copy them.
func (g *Graph) Save(folder string) (path string, err error) {
	file, err := os.Create(filepath.Join(folder, weightsFile))
	if err != nil {
		return "", err
	}
	external := bufio.NewWriterSize(file, 1<<20)
	model, err := g.encode(external)
	if err := cmp.Or(err, external.Flush(), file.Close()); err != nil {
		return "", err
	}
	path = filepath.Join(folder, "model.onnx")
	return path, os.WriteFile(path, model, 0o600)
}

// encode writes the large weights to external, unless it is nil.
func (g *Graph) encode(external io.Writer) ([]byte, error) {
	isExternal := func(w weight) bool { return external != nil && w.size > maxInline }
	name := appendBytes(nil, graphName, "tutti")
	size := len(name) + len(g.fields)
	offset := 0
	headers := make([][]byte, len(g.weights))
	for i, w := range g.weights {
		if isExternal(w) {
			headers[i] = w.external(offset)
			offset += w.size + w.gap()
		} else {
			headers[i] = w.inline()
			size += w.size
		}
		size += len(headers[i])
	}

	head := appendInt(nil, modelIRVersion, irVersion)
	head = appendBytes(head, modelOpset, appendInt(nil, opsetVersion, Opset))
	head = appendBytes(head, modelOpset, appendInt(appendBytes(nil, opsetDomain, runtimeDomain), opsetVersion, 1))
	head = appendLength(head, modelGraph, size)
	size += len(head)
	if size > math.MaxInt32 {
		return nil, fmt.Errorf("%w, and this one takes %.1f GiB", ErrTooLarge, float64(size)/(1<<30))
	}

	out := bytes.NewBuffer(make([]byte, 0, size))
	out.Write(head)
	out.Write(name)
	out.Write(g.fields)
	for i, w := range g.weights {
		out.Write(headers[i])
		to := io.Writer(out)
		gap := 0
		if isExternal(w) {
			to = external
			gap = w.gap()
		}
		if err := w.writeTo(to, gap); err != nil {
			return nil, err
		}
	}
	return out.Bytes(), nil
}

// gap returns the bytes that align what follows the weight in a file.
func (w weight) gap() int { return -w.size & 63 }

func (w weight) writeTo(to io.Writer, gap int) error {
	counted := &counter{Writer: to}
	if err := w.write(counted); err != nil {
		return err
	}
	if counted.bytes != w.size {
		return fmt.Errorf("a weight of shape %v came as %d bytes, expected %d", w.shape, counted.bytes, w.size)
	}
	_, err := to.Write(make([]byte, gap))
	return err
}

type counter struct {
	io.Writer
	bytes int
}

func (c *counter) Write(p []byte) (int, error) {
	c.bytes += len(p)
	return c.Writer.Write(p)
}

func (w weight) description() (tensor []byte) {
	for _, n := range w.shape {
		tensor = appendInt(tensor, tensorDims, n)
	}
	return appendBytes(appendInt(tensor, tensorType, int(w.typ)), tensorName, w.name)
}

// inline returns the weight's field of the graph, up to where its data begins.
func (w weight) inline() []byte {
	tensor := appendLength(w.description(), tensorData, w.size)
	return append(appendLength(nil, graphInitializer, len(tensor)+w.size), tensor...)
}

// external returns the weight's field of the graph, for data at an offset in weightsFile.
func (w weight) external(offset int) []byte {
	tensor := appendInt(w.description(), tensorLocation, isInFile)
	for _, entry := range [][2]string{{"location", weightsFile}, {"offset", strconv.Itoa(offset)}, {"length", strconv.Itoa(w.size)}} {
		tensor = appendBytes(tensor, tensorExternal, appendBytes(appendBytes(nil, entryKey, entry[0]), entryValue, entry[1]))
	}
	return appendBytes(nil, graphInitializer, tensor)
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
