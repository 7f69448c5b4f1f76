package nn

import (
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
	"github.com/tutti-gateway/tutti/tensor"
)

// The names of an Encoder's outputs.
const (
	HiddenState = "last_hidden_state"
	Logits      = "logits"
	StartLogits = "start_logits"
	EndLogits   = "end_logits"
)

// noAnswerLogit is the start and end logit of a masked token.
const noAnswerLogit = -10000

// declareOutputs returns the outputs of the Encoder's head, before any pooling that the next step asks for.
func (e *Encoder) declareOutputs() []batch.Tensor {
	output := func(name string, axes ...batch.Axis) batch.Tensor {
		return batch.Tensor{Name: name, DType: tensor.FP32, Axes: append([]batch.Axis{declaredBatchAxis}, axes...)}
	}
	tokens := e.tokenAxis()
	switch e.Head {
	case modelconfig.Embedding:
		return []batch.Tensor{output(HiddenState, tokens, batch.Axis{Size: e.Width})}
	case modelconfig.TokenClassification:
		return []batch.Tensor{output(Logits, tokens, batch.Axis{Size: e.Labels})}
	case modelconfig.Sparse:
		return []batch.Tensor{output(WordWeights, batch.Axis{Size: e.Text.Vocabulary})}
	case modelconfig.QuestionAnswering:
		return []batch.Tensor{output(StartLogits, tokens), output(EndLogits, tokens)}
	}
	return []batch.Tensor{output(Logits, batch.Axis{Size: e.Labels})}
}

// writeHead takes the last states to the graph's outputs.
func (e *Encoder) writeHead(g *graph, x Value) {
	if e.Sparse != nil {
		e.writeSparse(g, x)
		return
	}
	if e.averages(g.form) {
		x = g.average(x)
	}
	if e.Head == modelconfig.Embedding {
		e.writeStates(g, x)
		return
	}

	g.inHead = true
	x = e.Network.Classify(g.root(), x)
	labels := onnxir.Axis{Size: e.Labels}
	switch e.Head {
	case modelconfig.TokenClassification:
		g.outputPerToken(Logits, x, 0, labels)
	case modelconfig.QuestionAnswering:
		g.outputPerToken(StartLogits, g.gather(1, x, g.Scalar(0)), noAnswerLogit)
		g.outputPerToken(EndLogits, g.gather(1, x, g.Scalar(1)), noAnswerLogit)
	default:
		g.Output(Logits, g.Cast(x, onnxir.Float32), onnxir.Float32, batchAxis, labels)
	}
}

func (e *Encoder) writeStates(g *graph, x Value) {
	width := onnxir.Axis{Size: e.Width}
	tokens := 1
	switch {
	case e.Image != nil:
		tokens = e.Image.tokens()
	case !e.pools(g.form):
		g.outputPerToken(HiddenState, x, 0, width)
		return
	}
	x = g.Reshape(g.Cast(x, onnxir.Float32), -1, tokens, e.Width)
	g.Output(HiddenState, x, onnxir.Float32, batchAxis, onnxir.Axis{Size: tokens}, width)
}

// outputPerToken unpacks x as an output, with filler at the masked places. A token's value has the axes given.
func (g *graph) outputPerToken(name string, x Value, filler float32, axes ...onnxir.Axis) {
	shape := []int{1}
	for _, axis := range axes {
		shape = append(shape, axis.Size)
	}
	fillerRow := g.Op("Expand", g.Real(onnxir.Float32, filler), g.Ints(shape...))
	x = g.concat(0, fillerRow, g.Cast(x, onnxir.Float32))
	rows := g.Op("Where", g.mask(), g.Op("Add", g.index(rectangle), g.Scalar(1)), g.Scalar(0))
	g.Output(name, g.Op("Gather", x, rows), onnxir.Float32, append([]onnxir.Axis{batchAxis, tokenAxis}, axes...)...)
}

// LanguageHead applies the layer that takes a decoder's last states to the logits of the next token.
// A few numbers of those states are huge, which plain rounding to integers would not survive.
func LanguageHead(x Value, head Linear) Value {
	if head.graph.quantized {
		return head.multiplyBalancedInt8(x)
	}
	return head.Forward(x)
}
