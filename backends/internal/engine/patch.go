package engine

import (
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/tensor"
)

// A patch is operators and outputs to put after a model's own. Appending to a protobuf message adds to its lists, so
// the model need not be parsed.
type patch struct {
	opset int // the model's
	onGPU bool

	graph message
	nodes int
}

// encode returns the bytes to append to the model, or nil.
func (p *patch) encode() []byte {
	if p.graph == nil {
		return nil
	}
	return message(nil).bytes(7, p.graph) // ModelProto.graph
}

// add adds a NodeProto, and returns the name of its result.
func (p *patch) add(operator string, inputs []string, attributes ...onnxir.Attribute) string {
	p.nodes++
	var node message
	for _, input := range inputs {
		node = node.text(1, input)
	}
	result := "tutti/patch/" + strconv.Itoa(p.nodes)
	node = node.text(2, result).text(4, operator)
	for _, attribute := range attributes {
		node = node.bytes(5, attribute)
	}
	p.graph = p.graph.bytes(1, node)
	return result
}

// output adds a tensor to the graph's outputs.
func (p *patch) output(name string, dtype tensor.DType) string {
	p.graph = p.graph.bytes(12, valueInfo(name, dtype))
	return name
}

// valueInfo returns a ValueInfoProto with no shape.
func valueInfo(name string, dtype tensor.DType) message {
	tensorType := message(nil).number(1, slices.Index(dtypes, dtype))
	return message(nil).text(1, name).bytes(2, message(nil).bytes(1, tensorType))
}

func (p *patch) constant(t tensor.Tensor) string {
	var value message // a TensorProto
	for _, size := range t.Shape() {
		value = value.number(1, size)
	}
	value = value.number(2, slices.Index(dtypes, t.DType())).bytes(9, t.Raw())
	const isTensor = 4 // a type of AttributeProto
	return p.add("Constant", nil, onnxir.Attribute(message(nil).text(1, "value").number(20, isTensor).bytes(5, value)))
}

func (p *patch) cast(x string, to tensor.DType) string {
	return p.add("Cast", []string{x}, onnxir.Int("to", slices.Index(dtypes, to)))
}

// reshape takes 0 for an axis that is kept, and -1 for what remains.
func (p *patch) reshape(x string, shape ...int64) string {
	return p.add("Reshape", []string{x, p.constant(tensor.Vector(shape))})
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
