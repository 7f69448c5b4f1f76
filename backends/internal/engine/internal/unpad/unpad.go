// Package unpad rewrites an exported transformer so that its linear layers compute no padding.
//
// Between two attentions, each token is worked on by itself. There the rewritten graph holds a matrix with a row for
// each real token, on which ONNX Runtime also has faster kernels. All else gets the rectangle that it had before.
// Where only each text's first token is read, the last layer computes only that.
package unpad

import (
	"bytes"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tutti-gateway/tutti/tensor"
)

const (
	prefix = "tutti/unpad/"
	places = prefix + "places" // [real tokens]: where each is in the flattened rectangle
	rows   = prefix + "rows"   // [texts, tokens]: each place's row in the matrix
	firsts = prefix + "firsts" // [texts]: where each begins in the flattened rectangle
	starts = prefix + "starts" // [texts]: where each begins in the matrix
	spread = prefix + "spread" // the shape [texts, tokens, 1]
)

// Inputs are those that a rewritten model takes after its own.
var Inputs = []string{places, rows, firsts, starts, spread}

// Feed returns the values of Inputs, for texts of the given lengths that are padded at their ends to the longest.
func Feed(lengths []int) []tensor.Tensor {
	longest := slices.Max(lengths)
	var kept, row, first, start []int64
	for _, length := range lengths {
		first = append(first, int64(len(row)))
		start = append(start, int64(len(kept)))
		for token := range longest {
			if token < length {
				kept = append(kept, int64(len(row)))
			}
			row = append(row, int64(len(kept)-1)) // padding repeats its own text's last token
		}
	}
	return []tensor.Tensor{
		tensor.Vector(kept), tensor.New(row, len(lengths), longest), tensor.Vector(first), tensor.Vector(start),
		tensor.Vector([]int64{int64(len(lengths)), int64(longest), 1}),
	}
}

// Rewrite returns the new model, or nil if it finds no attention block that it knows. padded names the inputs of
// the shape [texts, tokens]. The model's answers at real tokens must not depend on how much padding follows them.
// Only the outputs that are fetched remain.
func Rewrite(model []byte, padded, fetched []string) []byte {
	g, err := read(model)
	if err != nil {
		return nil
	}
	g.analyze(padded)
	w := &writer{kept: map[*node]bool{}, matrices: map[selection]string{}}
	for _, out := range g.outputs {
		if slices.Contains(fetched, out.name) {
			w.rectangle(g.values[out.name])
			g.rest = append(g.rest, out.whole)
		}
	}
	if len(w.matrices) == 0 {
		return nil
	}
	for _, name := range Inputs {
		axes := appendField(nil, shapeAxis, "")
		if name == rows {
			axes = appendField(axes, shapeAxis, "")
		}
		typ := appendField(nil, typeTensor, appendField(appendNumber(nil, typeElement, isInt64), typeShape, axes))
		w.fields = appendField(w.fields, graphInput, appendField(appendField(nil, infoName, name), infoType, typ))
	}
	size := len(w.fields)
	for _, field := range g.rest {
		size += len(field)
	}
	head := protowire.AppendVarint(protowire.AppendTag(nil, modelGraph, protowire.BytesType), uint64(size))
	return bytes.Join(slices.Concat(g.around, [][]byte{head}, g.rest, [][]byte{w.fields}), nil)
}

// A writer adds the nodes that a value needs when it is first asked for, so those that nothing needs are left out.
type writer struct {
	fields   []byte
	kept     map[*node]bool
	matrices map[selection]string
	made     int
}

// A selection is some tokens of a value, as a matrix.
type selection struct {
	of     *value
	tokens string // places or firsts
}

// rectangle computes a value under its own name, in its own shape.
func (w *writer) rectangle(v *value) string {
	n := v.producer
	if n == nil || w.kept[n] {
		return v.name
	}
	w.kept[n] = true
	switch {
	case v.role == state:
		w.add(v.name, operator("Gather"), w.matrix(v, places), rows)
	case n.takesFirstTokens():
		w.add(v.name, operator("Identity"), w.matrix(n.inputs[0], firsts))
	default:
		for _, in := range n.inputs {
			w.rectangle(in)
		}
		w.fields = append(w.fields, n.whole...)
	}
	return v.name
}

func (n *node) takesFirstTokens() bool {
	index := n.input(1)
	return n.operator == "Gather" && n.attribute("axis", 0) == 1 && n.input(0).role == state &&
		index.constant != nil && index.rank == 0 && slices.Equal(index.constant.ints, []int64{0})
}

// matrix computes some tokens of a value, and returns their name.
func (w *writer) matrix(v *value, tokens string) string {
	if v.constant != nil {
		return w.rectangle(v)
	}
	key := selection{v, tokens}
	if w.matrices[key] == "" {
		w.matrices[key] = w.newMatrix(v, tokens)
	}
	return w.matrices[key]
}

func (w *writer) newMatrix(v *value, tokens string) string {
	if all := w.matrices[selection{v, places}]; all != "" {
		return w.add("", operator("Gather"), all, starts)
	}
	if v.role != state && v.role != projected {
		whole := w.rectangle(v)
		if !v.perToken { // the model may rely on broadcasting
			whole = w.add("", operator("Expand"), whole, spread)
		}
		return w.add("", operator("Gather"), w.add("", withAxis(operator("Flatten"), 2), whole), tokens)
	}
	settings := v.producer.settings
	inputs := v.producer.inputs
	if operands := v.producer.linear(); operands != nil {
		settings = operator("Gemm")
		inputs = operands
	}
	// Attention goes first. It needs every token of the earlier states, which a selection can then be taken from.
	for _, in := range inputs {
		if in.role == projected {
			w.matrix(in, tokens)
		}
	}
	names := make([]string, len(inputs))
	for i, in := range inputs {
		names[i] = w.matrix(in, tokens)
	}
	return w.add("", settings, names...)
}

// linear returns the operands of a Gemm, if the node adds a bias to a product with weights.
func (n *node) linear() []*value {
	product := n.input(0)
	bias := n.input(1)
	if product.constant != nil {
		product, bias = bias, product
	}
	if n.operator != "Add" || bias.constant == nil || bias.rank != 1 || bias.constant.typ != isFloat32 || product.producer.operator != "MatMul" {
		return nil
	}
	x := product.producer.input(0)
	weight := product.producer.input(1)
	if weight.constant == nil || weight.rank != 2 || weight.constant.dims[1] != bias.constant.dims[0] {
		return nil
	}
	return []*value{x, weight, bias}
}

// add appends a node, and returns the name of its output, which it makes up if none is given.
func (w *writer) add(output string, settings []byte, inputs ...string) string {
	if output == "" {
		w.made++
		output = prefix + strconv.Itoa(w.made)
	}
	var fields []byte
	for _, in := range inputs {
		fields = appendField(fields, nodeInput, in)
	}
	w.fields = appendField(w.fields, graphNode, append(appendField(fields, nodeOutput, output), settings...))
	return output
}

func operator(name string) []byte { return appendField(nil, nodeOperator, name) }

func withAxis(settings []byte, axis uint64) []byte {
	return appendField(settings, nodeAttribute, appendNumber(appendNumber(appendField(nil, attributeName, "axis"), attributeInt, axis), attributeType, isInt))
}

func appendField[T string | []byte](message []byte, num protowire.Number, data T) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, num, protowire.BytesType), []byte(data))
}

func appendNumber(message []byte, num protowire.Number, number uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(message, num, protowire.VarintType), number)
}
