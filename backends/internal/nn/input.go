package nn

import (
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// The names of an Encoder's inputs.
const (
	InputIDs      = "input_ids"
	AttentionMask = "attention_mask"
	TokenTypeIDs  = "token_type_ids"
	PixelValues   = "pixel_values"
)

var (
	batchAxis = onnxir.Axis{Name: "batch"}
	tokenAxis = onnxir.Axis{Name: "tokens"}

	declaredBatchAxis = batch.Axis{Size: tensor.Variable, Name: batchAxis.Name}
)

// Text describes the input of an Encoder that takes rows of token ids.
type Text struct {
	Vocabulary int
	// TokenTypes is the number of token types, or 0 if the model has no such input.
	TokenTypes int
	// MaxTokens is the length of the longest row.
	MaxTokens int
	// CountsFromPad says that positions go on from PadID, and count only the tokens that are not padding.
	CountsFromPad bool
	// PoolingSkipsPad says that LastToken is the last real token other than PadID.
	PoolingSkipsPad bool
	PadID           int
	// EndID, if not nil, says that LastToken is the last real token with that id. CheckRow refuses a row that has none.
	EndID *int
	// MaxLeftPadding, if not nil, is how many masked tokens a row may start with. With more, its first token sees no other.
	MaxLeftPadding *int
}

// A TextInput is an input with a number for each token, from 0 to below Limit.
type TextInput struct {
	Name  string
	Limit int
}

// Inputs returns the model's inputs in order.
func (t *Text) Inputs() []TextInput {
	inputs := []TextInput{{InputIDs, t.Vocabulary}, {AttentionMask, 2}}
	if t.TokenTypes > 0 {
		inputs = append(inputs, TextInput{TokenTypeIDs, t.TokenTypes})
	}
	return inputs
}

func (t *Text) tokenAxis() batch.Axis {
	return batch.Axis{Size: tensor.Variable, Name: tokenAxis.Name, Max: t.MaxTokens}
}

// Image describes the input of an Encoder that takes images.
type Image struct {
	Channels int
	// Size and Patch are each a height and a width.
	Size, Patch [2]int
}

// tokens counts an image's patches, and one token for the whole.
func (i *Image) tokens() int { return 1 + (i.Size[0]/i.Patch[0])*(i.Size[1]/i.Patch[1]) }

func (e *Encoder) tokenAxis() batch.Axis {
	if e.Image != nil {
		return batch.Axis{Size: e.Image.tokens()}
	}
	return e.Text.tokenAxis()
}

func (e *Encoder) declareInputs() []batch.Tensor {
	if image := e.Image; image != nil {
		axes := []batch.Axis{declaredBatchAxis, {Size: image.Channels}, {Size: image.Size[0]}, {Size: image.Size[1]}}
		return []batch.Tensor{{Name: PixelValues, DType: tensor.FP32, Axes: axes}}
	}
	var inputs []batch.Tensor
	for _, in := range e.Text.Inputs() {
		axes := []batch.Axis{declaredBatchAxis, e.tokenAxis()}
		inputs = append(inputs, batch.Tensor{Name: in.Name, DType: tensor.Int64, Axes: axes, AnyFiller: in.Name == InputIDs})
	}
	return inputs
}

var elementTypes = map[tensor.DType]onnxir.Type{
	tensor.Int64: onnxir.Int64,
	tensor.Int32: onnxir.Int32,
	tensor.FP32:  onnxir.Float32,
	tensor.Bool:  onnxir.Bool,
}

// addInput adds a declared tensor to the graph's inputs.
func (g *graph) addInput(declared batch.Tensor) Value {
	axes := make([]onnxir.Axis, len(declared.Axes))
	for i, axis := range declared.Axes {
		axes[i] = onnxir.Axis{Name: axis.Name, Size: max(axis.Size, 0)}
	}
	return g.Input(declared.Name, elementTypes[declared.DType], axes...)
}

// mask returns a bool for each place of the rectangle: whether it has a real token.
func (g *graph) mask() Value {
	return g.Op("Not", g.Op("Equal", AttentionMask, g.Scalar(0)))
}
