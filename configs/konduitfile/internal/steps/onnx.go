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

// onnxConfig is the step ONNX.
type onnxConfig struct {
	ModelURI    string   `key:"modelUri,required" file:"true" doc:"The .onnx file: a path or a URL."`
	InputNames  []string `key:"inputNames" doc:"Each input of the model is read from the key of its name. One with a default is read only if it is named here."`
	OutputNames []string `key:"outputNames" doc:"The outputs to return. Left out, all."`
	Device      string   `key:"device" enum:"auto,cpu,cuda,tensorrt" doc:"As that of the kind onnx."`
	Batch       bool     `key:"batch" doc:"false gives the model each record's arrays whole, and never those of two records at once."`

	kinds []dag.Kind
}

// declarer is what this package needs of the config of the kind onnx.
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

	a := adapter{config: config, outputs: c.OutputNames, byRows: c.Batch && isRowWise(model)}
	for _, in := range model.Inputs {
		// Older exporters list every weight as an input with a default.
		if !in.Optional || slices.Contains(c.InputNames, in.Name) {
			a.inputs = append(a.inputs, dag.Port{Name: in.Name, Type: in.Type()})
		}
	}
	return a.check(ctx, site)
}

// isRowWise reports whether a model says that it answers each row by itself. A record's arrays are whole, so nothing
// else shows that their first axis is not, say, time.
func isRowWise(model batch.Model) bool {
	return !model.MixesRows && !slices.ContainsFunc(slices.Concat(model.Inputs, model.Outputs), lacksBatchAxis)
}

// lacksBatchAxis is false for a tensor whose first axis, and no other, is of any size and is named as a batch.
func lacksBatchAxis(t batch.Tensor) bool {
	if hasFixedRows(t) {
		return true
	}
	name := t.Axes[0].Name
	repeated := slices.ContainsFunc(t.Axes[1:], func(axis batch.Axis) bool { return axis.Name == name })
	return repeated || !strings.Contains(strings.ToLower(name), "batch")
}

// hasFixedRows reports whether a tensor has no first axis of variable size.
func hasFixedRows(t batch.Tensor) bool { return len(t.Axes) == 0 || t.Axes[0].Size != tensor.Variable }
