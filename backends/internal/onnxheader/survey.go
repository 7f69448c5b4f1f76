package onnxheader

import (
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// A Survey is what must be known of a model's operators before it runs on a GPU.
type Survey struct {
	// NeedsCuDNN names an operator, if there is one, whose CUDA kernel calls cuDNN.
	NeedsCuDNN string
	// Lookups are those whose indices a caller can push out of range.
	Lookups []Lookup
	// Unchecked names the indices of one more such lookup, if there is one. It lies in a subgraph or a function, from
	// which they cannot be fetched.
	Unchecked string
}

// A Lookup reads a tensor at the places that another gives. CUDA's kernels do not check those.
type Lookup struct {
	Table, Indices string
	Axis           int
	// Input and Size are set if the indices are the elements of one of the model's inputs, and the table is a weight.
	// The indices can then be checked before the call.
	Input string
	Size  int
	// ByPosition says that the indices are the places along the last axis of Input, and not its elements.
	ByPosition bool
}

var (
	cuDNNOperators = []string{
		"Conv", "ConvTranspose", "ConvTransposeWithDynamicPads", "FusedConv", "NhwcConv", "RNN", "GRU", "LSTM", "Einsum",
		"AveragePool", "MaxPool", "GlobalAveragePool", "GlobalMaxPool", "BatchNormalization", "InstanceNormalization", "LRN",
		"ReduceMax", "ReduceMin", "ReduceProd", "ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp",
		"BiasSoftmax", "MultiHeadAttention", "Attention",
	}
	// cuDNNReductions have a kernel of their own for the last axis.
	cuDNNReductions = []string{"ReduceMean", "ArgMax", "ArgMin"}
	// elementKeepers give all the elements of their first input, and no others.
	elementKeepers = []string{"Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze"}
)

// A dependence is the most that a tensor takes from the model's inputs.
type dependence int

const (
	onNothing dependence = iota
	onShapes
	onValues
)

type surveyor struct {
	decoder
	Survey
	nested  bool // within a subgraph or a function
	depends map[string]dependence
	sameAs  map[string]string // the integer input whose elements a tensor has
	weights map[string][]int  // their shapes
}

// ReadSurvey surveys the model in r.
func ReadSurvey(r *io.SectionReader) (Survey, error) {
	s := surveyor{decoder: decoder{wire: newWire(r)}}
	for f := range s.fields(field{typ: protowire.BytesType, end: r.Size()}) {
		if f.num != modelGraph && f.num != modelFunction {
			continue
		}
		s.depends = map[string]dependence{}
		s.sameAs = map[string]string{}
		s.weights = map[string][]int{}
		s.nested = f.num == modelFunction
		if f.num == modelGraph {
			s.readTensors(f)
			s.readNodes(f, graphNode)
		} else {
			s.readParameters(f)
			s.readNodes(f, functionNode)
		}
	}
	return s.Survey, s.err
}

// define notes a tensor. Its name may have been that of another, in an earlier subgraph.
func (s *surveyor) define(name string, depends dependence, sameAs string) {
	s.depends[name] = depends
	s.sameAs[name] = sameAs
	if s.nested {
		delete(s.weights, name)
	}
}

func (s *surveyor) readParameters(function field) {
	for f := range s.fields(function) {
		if f.num == functionInput {
			s.define(s.text(f), onValues, "")
		}
	}
}

// readTensors notes a graph's weights and inputs, and returns the names of the inputs.
func (s *surveyor) readTensors(graph field) (inputs []string) {
	for f := range s.fields(graph) {
		switch f.num {
		case graphInitializer:
			name, _ := s.constant(f)
			s.weights[name] = s.numbers(f, tensorDims)
		case graphInput:
			in := s.value(f)
			sameAs := ""
			if !s.nested && (in.ElemType == isInt32 || in.ElemType == isInt64) {
				sameAs = in.Name
			}
			s.define(in.Name, onValues, sameAs)
			inputs = append(inputs, in.Name)
		}
	}
	return inputs
}

// readNodes surveys those of a graph or a function.
func (s *surveyor) readNodes(parent field, nodes protowire.Number) {
	for node := range s.fields(parent) {
		if node.num != nodes {
			continue
		}
		op := s.operation(node)
		onLastAxis := slices.Equal(s.axes(op), []int{-1})
		if slices.Contains(cuDNNOperators, op.name) || slices.Contains(cuDNNReductions, op.name) && !onLastAxis {
			s.NeedsCuDNN = op.name
		}
		s.readSubgraphs(op)

		depends := onNothing
		sameAs := ""
		for _, name := range op.inputs {
			depends = max(depends, s.depends[name])
		}
		switch op.name {
		case "Shape", "Size":
			depends = min(depends, onShapes)
		case "If", "Loop", "Scan": // whose subgraphs can read any tensor
			depends = onValues
		case "Gather", "GatherElements":
			s.addLookup(op.input(0), op.input(1), append(s.axes(op), 0)[0])
		case "EmbedLayerNormalization":
			s.addEmbeddings(op)
		}
		if slices.Contains(elementKeepers, op.name) {
			sameAs = s.sameAs[op.input(0)]
		}
		for _, name := range op.outputs {
			if name != "" { // which is an output that is left out
				s.define(name, depends, sameAs)
			}
		}
	}
}

func (s *surveyor) readSubgraphs(op operation) {
	outer := s.nested
	s.nested = true
	for _, attribute := range op.attributes {
		for f := range s.fields(attribute) {
			if f.num != attributeGraph && f.num != attributeGraphs {
				continue
			}
			inputs := s.readTensors(f)
			if op.name == "Loop" && len(inputs) > 0 && op.input(0) != "" { // the first counts the trips
				s.define(inputs[0], s.depends[op.input(0)], "")
			}
			s.readNodes(f, graphNode)
		}
	}
	s.nested = outer
}

func (s *surveyor) addEmbeddings(op operation) {
	const ids, segments, wordTable, positionTable, segmentTable, positions = 0, 1, 2, 3, 4, 8
	s.addLookup(op.input(wordTable), op.input(ids), 0)
	s.addLookup(op.input(segmentTable), op.input(segments), 0)
	s.addLookup(op.input(positionTable), op.input(positions), 0)
	input := s.sameAs[op.input(ids)]
	shape := s.weights[op.input(positionTable)]
	if op.input(positions) == "" && input != "" && len(shape) > 0 {
		s.Lookups = append(s.Lookups, Lookup{Input: input, Size: shape[0], ByPosition: true})
	}
}

// addLookup notes one whose indices come from the caller's values, or from their shapes if the table has a fixed size.
func (s *surveyor) addLookup(table, indices string, axis int) {
	shape, isWeight := s.weights[table]
	isFixed := isWeight || s.depends[table] == onNothing
	if s.depends[indices] == onNothing || s.depends[indices] == onShapes && !isFixed {
		return
	}
	lookup := Lookup{Table: table, Indices: indices, Axis: axis}
	if s.sameAs[indices] != "" && axis >= 0 && axis < len(shape) {
		lookup.Input = s.sameAs[indices]
		lookup.Size = shape[axis]
	}
	if s.nested && lookup.Input == "" {
		s.Unchecked = indices
		return
	}
	s.Lookups = append(s.Lookups, lookup)
}

// axes returns the numbers of an operation's attribute axis or axes.
func (w *wire) axes(op operation) []int {
	for _, attribute := range op.attributes {
		for f := range w.fields(attribute) {
			if f.num == attributeName && slices.Contains([]string{"axis", "axes"}, w.text(f)) {
				return append(w.numbers(attribute, attributeInt), w.numbers(attribute, attributeInts)...)
			}
		}
	}
	return nil
}

// numbers returns those of a repeated field, which a writer may have packed.
func (w *wire) numbers(message field, num protowire.Number) (numbers []int) {
	for f := range w.fields(message) {
		if f.num != num {
			continue
		}
		if f.typ != protowire.BytesType {
			numbers = append(numbers, int(w.number(f)))
			continue
		}
		for packed := []byte(w.text(f)); len(packed) > 0; {
			number, size := protowire.ConsumeVarint(packed)
			if size < 0 {
				w.fail(&malformedError{offset: f.start})
				break
			}
			numbers = append(numbers, int(number))
			packed = packed[size:]
		}
	}
	return numbers
}
