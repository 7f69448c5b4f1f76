package nn

import (
	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/backends/internal/operators"
)

// A Target is where and how an Encoder is to run.
type Target struct {
	Precision engine.Precision
	// PackedAttention allows packedForm.
	PackedAttention bool
	// Options have the device, and the limits that a probe must keep.
	Options engine.Options
}

// A form is one way to write a model's graph. All forms of a model give the same answers.
type form string

const (
	// plainForm runs anywhere.
	plainForm form = ""
	// kernelForm is for a CPU that tutti has kernels for. They compute its linear layers, its attention and its norms.
	kernelForm form = "kernels"
	// fusedForm is for CUDA. It has fewer and larger operators, since there each operator is a pass over the GPU's
	// memory, and a Gemm first writes its bias over its output. On the CPU, the fused operators are the slower ones.
	fusedForm form = "fused"
	// packedForm is fusedForm with no padding in attention either, by an operator that only CUDA has.
	packedForm form = "packed"
	// paddedForm is for TensorRT, which wants standard operators, and shapes that do not depend on values.
	// Its packed tokens are all the places of the rectangle.
	paddedForm form = "padded"
	// maskedForm is for a Seq2Seq on a GPU, whose attention reads all the room of a cache through a mask.
	maskedForm form = "masked"
)

func (f form) fuses() bool { return f == fusedForm || f == packedForm }

// A variant is all that decides which operators a model's layers add.
type variant struct {
	form form
	// precision is fp16, int8, or else taken as fp32.
	precision string
	// plan is for kernelForm.
	plan operators.Plan
}

// chooseForm returns the device that a GPU target stands for, and the fastest form there.
func (e *Encoder) chooseForm(target Target) (device string, _ form) {
	isText := e.Text != nil
	onTensorRT := target.Options.Device == "tensorrt"
	switch {
	case onTensorRT && isText:
		return "tensorrt", paddedForm
	case onTensorRT: // images all have one shape already
		return "tensorrt", plainForm
	case isText && target.PackedAttention && target.Precision.Graph == "fp16": // the kernels that skip padding are for fp16
		return "cuda", packedForm
	}
	return "cuda", fusedForm
}
