package passes

import (
	"math"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/operators"
	"github.com/tutti-gateway/tutti/dag"
)

// PoolOpset is the first opset that has every operator that Pool adds.
const PoolOpset = 11

// The opsets from which ReduceSum and ReduceMax take their axes as an input, and not as an attribute.
const (
	sumAxesOpset = 13
	maxAxesOpset = 18
)

// PoolModes are the modes of a summary that Pool can compute.
var PoolModes = []string{"mean", "max", "cls", "last"}

// Pool returns a pass that adds an output [rows, 1, width] in fp32, which sums up a tensor [rows, tokens, width] as a
// pool step would. name is that of the output.
func Pool(summary dag.Summary, onGPU bool) (_ Pass, name string) {
	name = onnxir.Prefix + "pooled/" + summary.Tensor
	pass := func(g *onnxir.Graph) error {
		p := pooler{Graph: g, onGPU: onGPU}
		g.ExposeAs(name, p.pool(summary.Mode, onnxir.Value(summary.Tensor), onnxir.Value(summary.Mask)), onnxir.Float32)
		return nil
	}
	return pass, name
}

type pooler struct {
	*onnxir.Graph
	onGPU bool
}

func (p pooler) pool(mode string, states, mask onnxir.Value) onnxir.Value {
	if mode == "cls" { // in the form that Unpad knows
		first := p.With(onnxir.Int("axis", 1)).Op("Gather", states, p.Scalar(0))
		return p.Cast(p.Reshape(first, 0, 1, -1), onnxir.Float32)
	}

	if mode == "mean" && operators.CountLayers(p.Graph) > 0 {
		mean := operators.Mean(p.Graph, p.Cast(states, onnxir.Float32), p.Cast(mask, onnxir.Float32), "")
		return p.Reshape(mean, 0, 1, -1)
	}

	counts := p.Reshape(p.Cast(mask, onnxir.Float32), 0, 0, 1)
	keep := p.Cast(counts, onnxir.Bool)
	if mode == "last" {
		following := p.With(onnxir.Int("reverse", 1), onnxir.Int("exclusive", 1)).Op("CumSum", counts, p.Scalar(1))
		keep = p.Op("And", keep, p.Op("Not", p.Cast(following, onnxir.Bool)))
	}
	// A product with the mask alone would let a NaN in the padding through.
	keptOr := func(filler float32) onnxir.Value {
		return p.Op("Where", keep, p.Cast(states, onnxir.Float32), p.Real(onnxir.Float32, filler))
	}
	if mode == "max" {
		return p.maxOverTokens(keptOr(float32(math.Inf(-1))))
	}

	sum := p.sumOverTokens(keptOr(0), counts)
	if mode == "mean" {
		return p.Op("Div", sum, p.sumOverTokens(counts, counts))
	}
	return sum
}

// sumOverTokens takes an x that is zero wherever the mask is. CUDA multiplies far faster than it reduces a middle axis.
func (p pooler) sumOverTokens(x, mask onnxir.Value) onnxir.Value {
	if p.onGPU {
		return p.Op("MatMul", p.Reshape(mask, 0, 1, -1), x)
	}
	return p.reduceTokens("ReduceSum", sumAxesOpset, x)
}

// maxOverTokens avoids CUDA's ReduceMax, which needs cuDNN. ArgMax along the last axis does not.
func (p pooler) maxOverTokens(x onnxir.Value) onnxir.Value {
	if !p.onGPU {
		return p.reduceTokens("ReduceMax", maxAxesOpset, x)
	}
	x = p.With(onnxir.Ints("perm", 0, 2, 1)).Op("Transpose", x)
	onLastAxis := p.With(onnxir.Int("axis", 2))
	largest := onLastAxis.Op("GatherElements", x, onLastAxis.Op("ArgMax", x))
	return p.Reshape(largest, 0, 1, -1)
}

func (p pooler) reduceTokens(operator string, axesOpset int, x onnxir.Value) onnxir.Value {
	if p.Opset() < axesOpset {
		return p.With(onnxir.Ints("axes", 1)).Op(operator, x)
	}
	return p.Op(operator, x, p.Ints(1))
}
