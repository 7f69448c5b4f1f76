package kernels

// An InstructionSet is one implementation of the kernels. Each field is documented at its twin in the portable files.
type InstructionSet struct {
	// Name is the processor's feature, as its makers call it.
	Name string

	// These go by the format.
	quantize [3]quantizer
	multiply [3]multiplier
	// int8Flip is what a quantized row's bytes are XORed with, four at a time.
	int8Flip uint32

	multiplyFloats func(out, initial, x, panel []float32, rows, steps, outStride, initialAt, initialStride, rowStride, stepStride int)
	gelu           func(x, constants []float32, rows, stride int)
	silu           func(x, constants []float32, rows, stride int)
	relu           func(x []float32, rows, stride int)
	gate           func(x, factors []float32, rows, stride int)
	softmax        func(scores, state, constants []float32, keys int)
	scaleColumns   func(x, factors []float32, rows int)
	normalize      func(out, x, scale, shift []float32, width int, meanShare, squareShare, epsilon float32)
	transpose      func(out, x []float32, squares, outStride, stride int, scale float32)
	rotate         func(out, x, cosines, sines []float32, pairs int)
	dotRows        func(out, x, rows, ahead []float32, count, width int)
	mixRows        func(out, weights, rows []float32, count, width int, scale float32)
	addRows        func(sum, table, weights []float32, rows []int32, count, width, stride int)
	runsAtMost     func(x []float32, runs int, limit float32) int
}

type (
	quantizer  func(integers, scales []byte, x, balance []float32, groups int, flip uint32, floor, limit, unit float32) uint32
	multiplier func(out, residual []float32, x, panel, ahead []byte, rows, blocks, outStride, residualStride, tileStride int)
)

// portable is far slower than ONNX Runtime's fp32, so no model runs on it.
var portable = &InstructionSet{
	Name:           "portable",
	quantize:       [3]quantizer{Int16: quantizeInt16, Int8: quantizeInt8},
	multiply:       [3]multiplier{Int16: multiplyIntegers[int16](Int16), Int8: multiplyIntegers[int8](Int8)},
	multiplyFloats: multiplyFloats,
	gelu:           gelu,
	silu:           silu,
	relu:           relu,
	gate:           gate,
	softmax:        softmax,
	scaleColumns:   scaleColumns,
	normalize:      normalize,
	transpose:      transpose,
	rotate:         rotate,
	dotRows:        dotRows,
	mixRows:        mixRows,
	addRows:        addRows,
	runsAtMost:     runsAtMost,
}

// supported has the sets in assembly that this processor can run, the fastest first.
var supported = detect()

// Fastest returns the best instruction set of this processor, or nil if there are no kernels for it.
func Fastest() *InstructionSet {
	if len(supported) == 0 {
		return nil
	}
	return supported[0]
}
