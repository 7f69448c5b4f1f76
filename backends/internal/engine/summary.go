package engine

import (
	"math"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// The opsets from which the operators of a summary exist, and in which reductions came to take their axes as an input.
const summaryOpset, sumAxesOpset, maxAxesOpset = 11, 13, 18

// summarize is the step's dag.Signature.Summarize. It agrees where the model declares a vector for each token of the mask.
func (s *step) summarize(want dag.Summary) bool {
	mask := s.declared.Inputs[named(s.declared.Inputs, want.Mask)]
	out := &s.declared.Outputs[named(s.declared.Outputs, want.Tensor)]
	if len(mask.Axes) != 2 || len(out.Axes) != 3 || !slices.Equal(mask.Axes[:1], out.Axes[:1]) || out.Axes[0].Name == "" ||
		out.Axes[1].Name == "" || out.Axes[1].Name != mask.Axes[1].Name || out.Axes[2].Size < 1 ||
		out.DType != tensor.FP32 && out.DType != tensor.FP16 || !slices.Contains([]string{"mean", "max", "cls", "last"}, want.Mode) {
		return false
	}
	out.DType = tensor.FP32
	out.Axes = []batch.Axis{out.Axes[0], {Size: 1}, out.Axes[2]}
	s.summaries = append(s.summaries, want)
	return true
}

func named(tensors []batch.Tensor, name string) int {
	return slices.IndexFunc(tensors, func(t batch.Tensor) bool { return t.Name == name })
}

// addSummary adds an output [rows, 1, width] in fp32, and returns its name.
func (p *patch) addSummary(of dag.Summary) string {
	floats := func(x string) string { return p.cast(x, tensor.FP32) }
	if of.Mode == "cls" { // in the form that unpad knows
		first := p.add("Gather", []string{of.Tensor, p.constant(tensor.Scalar[int64](0))}, onnxir.Int("axis", 1))
		return p.output(floats(p.reshape(first, 0, 1, -1)), tensor.FP32)
	}
	counts := p.reshape(floats(of.Mask), 0, 0, 1)
	keep := p.cast(counts, tensor.Bool)
	if of.Mode == "last" {
		following := p.add("CumSum", []string{counts, p.constant(tensor.Scalar[int64](1))}, onnxir.Int("reverse", 1), onnxir.Int("exclusive", 1))
		keep = p.add("And", []string{keep, p.add("Not", []string{p.cast(following, tensor.Bool)})})
	}
	// A product with the mask alone would let a NaN in the padding through.
	kept := func(otherwise float64) string {
		return p.add("Where", []string{keep, floats(of.Tensor), p.constant(tensor.Scalar(float32(otherwise)))})
	}
	if of.Mode == "max" {
		return p.output(p.maxOverTokens(kept(math.Inf(-1))), tensor.FP32)
	}
	sum := p.sumOverTokens(kept(0), counts)
	if of.Mode == "mean" {
		sum = p.add("Div", []string{sum, p.sumOverTokens(counts, counts)})
	}
	return p.output(sum, tensor.FP32)
}

// sumOverTokens takes an x that is zero wherever the mask is. CUDA multiplies far faster than it reduces a middle axis.
func (p *patch) sumOverTokens(x, mask string) string {
	if p.onGPU {
		return p.add("MatMul", []string{p.reshape(mask, 0, 1, -1), x})
	}
	return p.reduceTokens("ReduceSum", sumAxesOpset, x)
}

// maxOverTokens avoids CUDA's ReduceMax, which needs cuDNN. ArgMax along the last axis does not.
func (p *patch) maxOverTokens(x string) string {
	if !p.onGPU {
		return p.reduceTokens("ReduceMax", maxAxesOpset, x)
	}
	x = p.add("Transpose", []string{x}, onnxir.Ints("perm", 0, 2, 1))
	lastAxis := onnxir.Int("axis", 2)
	largest := p.add("GatherElements", []string{x, p.add("ArgMax", []string{x}, lastAxis)}, lastAxis)
	return p.reshape(largest, 0, 1, -1)
}

func (p *patch) reduceTokens(operator string, axesOpset int, x string) string {
	if p.opset < axesOpset {
		return p.add(operator, []string{x}, onnxir.Ints("axes", 1))
	}
	return p.add(operator, []string{x, p.constant(tensor.Vector([]int64{1}))})
}
