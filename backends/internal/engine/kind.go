package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/backends/internal/onnxheader"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/internal/fetch/filestamp"
	"github.com/tutti-gateway/tutti/tensor"
)

// Kind returns the step kind onnx.
func Kind(rt *Runtime) dag.Kind {
	return dag.Kind{
		Name: "onnx",
		Doc: "Runs an ONNX model. Its inputs and outputs are the model's, read from the file. `token_type_ids` is zero " +
			"when it is not wired. An input that has an initializer may be left out, by the config or by a row. " +
			"An output that is a sequence or a map comes as JSON, and that of a `ZipMap` as one object for each row. " +
			"[Batching](batching.md) says how rows meet the model's axes, and when they share a call.",
		New: func() dag.Config { return &config{Rewrite: true, Precision: "auto", rt: rt} },
	}
}

type config struct {
	Model     string `key:"model,required" file:"true" doc:"The .onnx file. Files of external weights are found beside it."`
	Rewrite   bool   `key:"rewrite" doc:"false makes no change to the model for speed or memory. Otherwise a transformer on the CPU is rewritten in memory to compute no padding, a model pools where a pool step alone reads it, and the weights are mapped from a temporary file. Answers differ only by the rounding of floats."`
	Precision string `key:"precision" enum:"auto,fp32" doc:"auto lets CUDA round the products of a model that takes input_ids and attention_mask to TF32. fp32 does not. Otherwise the file's own types hold."`
	Options
	rt *Runtime
}

func (c *config) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	header, err := c.header(ctx, site)
	if err != nil {
		return dag.Signature{}, dag.KeyErrorf("model", "%w", err)
	}
	var (
		declared batch.Model
		errs     []error
	)
	for _, value := range header.Inputs {
		t, err := declare("input", value)
		declared.Inputs = append(declared.Inputs, t)
		errs = append(errs, err)
	}
	for _, value := range header.Outputs {
		t, err := declareOutput(header, value)
		declared.Outputs = append(declared.Outputs, t)
		errs = append(errs, err)
	}
	// Only a transformer is known to bear TF32. The key is kept only where it changes the arithmetic, and so the cache's keys.
	isTransformer := named(declared.Inputs, "input_ids") >= 0 && named(declared.Inputs, "attention_mask") >= 0
	if c.Precision != "auto" || !isTransformer || !MayUseGPU(c.Device) {
		c.Precision = ""
	}
	options := c.Options
	if header.MixesRows != "" && options.Batch == nil {
		options.Batch = new(false)
	}
	site.Weights(func(context.Context) ([]string, error) { return c.refs(header), nil })
	find := func(ctx context.Context) (Source, error) { return c.source(ctx, site, header) }
	signature := c.rt.Signature(site, options, declared, find)
	if slices.ContainsFunc(header.Outputs, func(out onnxheader.Value) bool { return out.OfMaps }) {
		signature.Caching.Salt = "a map for each row" // cache entries without this mark have a list of one map
	}
	if !c.Rewrite || header.Opset < summaryOpset {
		signature.Hooks.Summarize = nil
	}
	return signature, errors.Join(errs...)
}

func (c *config) header(ctx context.Context, site *dag.Site) (*onnxheader.Model, error) {
	file, closer, err := site.Peek(ctx, c.Model)
	if err != nil {
		return nil, err
	}
	header, err := onnxheader.Read(file)
	if err := errors.Join(err, closer.Close()); err != nil {
		return nil, dag.EvictDamaged(site, fmt.Errorf("%s: %w", c.Model, err), c.Model)
	}
	return header, nil
}

// declareOutput gives a sequence of maps an axis. It comes from ZipMap, which makes a map of each row of the model's input.
func declareOutput(header *onnxheader.Model, value onnxheader.Value) (batch.Tensor, error) {
	if !value.OfMaps {
		return declare("output", value)
	}
	rows := batch.Axis{Size: tensor.Variable}
	first := slices.IndexFunc(header.Inputs, func(in onnxheader.Value) bool { return !in.Default && len(in.Dims) > 0 })
	if first >= 0 && header.Inputs[first].Dims[0].Size <= 1 {
		dim := header.Inputs[first].Dims[0]
		rows = batch.Axis{Size: dim.Size, Name: dim.Name}
	}
	return batch.Tensor{Name: value.Name, DType: tensor.JSON, Axes: []batch.Axis{rows}}, nil
}

func declare(role string, value onnxheader.Value) (batch.Tensor, error) {
	t := batch.Tensor{Name: value.Name, AnyRank: !value.Ranked, Optional: value.Default}
	switch {
	case role == "output" && (value.Form == "sequence" || value.Form == "map"):
		return batch.Tensor{Name: value.Name, DType: tensor.JSON}, nil
	case value.Form != "":
		return t, dag.KeyErrorf("model", "%s %q is of the form %s, and only tensors are supported", role, value.Name, value.Form)
	case value.ElemType < 0 || int(value.ElemType) >= len(dtypes) || dtypes[value.ElemType] == tensor.Any:
		return t, dag.KeyErrorf("model", "%s %q has ONNX's element type %d: complex numbers and those of under 8 bits or "+
			"8-bit floats are supported only inside a model", role, value.Name, value.ElemType)
	case len(value.Dims) > tensor.MaxRank:
		return t, dag.KeyErrorf("model", "%s %q has %d axes, and the limit is %d", role, value.Name, len(value.Dims), tensor.MaxRank)
	}
	t.DType = dtypes[value.ElemType]
	for _, dim := range value.Dims {
		t.Axes = append(t.Axes, batch.Axis{Size: dim.Size, Name: dim.Name})
	}
	return t, nil
}

// refs returns the model's file, and then those of its external weights.
func (c *config) refs(header *onnxheader.Model) []string {
	refs := []string{c.Model}
	folder := c.Model[:strings.LastIndexAny(c.Model, "/"+string(filepath.Separator))+1]
	for _, name := range header.ExternalData {
		refs = append(refs, folder+name)
	}
	return refs
}

func (c *config) source(ctx context.Context, site *dag.Site, header *onnxheader.Model) (_ Source, err error) {
	refs := c.refs(header)
	source := Source{Verbatim: !c.Rewrite, selfContained: len(header.ExternalData) == 0, opset: header.Opset}
	source.TF32 = c.Precision == "auto"
	source.Failed = func(err error) error { return dag.EvictDamaged(site, fmt.Errorf("%s: %w", c.Model, err), refs...) }
	for _, in := range header.Inputs {
		if in.Default {
			source.initialized = append(source.initialized, in.Name)
		}
	}
	var paths []string
	for _, ref := range refs {
		path, err := site.Path(ctx, ref)
		if err != nil {
			return source, err
		}
		info, err := os.Stat(path)
		if err != nil {
			return source, err
		}
		paths = append(paths, path)
		source.Key += fmt.Sprintln(path, filestamp.Of(info))
	}
	source.Path = paths[0]
	source.weights, err = findWeights(source.Path, header.ExternalData, paths[1:])
	return source, err
}
