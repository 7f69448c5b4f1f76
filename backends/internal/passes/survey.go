package passes

import (
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir/pb"
)

// A Survey is what must be known of a model's operators before it runs on a GPU.
type Survey struct {
	// NeedsCuDNN names an operator, if there is one, whose CUDA kernel calls cuDNN.
	NeedsCuDNN string
	// Lookups are those whose indices a caller can push out of range.
	Lookups []Lookup
	// Unchecked names the indices of one more such lookup, if there is one. That lookup lies in a subgraph or a function,
	// from which its indices cannot be fetched.
	Unchecked string
}

// A Lookup reads a tensor at the places that another gives. CUDA's kernels do not check those places.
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
	// cuDNNReductions call cuDNN unless they reduce the last axis, for which they have a kernel of their own.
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

// A surveyor goes through the main graph or one function, with its subgraphs.
type surveyor struct {
	*Survey
	nested  bool // within a subgraph or a function
	depends map[string]dependence
	sameAs  map[string]string  // the integer input whose elements a tensor has
	weights map[string][]int64 // their shapes
}

// SurveyOf surveys a model.
func SurveyOf(g *onnxir.Graph) Survey {
	var survey Survey
	model := g.Proto()

	main := newSurveyor(&survey)
	main.defineTensors(model.Graph)
	main.surveyNodes(model.Graph.Node)

	for _, function := range model.Functions {
		s := newSurveyor(&survey)
		s.nested = true
		for _, parameter := range function.Input {
			s.define(parameter, onValues, "")
		}
		s.surveyNodes(function.Node)
	}
	return survey
}

func newSurveyor(survey *Survey) *surveyor {
	return &surveyor{
		Survey:  survey,
		depends: map[string]dependence{},
		sameAs:  map[string]string{},
		weights: map[string][]int64{},
	}
}

// define records a tensor. Its name may have been that of another, in an earlier subgraph.
func (s *surveyor) define(name string, depends dependence, sameAs string) {
	s.depends[name] = depends
	s.sameAs[name] = sameAs
	if s.nested {
		delete(s.weights, name)
	}
}

// defineTensors records a graph's weights and inputs.
func (s *surveyor) defineTensors(graph *pb.Graph) {
	for _, weight := range graph.Initializer {
		s.weights[weight.GetName()] = weight.Dims
	}
	for _, input := range graph.Input {
		sameAs := ""
		if !s.nested && isIndexType(elementType(input)) {
			sameAs = input.GetName()
		}
		s.define(input.GetName(), onValues, sameAs)
	}
}

func (s *surveyor) surveyNodes(nodes []*pb.Node) {
	for _, node := range nodes {
		if needsCuDNN(node) {
			s.NeedsCuDNN = node.GetOpType()
		}
		s.surveySubgraphs(node)

		switch node.GetOpType() {
		case "Gather", "GatherElements":
			axis := 0
			if axes := axesOf(node); len(axes) > 0 {
				axis = int(axes[0])
			}
			s.addLookup(onnxir.InputOf(node, 0), onnxir.InputOf(node, 1), axis)
		case "EmbedLayerNormalization":
			s.addEmbeddings(node)
		}
		s.defineOutputs(node)
	}
}

func needsCuDNN(node *pb.Node) bool {
	if slices.Contains(cuDNNReductions, node.GetOpType()) {
		return !slices.Equal(axesOf(node), []int64{-1})
	}
	return slices.Contains(cuDNNOperators, node.GetOpType())
}

// axesOf returns the numbers of a node's attribute axis or axes.
func axesOf(node *pb.Node) []int64 {
	if axis := onnxir.IntsOf(node, "axis"); axis != nil {
		return axis
	}
	return onnxir.IntsOf(node, "axes")
}

func (s *surveyor) defineOutputs(node *pb.Node) {
	depends := onNothing
	for _, name := range node.Input {
		depends = max(depends, s.depends[name])
	}
	switch node.GetOpType() {
	case "Shape", "Size":
		depends = min(depends, onShapes)
	case "If", "Loop", "Scan": // whose subgraphs can read any tensor
		depends = onValues
	}
	sameAs := ""
	if slices.Contains(elementKeepers, node.GetOpType()) {
		sameAs = s.sameAs[onnxir.InputOf(node, 0)]
	}
	for _, name := range node.Output {
		if name != "" { // which is an output that is left out
			s.define(name, depends, sameAs)
		}
	}
}

func (s *surveyor) surveySubgraphs(node *pb.Node) {
	outer := s.nested
	s.nested = true
	for _, subgraph := range onnxir.Subgraphs(node) {
		s.defineTensors(subgraph)
		// The first input of a loop's body counts the trips, up to the loop's own first input.
		if trips := onnxir.InputOf(node, 0); node.GetOpType() == "Loop" && len(subgraph.Input) > 0 && trips != "" {
			s.define(subgraph.Input[0].GetName(), s.depends[trips], "")
		}
		s.surveyNodes(subgraph.Node)
	}
	s.nested = outer
}

// addEmbeddings records the three lookups of an EmbedLayerNormalization.
func (s *surveyor) addEmbeddings(node *pb.Node) {
	var (
		ids           = onnxir.InputOf(node, 0)
		segments      = onnxir.InputOf(node, 1)
		wordTable     = onnxir.InputOf(node, 2)
		positionTable = onnxir.InputOf(node, 3)
		segmentTable  = onnxir.InputOf(node, 4)
		positions     = onnxir.InputOf(node, 8)
	)
	s.addLookup(wordTable, ids, 0)
	s.addLookup(segmentTable, segments, 0)
	s.addLookup(positionTable, positions, 0)

	input := s.sameAs[ids]
	shape := s.weights[positionTable]
	if positions == "" && input != "" && len(shape) > 0 {
		s.Lookups = append(s.Lookups, Lookup{Input: input, Size: int(shape[0]), ByPosition: true})
	}
}

// addLookup records a lookup whose indices come from the caller's values, or from their shapes if the table has a fixed size.
func (s *surveyor) addLookup(table, indices string, axis int) {
	shape, isWeight := s.weights[table]
	isFixed := isWeight || s.depends[table] == onNothing
	followsTable := s.depends[indices] == onShapes && !isFixed
	if s.depends[indices] == onNothing || followsTable {
		return
	}

	lookup := Lookup{Table: table, Indices: indices, Axis: axis}
	if s.sameAs[indices] != "" && axis >= 0 && axis < len(shape) {
		lookup.Input = s.sameAs[indices]
		lookup.Size = int(shape[axis])
	}
	if s.nested && lookup.Input == "" {
		s.Unchecked = indices
		return
	}
	s.Lookups = append(s.Lookups, lookup)
}
