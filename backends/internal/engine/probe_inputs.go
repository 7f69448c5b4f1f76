package engine

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/passes"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// The inputs that transformers have by custom.
const (
	inputIDs      = "input_ids"
	attentionMask = "attention_mask"
	positionIDs   = "position_ids"
	pixelValues   = "pixel_values"
)

// usualFrames are the ids with which the tokenizers of BERT, RoBERTa and ModernBERT begin and end a text. A model's states
// are at their most extreme at those tokens, and its step does not know its tokenizer.
var usualFrames = [][2]int64{{101, 102}, {0, 2}, {50281, 50282}}

func takesTextOrImages(inputs []string) bool {
	return slices.Contains(inputs, inputIDs) || slices.Contains(inputs, pixelValues)
}

// vocabularyOf returns the number of ids that a graph takes, or 0 if that is not known.
func vocabularyOf(g *onnxir.Graph) int {
	for _, lookup := range passes.SurveyOf(g).Lookups {
		if lookup.Input == inputIDs && !lookup.ByPosition {
			return lookup.Size
		}
	}
	return 0
}

// Probes returns made-up batches for the check against fp32, or nil if the model has an input that is not a transformer's.
// Short texts come first, since they have the fewest tokens over which errors can cancel.
func Probes(inputs []batch.Tensor, vocabulary int) []map[string]tensor.Tensor {
	if indexOf(inputs, pixelValues) >= 0 {
		return ProbesOf(inputs, vocabulary, 23)
	}
	return ProbesOf(inputs, vocabulary, 4, 23)
}

// ProbesOf is Probes with a batch for each of some lengths. A length of 2 is that of the empty text.
func ProbesOf(inputs []batch.Tensor, vocabulary int, lengths ...int) (probes []map[string]tensor.Tensor) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, length := range lengths {
		probe := map[string]tensor.Tensor{}
		for _, input := range inputs {
			value, ok := makeInput(random, input, length, vocabulary)
			if !ok {
				return nil
			}
			probe[input.Name] = value
		}
		probes = append(probes, probe)
	}
	return probes
}

func makeInput(random *rand.Rand, input batch.Tensor, length, vocabulary int) (tensor.Tensor, bool) {
	var value tensor.Tensor
	isText := slices.Contains([]string{inputIDs, attentionMask, tokenTypes, positionIDs}, input.Name)
	switch {
	case input.Name == pixelValues && len(input.Axes) == 4:
		value = makeImage(random, fitShape(input.Axes, 1, 3, 224, 224))
	case isText && len(input.Axes) == 2 && vocabulary > 0:
		value = makeText(random, input.Name, fitShape(input.Axes, len(usualFrames), length), int64(vocabulary))
	}
	if value.Absent() {
		return value, false
	}
	value, err := value.Cast(input.DType)
	return value, err == nil
}

// fitShape returns the sizes that are wanted, as far as the axes allow them, or nil if that is too large for a probe.
func fitShape(axes []batch.Axis, shape ...int) []int {
	const mostElements = 1 << 24
	elements := 1.0
	for i, axis := range axes {
		if isVariable(axis) {
			shape[i] = min(shape[i], cmp.Or(axis.Max, math.MaxInt))
		} else {
			shape[i] = axis.Size
		}
		elements *= float64(shape[i])
	}
	if elements < 1 || elements > mostElements {
		return nil
	}
	return shape
}

func makeImage(random *rand.Rand, shape []int) tensor.Tensor {
	if shape == nil {
		return tensor.Tensor{}
	}
	pixels := make([]float32, shape[0]*shape[1]*shape[2]*shape[3])
	for i := range pixels {
		pixels[i] = 2*random.Float32() - 1
	}
	return tensor.New(pixels, shape...)
}

// makeText hides a token within the last row, so that the mask is checked too.
func makeText(random *rand.Rand, name string, shape []int, vocabulary int64) tensor.Tensor {
	if shape == nil {
		return tensor.Tensor{}
	}
	const commonIDs = 5000
	values := make([]int64, 0, shape[0]*shape[1])
	for row := range shape[0] {
		tokens := make([]int64, shape[1])
		for i := range tokens {
			switch name {
			case inputIDs:
				tokens[i] = random.Int64N(min(vocabulary, commonIDs))
			case positionIDs:
				tokens[i] = int64(i)
			case attentionMask:
				if row < shape[0]-1 || i != 2 {
					tokens[i] = 1
				}
			}
		}
		if frame := usualFrames[row%len(usualFrames)]; name == inputIDs && frame[1] < vocabulary {
			tokens[0] = frame[0]
			tokens[len(tokens)-1] = frame[1]
		}
		values = append(values, tokens...)
	}
	return tensor.New(values, shape...)
}
