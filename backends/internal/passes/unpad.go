package passes

import (
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir/pb"
	"github.com/tutti-gateway/tutti/backends/internal/operators"
	"github.com/tutti-gateway/tutti/tensor"
)

// In the files of this pass, a "rectangle" is a tensor [texts, tokens, width] with its padding, and a "matrix" is a
// tensor [some tokens, width] without any.

// The inputs that Unpad adds.
const (
	unpadPlaces = onnxir.Prefix + "unpad/places" // [real tokens]: where each is in the flattened rectangle
	unpadRows   = onnxir.Prefix + "unpad/rows"   // [texts, tokens]: each place's row in the matrix
	unpadFirsts = onnxir.Prefix + "unpad/firsts" // [texts]: where each begins in the flattened rectangle
	unpadStarts = onnxir.Prefix + "unpad/starts" // [texts]: where each begins in the matrix
	unpadShape  = onnxir.Prefix + "unpad/spread" // the shape [texts, tokens, 1]
)

// UnpadInputs are those that a model takes after its own, once Unpad has rewritten it.
var UnpadInputs = []string{unpadPlaces, unpadRows, unpadFirsts, unpadStarts, unpadShape}

// Unpad returns a pass that rewrites an exported transformer so that its linear layers compute no padding.
//
// Between two attentions, each token is worked on by itself. There the rewritten graph holds a matrix with a row for
// each real token, on which ONNX Runtime also has faster kernels. All else gets the rectangle that it had before,
// but for the attention that UseKernels has put in, which needs none.
// Where only each text's first token is read, the last layer computes only that.
//
// padded names the inputs of the shape [texts, tokens]. The model's answers at real tokens must not depend on how much
// padding follows them. Only the outputs that are fetched remain. The pass does not apply to a model without padded
// inputs, or without an attention block that it knows.
func Unpad(padded, fetched []string) Pass {
	return func(g *onnxir.Graph) error {
		if len(padded) == 0 || !HasAttention(g) {
			return nil
		}
		flow, err := newDataflow(g)
		if err != nil {
			return fmt.Errorf("the model computes its padding, since %w", err)
		}
		flow.analyze(padded)

		outputs := slices.DeleteFunc(slices.Clone(g.Proto().Graph.Output), func(output *pb.ValueInfo) bool {
			return !slices.Contains(fetched, output.GetName())
		})
		u := unpadder{graph: g, added: map[*node]bool{}, matrices: map[selection]onnxir.Value{}}
		nodes := g.Collect(func() {
			for _, output := range outputs {
				u.rectangle(flow.values[output.GetName()])
			}
		})
		if len(u.matrices) == 0 {
			return nil
		}

		main := g.Edit().Graph
		main.Node = nodes
		main.Output = outputs
		addUnpadInputs(g)
		return nil
	}
}

// HasOperator reports whether the main graph has an operator of that name, in any domain.
func HasOperator(g *onnxir.Graph, operator string) bool {
	return slices.ContainsFunc(g.Proto().Graph.Node, func(n *pb.Node) bool { return n.GetOpType() == operator })
}

func addUnpadInputs(g *onnxir.Graph) {
	variable := onnxir.Axis{Size: tensor.Variable}
	for _, name := range UnpadInputs {
		if name == unpadRows {
			g.Input(name, onnxir.Int64, variable, variable)
		} else {
			g.Input(name, onnxir.Int64, variable)
		}
	}
}

// IsUnpadded reports whether Unpad has rewritten a graph.
func IsUnpadded(g *onnxir.Graph) bool {
	return slices.ContainsFunc(g.Proto().Graph.Input, func(input *pb.ValueInfo) bool { return input.GetName() == unpadPlaces })
}

// UnpadFeed returns the values of UnpadInputs, for texts of the given lengths that are padded at their ends to the longest.
func UnpadFeed(lengths []int) []tensor.Tensor {
	longest := slices.Max(lengths)
	var places, rows, firsts, starts []int64
	for _, length := range lengths {
		firsts = append(firsts, int64(len(rows)))
		starts = append(starts, int64(len(places)))
		for token := range longest {
			if token < length {
				places = append(places, int64(len(rows)))
			}
			rows = append(rows, int64(len(places)-1)) // padding repeats its own text's last token
		}
	}
	return []tensor.Tensor{
		tensor.Vector(places),
		tensor.New(rows, len(lengths), longest),
		tensor.Vector(firsts),
		tensor.Vector(starts),
		tensor.Vector([]int64{int64(len(lengths)), int64(longest), 1}),
	}
}

// An unpadder adds the nodes that a value needs when it is first asked for, so those that nothing needs are left out.
type unpadder struct {
	graph    *onnxir.Graph
	added    map[*node]bool // whose outputs have been computed as rectangles
	matrices map[selection]onnxir.Value
}

