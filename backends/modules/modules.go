// Package modules is the step kind that runs the modules which sentence-transformers applies to a text's pooled vector.
//
// internal/userfile/modelconfig reads their settings, backends/internal/nn writes one ONNX graph of them all, and
// backends/internal/engine runs that on batches of rows.
package modules

import (
	"context"
	"errors"
	"fmt"

	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/backends/internal/nn"
	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
	"github.com/tutti-gateway/tutti/tensor"
)

// Kind returns the step kind modules.
func Kind(rt *onnx.Runtime) dag.Kind {
	return dag.Kind{
		Name: "modules",
		Doc: "Runs the Dense, LayerNorm and Normalize modules that follow the pooling in a `sentence-transformers` model, " +
			"in the order of its `modules.json` and in fp32. It takes `embedding`, which is not yet normalized, and gives `embedding`.",
		New: func() dag.Config { return &config{rt: rt.Engine()} },
	}
}

type config struct {
	Model string `key:"model,required" file:"true" doc:"The folder that has modules.json, or hf://OWNER/NAME."`
	Route string `key:"route" doc:"The route to take through a Router module, such as query. Left out, it is the model's default."`
	engine.Options

	rt *engine.Runtime
}

func (c *config) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	root := modelconfig.Folder{Files: site, Ref: c.Model}
	layers, err := c.readLayers(ctx, root)
	if err != nil {
		return dag.Signature{}, dag.KeyErrorf("model", "%s: %w", c.Model, err)
	}
	for _, layer := range layers {
		if layer.HasWeights() {
			site.Weights(checkpoint.Folder(root.In(layer.Path)).WeightList)
		}
	}

	var precision engine.Precision
	c.Device, err = precision.Resolve(c.Device, "fp32")
	if err != nil {
		return dag.Signature{}, err
	}
	if c.Device == "tensorrt" {
		return dag.Signature{}, dag.KeyErrorf("device", "the modules have no graph for TensorRT: use cuda")
	}

	model := &nn.VectorLayers{Layers: layers}
	signature := c.rt.Signature(site, c.Options, model.Declare(), func(ctx context.Context) (engine.Source, error) {
		return model.Source(ctx, root)
	})
	signature.Footprint = precision.Footprint(false, false)
	return withVectorPorts(signature), nil
}

// withVectorPorts has the engine's step take only single vectors, and give its output the name of its input.
func withVectorPorts(signature dag.Signature) dag.Signature {
	bind := signature.Bind
	signature.Inputs[0].Type = tensor.TypeOf(tensor.FP32, tensor.Variable)
	signature.Outputs[0].Name = signature.Inputs[0].Name
	signature.Hooks = dag.Hooks{}
	signature.Bind = func(given []dag.Port) ([]dag.Port, error) {
		outputs, err := bind(given)
		if err != nil {
			return nil, err
		}
		outputs[0].Name = given[0].Name
		if outputs[0].Type.Shape[0] == tensor.Variable { // no layer changes the width
			outputs[0].Type = given[0].Type
		}
		return outputs, nil
	}
	return signature
}

func (c *config) readLayers(ctx context.Context, root modelconfig.Folder) ([]modelconfig.Layer, error) {
	sentence, err := modelconfig.ReadRoute(ctx, root, c.Route)
	switch {
	case err != nil:
		return nil, err
	case !sentence.Found:
		return nil, errors.New("found no modules.json: expected a folder that sentence-transformers saved")
	case len(sentence.Routes) > 0 && c.Route == "" && sentence.DefaultRoute == "":
		return nil, fmt.Errorf("its Router module has no default route: set route to one of %.200q", sentence.Routes)
	case len(sentence.Layers) == 0:
		return nil, errors.New("it has no Dense, LayerNorm or Normalize module after its pooling: remove this step")
	}
	return sentence.Layers, nil
}
