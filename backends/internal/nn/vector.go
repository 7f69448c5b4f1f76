package nn

import (
	"cmp"
	"context"
	"fmt"

	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
	"github.com/tutti-gateway/tutti/tensor"
)

// The names of the input and the output of VectorLayers. ONNX does not let them share one.
const (
	vectorInput  = "embedding"
	vectorOutput = "output"
)

// These are PyTorch's defaults, which sentence-transformers has no settings for.
const (
	layerNormEpsilon = 1e-5
	leastLength      = 1e-12
)

// VectorLayers are the modules of sentence-transformers that take one vector for each row, and give another.
type VectorLayers struct {
	Layers []modelconfig.Layer
}

// Declare returns the model's input and output. If no layer has a width, they take any.
func (v *VectorLayers) Declare() batch.Model {
	in := 0
	out := 0
	for _, layer := range v.Layers {
		in = cmp.Or(in, layer.In)
		out = cmp.Or(layer.Out, out)
	}
	vectors := func(name string, width int) []batch.Tensor {
		axis := batch.Axis{Size: width}
		if width == 0 {
			axis = batch.Axis{Size: tensor.Variable, Name: "width"}
		}
		return []batch.Tensor{{Name: name, DType: tensor.FP32, Axes: []batch.Axis{declaredBatchAxis, axis}}}
	}
	return batch.Model{Inputs: vectors(vectorInput, in), Outputs: vectors(vectorOutput, out)}
}

// Source downloads the weights if need be, and returns the model for the engine to load. root has the layers' folders.
func (v *VectorLayers) Source(ctx context.Context, root modelconfig.Folder) (engine.Source, error) {
	key := fmt.Sprintln("vector layers", v.Layers)
	var all []*checkpoint.Weights
	for _, layer := range v.Layers {
		if !layer.HasWeights() {
			continue
		}
		if err := root.RequireLayerWeights(ctx, layer); err != nil {
			return engine.Source{}, err
		}
		weights, err := checkpoint.Folder(root.In(layer.Path)).Locate(ctx)
		if err != nil {
			return engine.Source{}, err
		}
		all = append(all, weights)
		key += weights.Version
	}
	naming := checkpoint.Naming{Spellings: func(name string) []string { return []string{name} }, Model: "the module"}
	return engine.Source{Key: key, Build: checkpoint.JointBuilder(all, naming, v.write), Tuning: engine.TuningFor("fp32")}, nil
}

// write takes the tensors of each layer that has weights.
func (v *VectorLayers) write(tensors []*checkpoint.Tensors) *onnxir.Graph {
	declared := v.Declare()
	g := newGraph(nil, variant{form: plainForm})
	x := g.addInput(declared.Inputs[0])
	for _, layer := range v.Layers {
		if layer.HasWeights() {
			g.tensors = tensors[0]
			tensors = tensors[1:]
		}
		switch layer.Class {
		case modelconfig.Dense:
			x = g.dense(layer, x)
		case modelconfig.LayerNorm:
			x = g.root().LayerNorm("norm", layer.In, layerNormEpsilon).Forward(x)
		case modelconfig.Normalize:
			x = g.toUnitLength(x)
		}
	}
	width := declared.Outputs[0].Axes[1]
	g.Output(vectorOutput, x, onnxir.Float32, batchAxis, onnxir.Axis{Name: width.Name, Size: max(width.Size, 0)})
	return &g.Graph
}

func (g *graph) dense(layer modelconfig.Layer, x Value) Value {
	y := g.root().WithBiases(layer.Bias).Linear(layer.In, layer.Out, "linear").Forward(x)
	y = g.activateAsTorch(layer.Activation, y)
	if !layer.Residual {
		return y
	}
	if layer.In != layer.Out {
		x = g.root().WithBiases(false).Linear(layer.In, layer.Out, "residual").Forward(x)
	}
	return g.Op("Add", y, x)
}

// torchActivations go by modelconfig.DenseActivations. The operators have the defaults that PyTorch's classes have.
var torchActivations = map[string]Activation{
	"Identity":  {operator: "Identity"},
	"Tanh":      Tanh,
	"ReLU":      ReLU,
	"GELU":      GELU,
	"Sigmoid":   {operator: "Sigmoid"},
	"LeakyReLU": {operator: "LeakyRelu"},
	"ELU":       {operator: "Elu"},
	"Softplus":  {operator: "Softplus"},
}

func (g *graph) activateAsTorch(class string, x Value) Value {
	switch class {
	case "SiLU":
		return g.Op("Mul", x, g.Op("Sigmoid", x))
	case "Mish":
		return g.Op("Mul", x, g.Op("Tanh", g.Op("Softplus", x)))
	}
	return g.activate(torchActivations[class], x)
}

// toUnitLength scales each row to length 1. It sums by a product, since CUDA's reductions need cuDNN.
func (g *graph) toUnitLength(x Value) Value {
	width := g.Op("Slice", g.Op("Shape", x), g.Ints(1), g.Ints(2))
	ones := g.Reshape(g.Op("Expand", g.real(1), width), -1, 1)
	length := g.Op("Sqrt", g.Op("MatMul", g.Op("Mul", x, x), ones))
	return g.Op("Div", x, g.Op("Max", length, g.real(leastLength)))
}
