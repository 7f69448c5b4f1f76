package engine

import (
	"cmp"
	"fmt"

	"github.com/tutti-gateway/tutti/backends/internal/kernels"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/operators"
	"github.com/tutti-gateway/tutti/dag"
)

// A Precision is what the key of that name asks for, on this machine.
type Precision struct {
	// Key stands for the key in cache keys. It is the same for steps whose arithmetic is the same without tutti's kernels.
	// What those change is known only when the model has loaded, and is added then.
	Key string
	// Graph is the precision of the graph that runs without the kernels: auto, fp32, fp16 or int8.
	Graph string
	// Format is that of the kernels on a CPU, or FP32 if they are not to be used.
	Format kernels.Format
	// Asked is the key as the user has written it.
	Asked string
}

// isAuto says that the user has not asked for Format by name.
func (p *Precision) isAuto() bool { return p.Asked == "auto" }

// Resolve fills p in, as far as that is known before the model loads, and returns the device.
//
// A config may be checked again after it has put Key in the place of its precision. So only the first one given counts.
func (p *Precision) Resolve(device, precision string) (resolvedDevice string, _ error) {
	precision = cmp.Or(p.Asked, precision)
	*p = Precision{Asked: precision, Key: precision}
	if precision == "int16" || precision == "int8" {
		if asksForGPU(device) {
			return device, dag.KeyErrorf("precision", "%s runs only on the CPU: use fp16 on a GPU", precision)
		}
		device = "cpu"
	}
	if precision == "int16" || p.isAuto() && !MayUseGPU(device) {
		p.Key = "fp32"
	}
	p.Graph = p.Key

	switch {
	case kernels.Fastest() == nil:
	case precision == "int8":
		p.Format = kernels.Int8
		p.Graph = "fp32"
	case precision == "int16" || p.isAuto():
		p.Format = kernels.Int16
	}
	return device, nil
}

// DescribeKernels says what precision auto comes to on this processor.
func DescribeKernels() string {
	if set := kernels.Fastest(); set != nil {
		return "precision auto runs transformers in int16 on the CPU, with " + set.Name
	}
	return "precision auto is fp32 on the CPU, since int16 needs x86-64 with AVX2"
}

// arithmeticOf describes a model that runs on the kernels, and has that many layers.
func arithmeticOf(plan operators.Plan, layers int) dag.Arithmetic {
	a := dag.Arithmetic{Name: plan.Format.String(), Key: fmt.Sprint(plan.Format, " of revision ", kernels.Revision, " but ", plan.InFP32)}
	if len(plan.InFP32) > 0 {
		a.Name += fmt.Sprintf(", with %d of %d layers in fp32", len(plan.InFP32), layers)
	}
	return a
}

// arithmeticWithoutKernels describes a graph by the type in which its products are made.
func (spec *modelSpec) arithmeticWithoutKernels(g *onnxir.Graph) dag.Arithmetic {
	onTensorRT := spec.device == "tensorrt"
	weights := typeOfMostWeights(g)
	switch {
	case spec.Half || spec.tensorRT.Half || weights == onnxir.Float16:
		return dag.Arithmetic{Name: "fp16"}
	case weights == onnxir.Int8 || weights == onnxir.Uint8:
		return dag.Arithmetic{Name: "int8"}
	case weights == onnxir.Float64:
		return dag.Arithmetic{Name: "fp64"}
	case onTensorRT || spec.onGPU() && spec.TF32:
		return dag.Arithmetic{Name: "TF32"}
	}
	return dag.Arithmetic{Name: "fp32"}
}

// typeOfMostWeights counts the matrices of each type, since the largest may be a table that nothing multiplies.
func typeOfMostWeights(g *onnxir.Graph) (most onnxir.Type) {
	counts := map[onnxir.Type]int{}
	for _, weight := range g.Proto().Graph.Initializer {
		if typ := onnxir.Type(weight.GetDataType()); len(weight.Dims) > 1 {
			counts[typ]++
			if counts[typ] > counts[most] {
				most = typ
			}
		}
	}
	return most
}
