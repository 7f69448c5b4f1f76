package unpad

import (
	"encoding/binary"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
)

// Field numbers of onnx.proto, as messageField.
const (
	modelGraph, modelOpset    = 7, 8
	opsetDomain, opsetVersion = 1, 2

	graphNode, graphInitializer, graphInput, graphOutput, graphSparseInitializer = 1, 5, 11, 12, 15

	nodeInput, nodeOutput, nodeOperator, nodeAttribute, nodeDomain = 1, 2, 4, 5, 7

	attributeName, attributeInt, attributeTensor, attributeGraph = 1, 3, 5, 6
	attributeInts, attributeGraphs, attributeType                = 8, 11, 20

	tensorDims, tensorType, tensorInts, tensorName, tensorRaw = 1, 2, 7, 8, 9

	infoName, infoType, typeTensor, typeElement, typeShape, shapeAxis = 1, 2, 1, 1, 2, 1
)

// ONNX's numbers for two element types, and for an attribute that is an integer.
const isFloat32, isInt64, isInt = 1, 7, 2

const (
	minOpset = 9 // has each operator that is added, for every element type
	maxInts  = 8 // of a constant that is read
)

var errUnsupported = errors.New("the model is malformed, or has subgraphs")

// A field is one of a protobuf message. Its bytes are the model's.
type field struct {
	num    protowire.Number
	whole  []byte
	data   []byte // of a string, a message or a packed list
	number uint64
	typ    protowire.Type
}

// A graph is a model's, in the file's order.
type graph struct {
	nodes   []*node
	outputs []output
	values  map[string]*value

	// The model's fields and the graph's, but for the graph itself, its nodes and its outputs.
	around, rest [][]byte
	err          error
}

type output struct {
	name  string
	whole []byte
}

type node struct {
	operator string // with its domain, unless that is ONNX's own
	inputs   []*value
	outputs  []*value
	ints     map[string][]int64 // by attribute
	tensor   []byte             // of a Constant
	whole    []byte
	settings []byte // the fields that a copy on other values shares
}

// A value is a tensor of the graph, and what is known of it. An optional input that is left out has no name.
type value struct {
	name     string
	order    int // above that of each value that it is made from
	producer *node
	constant *constant
	rank     int // or unknown
	size     int // the number of elements, or unknown
	perToken bool
	role     role
}

const unknown = -1

type constant struct {
	typ  uint64
	dims []int64
	ints []int64 // if it has a few
}

// fields iterates over a message. A fault ends the loop, and is kept.
func (g *graph) fields(message []byte) func(yield func(field) bool) {
	return func(yield func(field) bool) {
		for len(message) > 0 && g.err == nil {
			num, typ, size := protowire.ConsumeField(message)
			if size < 0 {
				g.err = errUnsupported
				return
			}
			f := field{num: num, typ: typ, whole: message[:size]}
			_, _, tag := protowire.ConsumeTag(message)
			switch typ {
			case protowire.VarintType:
				f.number, _ = protowire.ConsumeVarint(message[tag:])
			case protowire.BytesType:
				f.data, _ = protowire.ConsumeBytes(message[tag:])
			}
			message = message[size:]
			if !yield(f) {
				return
			}
		}
	}
}

// find returns the last field of that number, which is the one that counts.
func (g *graph) find(message []byte, num protowire.Number) (found field) {
	for f := range g.fields(message) {
		if f.num == num {
			found = f
		}
	}
	return found
}

// appendTo adds the field's numbers to a list, be they packed or not.
func (f field) appendTo(list []int64) []int64 {
	if f.typ == protowire.VarintType {
		return append(list, int64(f.number))
	}
	for number, size := protowire.ConsumeVarint(f.data); size > 0; number, size = protowire.ConsumeVarint(f.data) {
		list = append(list, int64(number))
		f.data = f.data[size:]
	}
	return list
}

