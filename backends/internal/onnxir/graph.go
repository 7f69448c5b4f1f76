// Package onnxir holds an ONNX model as a Graph, which is read or built once, changed by passes, and written once.
//
// A Graph never holds a large weight. It holds where the weight lies in its file, or the function that produces it,
// and copies the bytes straight to the output when it is written.
//
// Start with graph.go. build.go adds operators and weights, read.go reads a file, and write.go writes one.
// data.go reads a weight for a pass.
// signature.go learns a model's inputs and outputs without decoding its nodes. Both find fields through wire.go.
package onnxir

import (
	"cmp"
	"io"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir/pb"
)

// Opset is the version of ONNX's operators in a Graph that is built, rather than read.
const Opset = 20

// OwnDomain is the domain of tutti's own operators.
const OwnDomain = "tutti"

const (
	irVersion     = 9
	runtimeDomain = "com.microsoft"

	// maxInline is the size in bytes up to which data is held in its message. Shapes are inferred from small constants,
	// which must therefore be in the model itself.
	maxInline = 16 << 10
)

// A Graph is a model. The zero value is an empty one, to build on.
type Graph struct {
	// WeightsFolder is the folder in which the locations of external weights are resolved.
	WeightsFolder string

	model    *pb.Model
	fromFile bool
	changed  bool

	// rawData stands for the raw_data of the tensors that do not hold theirs.
	rawData map[*pb.Tensor]blob
	// skipped has the encoded fields that the reader left in the file, such as long lists of numbers.
	skipped map[proto.Message][]blob

	constants map[string]Value // by type, shape and data
	values    int              // how many have been named
}

// A blob is bytes that are produced only when the model is written.
type blob struct {
	size  int
	write func(io.Writer) error
}

// Proto returns the model's messages. Whoever changes them must call Edit. Large data is absent from them: see IsInline.
func (g *Graph) Proto() *pb.Model {
	if g.model == nil {
		g.model = newModel(&pb.Graph{Name: new("tutti")})
	}
	return g.model
}

// Edit marks the graph as changed, and returns the model's messages. Large data belongs to its message by address,
// so a message may be moved, and must not be cloned.
func (g *Graph) Edit() *pb.Model {
	g.changed = true
	return g.Proto()
}

// Changed reports whether the graph may differ from the file that it was read from.
func (g *Graph) Changed() bool { return g.changed }

// Replace puts a new model, with the given main graph and the builder's versions, in place of the whole model.
func (g *Graph) Replace(main *pb.Graph) {
	g.model = newModel(main)
	g.changed = true
}

func newModel(graph *pb.Graph) *pb.Model {
	return &pb.Model{
		IrVersion: new(int64(irVersion)),
		Graph:     graph,
		OpsetImport: []*pb.OperatorSet{
			{Version: new(int64(Opset))},
			{Domain: new(runtimeDomain), Version: new(int64(1))},
		},
	}
}

// Opset returns the version of ONNX's own operators in the model, or 0 if it imports none.
func (g *Graph) Opset() int {
	version := 0
	for _, set := range g.Proto().GetOpsetImport() {
		version = cmp.Or(standardVersion(set), version)
	}
	return version
}

// Imports reports whether the model may have operators of a domain.
func (g *Graph) Imports(domain string) bool {
	return slices.ContainsFunc(g.Proto().OpsetImport, func(set *pb.OperatorSet) bool { return set.GetDomain() == domain })
}

// standardVersion returns the version of a set of ONNX's own operators, and 0 for any other set.
func standardVersion(set *pb.OperatorSet) int {
	if !IsStandard(set.GetDomain()) {
		return 0
	}
	return int(set.GetVersion())
}

// IsStandard reports whether a domain names ONNX's own operators.
func IsStandard(domain string) bool { return domain == "" || domain == "ai.onnx" }

// IsInline reports whether one of the graph's messages, and each message within it, holds all of its own bytes.
func (g *Graph) IsInline(message proto.Message) bool {
	for inner := range walk(message) {
		if len(g.skipped[inner]) > 0 {
			return false
		}
		if tensor, ok := inner.(*pb.Tensor); ok && g.hasBlob(tensor) {
			return false
		}
	}
	return true
}

func (g *Graph) hasBlob(tensor *pb.Tensor) bool {
	_, ok := g.rawData[tensor]
	return ok
}

// ExternalTensors returns the tensors whose data is in another file, be they initializers or attributes, in the main
// graph, a subgraph or a function.
func (g *Graph) ExternalTensors() (tensors []*pb.Tensor) {
	for message := range walk(g.Proto()) {
		if tensor, ok := message.(*pb.Tensor); ok && isExternal(tensor) {
			tensors = append(tensors, tensor)
		}
	}
	return tensors
}

// LocationKey is the key, among a tensor's external data, of the path of its file.
const LocationKey = "location"

// externalLocation is the data_location of a tensor whose data is in another file.
const externalLocation = 1

func isExternal(tensor *pb.Tensor) bool { return tensor.GetDataLocation() == externalLocation }

// Subgraphs returns the graphs among a node's attributes, such as the branches of an If.
func Subgraphs(node *pb.Node) (graphs []*pb.Graph) {
	for _, attribute := range node.GetAttribute() {
		if attribute.G != nil {
			graphs = append(graphs, attribute.G)
		}
		graphs = append(graphs, attribute.Graphs...)
	}
	return graphs
}

// InputOf returns the name of a node's input, which is empty if the input is left out.
func InputOf(node *pb.Node, index int) string {
	if index >= len(node.Input) {
		return ""
	}
	return node.Input[index]
}

// AttributeOf returns a node's attribute, or nil if the node has none of that name.
func AttributeOf(node *pb.Node, name string) Attribute {
	for _, attribute := range node.GetAttribute() {
		if attribute.GetName() == name {
			return attribute
		}
	}
	return nil
}

// IntsOf returns the integer or the integers of a node's attribute, or nil if the node has no such attribute.
func IntsOf(node *pb.Node, name string) []int64 {
	attribute := AttributeOf(node, name)
	if attribute == nil {
		return nil
	}
	// Some writers leave out an integer that is 0.
	if attribute.I != nil || attribute.GetType() == intAttribute {
		return []int64{attribute.GetI()}
	}
	return attribute.Ints
}