// A selection is some tokens of a value, as a matrix.
type selection struct {
	of     *value
	tokens onnxir.Value // unpadPlaces for all that are real, or unpadFirsts for the first of each text
}

// rectangle computes a value under its own name, in its own shape.
func (u *unpadder) rectangle(v *value) onnxir.Value {
	name := onnxir.Value(v.name)
	producer := v.producer
	if producer == nil || u.added[producer] {
		return name
	}
	u.added[producer] = true
	switch {
	case v.role == tokenState:
		u.graph.With().OpAs(name, "Gather", u.matrix(v, unpadPlaces), unpadRows)
	case producer.takesFirstTokens():
		u.graph.With().OpAs(name, "Identity", u.matrix(producer.inputs[0], unpadFirsts))
	default:
		for _, input := range producer.inputs {
			u.rectangle(input)
		}
		u.graph.AddNode(producer.proto)
	}
	return name
}

// takesFirstTokens reports whether the node picks the state of each text's first token.
func (n *node) takesFirstTokens() bool {
	if n.operator != "Gather" || n.attribute("axis", 0) != 1 || n.input(0).role != tokenState {
		return false
	}
	index := n.input(1)
	return index.isConstant() && index.rank == 0 && slices.Equal(index.ints(), []int64{0})
}

// matrix computes some tokens of a value. A constant is the same for all tokens, and stays as it is.
func (u *unpadder) matrix(v *value, tokens onnxir.Value) onnxir.Value {
	if v.isConstant() || v.name == "" {
		return u.rectangle(v)
	}
	key := selection{of: v, tokens: tokens}
	if u.matrices[key] == "" {
		u.matrices[key] = u.newMatrix(v, tokens)
	}
	return u.matrices[key]
}

func (u *unpadder) newMatrix(v *value, tokens onnxir.Value) onnxir.Value {
	g := u.graph
	if allTokens := u.matrices[selection{of: v, tokens: unpadPlaces}]; allTokens != "" {
		return g.Op("Gather", allTokens, unpadStarts)
	}
	if attention := v.madeBy(operators.AttentionName); attention != nil && v.perToken {
		return u.attendWithinMatrix(attention, v, tokens)
	}
	isProjection := v.perToken && v.madeBy(operators.LinearName) != nil && v.producer.input(2).name == ""
	if v.role == tokenState || v.role == projected || isProjection {
		return u.applyToMatrices(v.producer, tokens)
	}
	whole := u.rectangle(v)
	if !v.perToken { // the model may rely on broadcasting
		whole = g.Op("Expand", whole, unpadShape)
	}
	return g.Op("Gather", g.With(onnxir.Int("axis", 2)).Op("Flatten", whole), tokens)
}

// attendWithinMatrix adds a copy of tutti's attention that is told where each text starts, and so computes no padding.
func (u *unpadder) attendWithinMatrix(n *node, result *value, tokens onnxir.Value) onnxir.Value {
	if tokens != unpadPlaces {
		return u.graph.Op("Gather", u.matrix(result, unpadPlaces), unpadStarts)
	}
	states := u.matrix(n.input(0), unpadPlaces)
	return u.graph.With(n.proto.Attribute...).Op(operators.AttentionName, states, u.rectangle(n.input(1)), unpadStarts)
}

// applyToMatrices adds a copy of a node that works on each token by itself, with matrices for its inputs.
func (u *unpadder) applyToMatrices(n *node, tokens onnxir.Value) onnxir.Value {
	copied := &pb.Node{OpType: n.proto.OpType, Domain: n.proto.Domain, Attribute: n.proto.Attribute}
	inputs := n.inputs
	if operands := n.gemmOperands(); operands != nil {
		copied = &pb.Node{OpType: new("Gemm")}
		inputs = operands
	}
	// Attention goes first. It needs every token of the earlier states, which a selection can then be taken from.
	for _, input := range inputs {
		if input.role == projected || input.role == attended {
			u.matrix(input, tokens)
		}
	}
	for _, input := range inputs {
		copied.Input = append(copied.Input, string(u.matrix(input, tokens)))
	}
	result := u.graph.NewValue(copied.GetOpType())
	copied.Output = []string{string(result)}
	u.graph.AddNode(copied)
	return result
}

// gemmOperands returns the operands of a Gemm if the node adds a bias to a product with weights, and otherwise nil.
func (n *node) gemmOperands() []*value {
	product := n.input(0)
	bias := n.input(1)
	if product.isConstant() {
		product, bias = bias, product
	}
	isBias := bias.isConstant() && bias.rank == 1 && onnxir.Type(bias.constant.GetDataType()) == onnxir.Float32
	if n.operator != "Add" || !isBias || product.producer.operator != "MatMul" {
		return nil
	}
	x := product.producer.input(0)
	weight := product.producer.input(1)
	if !weight.isConstant() || weight.rank != 2 || weight.constant.Dims[1] != bias.constant.Dims[0] {
		return nil
	}
	return []*value{x, weight, bias}
}
