package operators

import "github.com/tutti-gateway/tutti/backends/internal/onnxir"

// Mean returns, as [texts, width], the sum of the tokens that a mask of floats keeps, over the sum of that mask.
// The mask is [texts, tokens]. x is [texts, tokens, width], or else packed tokens with the start of each text.
//
// Unlike ONNX Runtime's reductions, it adds in one order whatever the batch is.
func Mean(g *onnxir.Graph, x, mask, starts onnxir.Value) onnxir.Value {
	return g.Op(MeanName, x, mask, starts)
}

var meanOperator = Operator{
	Name:     MeanName,
	Inputs:   []onnxir.Type{onnxir.Float32, onnxir.Float32, onnxir.Int64},
	Required: 2,
	Bind:     func(Attributes) func(*Call) error { return computeMean },
}

func computeMean(c *Call) error { return poolEachText(c, average) }

// poolEachText computes an operator whose inputs are those of Mean. pool gets each text's tokens and its part of the mask.
func poolEachText(c *Call, pool func(out, tokens, mask []float32)) error {
	x := c.Inputs[0]
	mask := c.Inputs[1]
	t, err := textsOf(x, c.Inputs[2])
	if err != nil {
		return err
	}
	if len(mask.Shape) != 2 || int(mask.Shape[0]) != t.count() || mask.width() < t.longest {
		return misfit("mask", mask)
	}
	width := x.width()
	out, err := c.Allocate([]int64{int64(t.count()), int64(width)})
	if err != nil {
		return err
	}
	for text := range t.count() {
		length := t.bounds[text+1] - t.bounds[text]
		pool(out[text*width:][:width], elements[float32](x)[t.bounds[text]*width:], elements[float32](mask)[text*mask.width():][:length])
	}
	return nil
}

func average(mean, tokens, mask []float32) {
	clear(mean)
	var count float32
	for token, weight := range mask {
		if weight == 0 {
			continue
		}
		count += weight
		for i, value := range tokens[token*len(mean):][:len(mean)] {
			mean[i] += value
		}
	}
	for i := range mean {
		mean[i] /= count
	}
}
