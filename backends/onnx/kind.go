package onnx

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/passes"
	"github.com/tutti-gateway/tutti/dag"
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
	Rewrite   bool   `key:"rewrite" doc:"false makes no change to the model for speed or memory, so it computes in the file's own types. Otherwise a transformer on the CPU is rewritten in memory to compute no padding, a model pools where a pool step alone reads it, and the weights are mapped from a temporary file. Those change answers only by the rounding of floats."`
	Precision string `key:"precision" enum:"auto,fp32,int16,fp16,int8" doc:"The arithmetic of the linear layers that the file has in fp32. For a transformer, auto is int16 on an x86 CPU, and TF32 on a GPU if it takes input_ids and attention_mask. For any other model it is fp32. The others are as in the kind transformer, for any model."`
	engine.Options

	rt       *Runtime
	resolved engine.Precision
}

func (c *config) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	file, err := c.readSignature(ctx, site)
	if err != nil {
		return dag.Signature{}, dag.KeyErrorf("model", "%w", err)
	}
	declared, errs := declare(file)
	options := c.Options
	options.Device, err = c.resolvePrecision(file)
	if file.MixesRows != "" && options.Batch == nil {
		options.Batch = new(false)
	}

	site.Weights(func(context.Context) ([]string, error) { return c.refs(file), nil })
	signature := c.rt.engine.Signature(site, options, declared, func(ctx context.Context) (engine.Source, error) {
		return c.source(ctx, site, file)
	})
	signature.Footprint = c.resolved.Footprint(hasInput(file, "input_ids"), !c.Rewrite)
	if slices.ContainsFunc(file.Outputs, func(output onnxir.Declaration) bool { return output.OfMaps }) {
		signature.Caching.Salt = "a map for each row" // cache entries without this mark have a list of one map
	}
	if !c.Rewrite || file.Opset < passes.PoolOpset {
		signature.Hooks.Summarize = nil
	}
	return signature, errors.Join(append(errs, err)...)
}

// resolvePrecision returns the device that the model runs on. It leaves the key precision only where that changes the
// arithmetic without tutti's kernels, and so the cache's keys.
func (c *config) resolvePrecision(file *onnxir.Signature) (device string, err error) {
	device, err = c.resolved.Resolve(c.Device, c.Precision)
	if asked := c.resolved.Asked; !c.Rewrite && asked != "auto" && asked != "fp32" {
		return c.Device, dag.KeyErrorf("precision", "%s rewrites the model, which rewrite: false forbids", asked)
	}
	bearsTF32 := hasInput(file, "input_ids") && hasInput(file, "attention_mask") // as only a transformer is known to
	c.Precision = ""
	if c.resolved.Key == "fp16" || c.resolved.Key == "auto" && bearsTF32 {
		c.Precision = c.resolved.Key
	}
	return device, err
}

// readSignature reads what the model takes and gives, without downloading its weights.
func (c *config) readSignature(ctx context.Context, site *dag.Site) (*onnxir.Signature, error) {
	reader, closer, err := site.Peek(ctx, c.Model)
	if err != nil {
		return nil, err
	}
	file, err := onnxir.ReadSignature(reader)
	if err := errors.Join(err, closer.Close()); err != nil {
		return nil, dag.EvictDamaged(site, fmt.Errorf("%s: %w", c.Model, err), c.Model)
	}
	return file, nil
}

func hasInput(file *onnxir.Signature, name string) bool {
	return slices.ContainsFunc(file.Inputs, func(input onnxir.Declaration) bool { return input.Name == name })
}
