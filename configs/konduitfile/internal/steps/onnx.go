package steps

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

type onnxConfig struct {
	ModelURI    string   `key:"modelUri,required" file:"true" doc:"The .onnx file: a path or a URL."`
	InputNames  []string `key:"inputNames" doc:"Each input of the model is read from the key of its name. One with a default is read only if it is named here."`
	OutputNames []string `key:"outputNames" doc:"The outputs to return. Left out, all."`
	Device      string   `key:"device" enum:"auto,cpu,cuda,tensorrt" doc:"As that of the kind onnx."`
	Batch       bool     `key:"batch" doc:"false gives the model each record's arrays whole, and never those of two records at once."`

	kinds []dag.Kind
}

// declarer is the config of the kind onnx.
type declarer interface {
	Declared(ctx context.Context, files dag.Files) (batch.Model, error)
}

func (c *onnxConfig) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	ref, err := locate(ctx, site, "modelUri", c.ModelURI)
	if err != nil {
		return dag.Signature{}, err
	}
	config, err := configure(c.kinds, "onnx", map[string]any{"model": ref, "device": c.Device, "precision": "fp32"})
	if err != nil {
		return dag.Signature{}, err
	}
	header, ok := config.(declarer)
	if !ok {
		return dag.Signature{}, errors.New("this program's kind onnx is not tutti's")
	}
	model, err := header.Declared(ctx, site)
	if err != nil {
		return dag.Signature{}, dag.KeyErrorf("modelUri", "%w", err)
	}
	a := adapter{config: config, outputs: c.OutputNames, byRows: c.Batch && inRows(model)}
	for _, in := range model.Inputs {
		if !in.Optional || slices.Contains(c.InputNames, in.Name) { // older exporters list every weight as an input with a default
			a.inputs = append(a.inputs, dag.Port{Name: in.Name, Type: in.Type()})
		}
	}
	return a.check(ctx, site)
}

// inRows reports whether a model says that it answers each row by itself. A record's arrays are whole, so nothing
// else shows that their first axis is not, say, time.
func inRows(model batch.Model) bool {
	whole := func(t batch.Tensor) bool {
		return len(t.Axes) == 0 || t.Axes[0].Size != tensor.Variable || !strings.Contains(strings.ToLower(t.Axes[0].Name), "batch") ||
			slices.ContainsFunc(t.Axes[1:], func(axis batch.Axis) bool { return axis.Name == t.Axes[0].Name })
	}
	return !model.MixesRows && !slices.ContainsFunc(slices.Concat(model.Inputs, model.Outputs), whole)
}
