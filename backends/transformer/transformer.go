// Package transformer is the step kind that runs a Hugging Face encoder from its safetensors.
//
// This package has the kind's keys, and checks each row. backends/internal/models reads the model's config.json,
// backends/internal/nn writes its ONNX graph when the step opens, and backends/internal/engine runs that.
package transformer

import (
	"context"
	"errors"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/backends/internal/models"
	"github.com/tutti-gateway/tutti/backends/internal/nn"
	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
	"github.com/tutti-gateway/tutti/tensor"
)

// Kind returns the step kind transformer.
func Kind(rt *onnx.Runtime) dag.Kind {
	return dag.Kind{
		Name: "transformer",
		Doc: "Runs a Hugging Face model of [a supported family](families.md#families) " +
			"from its `config.json` and safetensors, with no export. " +
			"It takes `input_ids`, `attention_mask` and, where the model has them, `token_type_ids` (zero when absent). " +
			"ViT takes `pixel_values` instead. " +
			"By its head, it gives `last_hidden_state`, `logits`, `start_logits` and `end_logits`, or `weights`, all fp32. " +
			"[Model families](families.md) has the details.",
		New: func() dag.Config { return &config{Precision: "auto", PackedAttention: true, rt: rt.Engine()} },
	}
}

type config struct {
	Model           string           `key:"model,required" file:"true" doc:"The model's folder, or hf://OWNER/NAME."`
	Head            modelconfig.Head `key:"head" enum:"embedding,sequence_classification,token_classification,question_answering,image_classification,sparse,next_token" doc:"What the model computes. Left out, it follows from architectures in config.json, and modules of sentence-transformers that tutti cannot reproduce are refused."`
	Precision       string           `key:"precision" enum:"auto,fp32,int16,fp16,int8" doc:"auto is int16 on an x86 CPU and TF32 on a GPU, and otherwise fp32. fp32 answers as PyTorch does. int16 keeps the model on the CPU. fp16 is for GPUs. int8 is for CPUs, where it is the fastest and the least exact."`
	PackedAttention bool             `key:"packed_attention" doc:"false has CUDA compute the padding in attention, which it otherwise skips in fp16. Rows may then be padded on the left."`
	IgnoreKeys      []string         `key:"ignore_keys" doc:"Keys of config.json that tutti does not know, and that you know to change no answer. Any other unknown key is refused."`
	TokenIDs        []int            `key:"token_ids" doc:"For head: next_token. The tokens whose logits the step gives, in this order, as a decoder predicts them after a row."`
	sparseKeys
	engine.Options

	rt       *engine.Runtime
	resolved engine.Precision
}

func (c *config) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	folder := checkpoint.Folder{Files: site, Ref: c.Model}
	site.Weights(folder.WeightList)
	sparse, err := c.sparsePooling(c.Head)
	if err != nil {
		return dag.Signature{}, err
	}
	if (c.Head == modelconfig.NextToken) != (len(c.TokenIDs) > 0) {
		return dag.Signature{}, dag.KeyErrorf("head", "head: next_token and token_ids go together")
	}
	options := models.EncoderOptions{Name: c.Model, Head: c.Head, IgnoreKeys: c.IgnoreKeys, NextTokens: c.TokenIDs, Sparse: sparse}
	var model *nn.Encoder
	err = folder.ReadConfig(ctx, func(path string) (err error) {
		model, err = models.ReadEncoder(path, options)
		return err
	})
	if err != nil {
		return dag.Signature{}, dag.KeyErrorf("model", "%w", err)
	}

	c.Device, err = c.resolved.Resolve(c.Device, c.Precision)
	if err != nil {
		return dag.Signature{}, err
	}
	c.Precision = c.resolved.Key
	if c.Device == "tensorrt" && !model.RunsOnTensorRT() {
		return dag.Signature{}, dag.KeyErrorf("device", "%s has no graph for TensorRT: use cuda", model.Title)
	}

	if model.Image != nil {
		return c.engineSignature(ctx, site, folder, model), nil
	}
	ownPooling, err := c.ownPooling(ctx, site)
	if err != nil {
		return dag.Signature{}, err
	}
	return textSignature(c.engineSignature(ctx, site, folder, model), model, ownPooling), nil
}

// engineSignature returns the signature of the engine's step, which batches rows and runs the model.
func (c *config) engineSignature(ctx context.Context, site *dag.Site, folder checkpoint.Folder, model *nn.Encoder) dag.Signature {
	target := nn.Target{Precision: c.resolved, PackedAttention: c.PackedAttention, Options: c.Options}
	signature := c.rt.Signature(site, c.Options, model.Declare(), func(ctx context.Context) (engine.Source, error) {
		return model.Source(ctx, folder, target)
	})
	signature.Footprint = folder.Footprint(ctx, c.resolved.Footprint(true, false))
	return signature
}

// textSignature adapts the engine's step for a model that takes text. The graph reads int64, and the adapter takes any
// integers, which it checks and widens. It also tells the model what a pool step after it reads.
func textSignature(inner dag.Signature, model *nn.Encoder, ownPooling nn.Pooling) dag.Signature {
	var poolingFault error
	signature := dag.Adapt(inner, dag.Adapter{
		Bind: func(given []dag.Port) ([]dag.Port, error) {
			outputs, err := inner.Bind(withDType(given, tensor.Int64))
			return outputs, errors.Join(err, poolingFault)
		},
		Wrap: func(_ context.Context, inner dag.Step) (dag.Step, error) {
			return &textStep{text: model.Text, inputs: model.Text.Inputs(), model: inner}, nil
		},
	})
	signature.Inputs = withDType(inner.Inputs, tensor.AnyInteger)

	signature.Hooks.Summarize = func(want dag.Summary) bool {
		pooling := nn.Pooling(want.Mode)
		// The mean is what a pool step takes when nobody has chosen. Any other mode is the user's choice.
		if pooling == nn.Mean && ownPooling != "" && ownPooling != nn.Mean {
			poolingFault = dag.KeyErrorf("model", "the model's Pooling module has the mode %s, and its pool step takes the mean: "+
				"give that step mode: %[1]s, or %s", ownPooling, useEncoderAlone)
		}

		agreed := inner.Hooks.Summarize(want)
		savesWork := pooling == nn.FirstToken || pooling == nn.LastToken || pooling == nn.Mean
		if agreed && savesWork && want.Tensor == nn.HiddenState {
			model.Pooling = pooling
		}
		return agreed
	}
	return signature
}

const useEncoderAlone = "set this step's head to use the encoder without the model's modules"

// ownPooling returns the mode of the model's Pooling module, or "". It refuses the modules and settings of
// sentence-transformers that are not implemented, unless the step names a head and so asks for the encoder alone.
func (c *config) ownPooling(ctx context.Context, site *dag.Site) (nn.Pooling, error) {
	if c.Head != "" {
		return "", nil
	}
	sentence, err := modelconfig.ReadSentence(ctx, modelconfig.Folder{Files: site, Ref: c.Model}.Checked())
	if err != nil {
		return "", dag.KeyErrorf("model", "%s: %w; or %s", c.Model, err, useEncoderAlone)
	}
	return nn.Pooling(sentence.Pooling), nil
}

// withDType returns a copy of ports in which every known type has that element type.
func withDType(ports []dag.Port, dtype tensor.DType) []dag.Port {
	ports = slices.Clone(ports)
	for i := range ports {
		if ports[i].Type.Known() {
			ports[i].Type.DType = dtype
		}
	}
	return ports
}
