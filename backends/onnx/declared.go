package onnx

import (
	"context"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// Declared returns the tensors that the model's file declares, for a reader that completes a config from them.
// It leaves out those that the kind cannot take or give.
func (c *config) Declared(ctx context.Context, files dag.Files) (declared batch.Model, _ error) {
	file, err := c.readSignature(ctx, &dag.Site{Files: files})
	if err != nil {
		return declared, err
	}
	declared.MixesRows = file.MixesRows != ""
	for _, input := range file.Inputs {
		if t, err := declareInput(input); err == nil {
			declared.Inputs = append(declared.Inputs, t)
		}
	}
	for _, output := range file.Outputs {
		if t, err := declareOutput(file, output); err == nil {
			declared.Outputs = append(declared.Outputs, t)
		}
	}
	return declared, nil
}

// declare returns all of a file's tensors, and an error for each, which is nil if the kind can take or give it.
func declare(file *onnxir.Signature) (declared batch.Model, errs []error) {
	for _, input := range file.Inputs {
		t, err := declareInput(input)
		declared.Inputs = append(declared.Inputs, t)
		errs = append(errs, err)
	}
	for _, output := range file.Outputs {
		t, err := declareOutput(file, output)
		declared.Outputs = append(declared.Outputs, t)
		errs = append(errs, err)
	}
	return declared, errs
}

func declareInput(input onnxir.Declaration) (batch.Tensor, error) {
	return declareTensor("input", input)
}

// declareOutput has a sequence or a map come as JSON.
func declareOutput(file *onnxir.Signature, output onnxir.Declaration) (batch.Tensor, error) {
	if output.OfMaps {
		return batch.Tensor{Name: output.Name, DType: tensor.JSON, Axes: []batch.Axis{axisOfMaps(file)}}, nil
	}
	if output.Form == "sequence" || output.Form == "map" {
		return batch.Tensor{Name: output.Name, DType: tensor.JSON}, nil
	}
	return declareTensor("output", output)
}

// axisOfMaps returns the axis of a sequence of maps. Such a sequence comes from ZipMap, which makes a map of each row of
// the model's input.
func axisOfMaps(file *onnxir.Signature) batch.Axis {
	first := slices.IndexFunc(file.Inputs, func(input onnxir.Declaration) bool { return !input.Default && len(input.Dims) > 0 })
	if first < 0 || file.Inputs[first].Dims[0].Size > 1 {
		return batch.Axis{Size: tensor.Variable}
	}
	rows := file.Inputs[first].Dims[0]
	return batch.Axis{Size: rows.Size, Name: rows.Name}
}

// declareTensor converts a declaration. role is "input" or "output", for errors.
func declareTensor(role string, declared onnxir.Declaration) (batch.Tensor, error) {
	t := batch.Tensor{Name: declared.Name, AnyRank: !declared.Ranked, Optional: declared.Default}
	dtype, isSupported := declared.ElemType.DType()
	switch {
	case declared.Form != "":
		return t, dag.KeyErrorf("model", "%s %q is of the form %s, and only tensors are supported", role, t.Name, declared.Form)
	case !isSupported:
		return t, dag.KeyErrorf("model", "%s %q has ONNX's element type %d: complex numbers and those of under 8 bits or "+
			"8-bit floats are supported only inside a model", role, t.Name, declared.ElemType)
	case len(declared.Dims) > tensor.MaxRank:
		return t, dag.KeyErrorf("model", "%s %q has %d axes, and the limit is %d", role, t.Name, len(declared.Dims), tensor.MaxRank)
	}
	t.DType = dtype
	for _, dim := range declared.Dims {
		t.Axes = append(t.Axes, batch.Axis{Size: dim.Size, Name: dim.Name})
	}
	return t, nil
}