// read fails unless each value is made once, and before it is used.
func read(model []byte) (*graph, error) {
	g := &graph{values: map[string]*value{"": {rank: unknown, size: unknown}}}
	var (
		nodes, inputs []field
		opset         uint64
	)
	for top := range g.fields(model) {
		if top.num == modelOpset && len(g.find(top.data, opsetDomain).data) == 0 {
			opset = g.find(top.data, opsetVersion).number
		}
		if top.num != modelGraph {
			g.around = append(g.around, top.whole)
			continue
		}
		for f := range g.fields(top.data) {
			switch f.num {
			case graphNode:
				nodes = append(nodes, f)
				continue
			case graphInput:
				inputs = append(inputs, f)
			case graphOutput:
				g.outputs = append(g.outputs, output{string(g.find(f.data, infoName).data), f.whole})
				continue
			case graphInitializer:
				g.define(string(g.find(f.data, tensorName).data)).hold(g.readTensor(f.data))
			case graphSparseInitializer:
				return nil, errUnsupported
			}
			g.rest = append(g.rest, f.whole)
		}
	}
	for _, f := range inputs {
		name := string(g.find(f.data, infoName).data)
		delete(g.values, name) // an initializer that the caller may replace is no constant
		g.define(name)
	}
	for _, f := range nodes {
		g.nodes = append(g.nodes, g.readNode(f))
	}
	for _, out := range g.outputs {
		g.use(out.name)
	}
	if opset < minOpset {
		return nil, errUnsupported
	}
	return g, g.err
}

func (g *graph) define(name string) *value {
	v := &value{name: name, order: len(g.values), rank: unknown, size: unknown}
	if g.values[name] == nil {
		g.values[name] = v
	} else if name != "" {
		g.err = errUnsupported
	}
	return v
}

func (g *graph) use(name string) *value {
	if g.values[name] == nil {
		g.err = errUnsupported
		return g.define(name)
	}
	return g.values[name]
}

func (g *graph) readNode(whole field) *node {
	n := &node{whole: whole.whole, ints: map[string][]int64{}, operator: string(g.find(whole.data, nodeOperator).data)}
	var outputs []string
	for f := range g.fields(whole.data) {
		switch f.num {
		case nodeInput:
			n.inputs = append(n.inputs, g.use(string(f.data)))
		case nodeOutput:
			outputs = append(outputs, string(f.data))
		case nodeOperator, nodeDomain, nodeAttribute:
			n.settings = append(n.settings, f.whole...)
			if f.num == nodeAttribute {
				g.readAttribute(n, f.data)
			}
		}
	}
	if domain := g.find(whole.data, nodeDomain).data; len(domain) > 0 {
		n.operator = string(domain) + "." + n.operator
	}
	for _, name := range outputs {
		v := g.define(name)
		n.outputs = append(n.outputs, v)
		if name != "" {
			v.producer = n
		}
	}
	if n.operator == "Constant" && n.tensor != nil && len(outputs) == 1 {
		n.outputs[0].hold(g.readTensor(n.tensor))
	}
	return n
}

func (g *graph) readAttribute(n *node, attribute []byte) {
	name := string(g.find(attribute, attributeName).data)
	n.ints[name] = nil
	for f := range g.fields(attribute) {
		switch f.num {
		case attributeInt, attributeInts:
			n.ints[name] = f.appendTo(n.ints[name])
		case attributeTensor:
			n.tensor = f.data
		case attributeGraph, attributeGraphs: // may use any value, with no mention of it among the node's inputs
			g.err = errUnsupported
		}
	}
	if n.ints[name] == nil && g.find(attribute, attributeType).number == isInt {
		n.ints[name] = []int64{0} // which some writers leave out
	}
}

func (g *graph) readTensor(tensor []byte) *constant {
	c := &constant{typ: g.find(tensor, tensorType).number}
	for f := range g.fields(tensor) {
		switch {
		case f.num == tensorDims:
			c.dims = f.appendTo(c.dims)
		case c.typ != isInt64 || len(f.data) > maxInts*binary.MaxVarintLen64:
		case f.num == tensorInts:
			c.ints = f.appendTo(c.ints)
		case f.num == tensorRaw:
			for raw := f.data; len(raw) >= 8; raw = raw[8:] {
				c.ints = append(c.ints, int64(binary.LittleEndian.Uint64(raw)))
			}
		}
	}
	return c
}

func (v *value) hold(c *constant) {
	v.constant = c
	v.rank = len(c.dims)
	v.size = 1
	for _, n := range c.dims {
		v.size *= int(n)
	}
}
