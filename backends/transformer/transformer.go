// Package transformer is the step kind that runs a Hugging Face encoder from its safetensors.
// It writes the model's ONNX graph when the step opens, and backends/internal/engine runs it.
package transformer

import (
	"context"
	"errors"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
	"github.com/tutti-gateway/tutti/tensor"
)

// The names of the graph's inputs and outputs.
const (
	inputIDs      = "input_ids"
	attentionMask = "attention_mask"
	tokenTypeIDs  = "token_type_ids"
	hiddenState   = "last_hidden_state"
	logits        = "logits"
	startLogits   = "start_logits"
	endLogits     = "end_logits"
)

// Kind returns the step kind transformer.
func Kind(rt *onnx.Runtime) dag.Kind {
	return dag.Kind{
		Name: "transformer",
		Doc: "Runs a BERT, DistilBERT, RoBERTa, XLM-R, MPNet, ModernBERT or ViT model from its `config.json` and safetensors, with no export. " +
			"It takes `input_ids`, `attention_mask` and, where the model has them, `token_type_ids` (zero when absent). " +
			"ViT takes `pixel_values` instead. " +
			"By its head, it gives `last_hidden_state`, `logits`, or `start_logits` and `end_logits`, all fp32. " +
			"[Transformers](transformers.md) has the details.",
		New: func() dag.Config { return &config{Precision: "auto", PackedAttention: true, rt: rt.Engine()} },
	}
}

type config struct {
	Model           string           `key:"model,required" file:"true" doc:"The model's folder, or hf://OWNER/NAME."`
	Head            modelconfig.Head `key:"head" enum:"embedding,sequence_classification,token_classification,question_answering,image_classification" doc:"What the model computes. Left out, it follows from architectures in config.json, and modules of sentence-transformers that tutti cannot reproduce are refused."`
	Precision       string           `key:"precision" enum:"auto,fp32,fp16,int8" doc:"auto is fp32 on the CPU and TF32 on a GPU. fp32 answers as PyTorch does. fp16 is for GPUs. int8 is for CPUs, where it is faster and less exact."`
	PackedAttention bool             `key:"packed_attention" doc:"false has CUDA compute the padding in attention, which it otherwise skips in fp16. Rows may then be padded on the left."`
	IgnoreKeys      []string         `key:"ignore_keys" doc:"Keys of config.json that tutti does not know, and that you know to change no answer. Any other unknown key is refused."`
	engine.Options

	rt *engine.Runtime
}

func (c *config) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	folder := checkpoint.Folder{Files: site, Ref: c.Model}
	site.Weights(folder.Weights)
	var a *architecture
	err := folder.ReadConfig(ctx, func(path string) (err error) {
		a, err = readArchitecture(path, c.Model, c.Head, c.IgnoreKeys)
		return err
	})
	if err != nil {
		return dag.Signature{}, dag.KeyErrorf("model", "%w", err)
	}
	c.Device, c.Precision, err = engine.Resolve(c.Device, c.Precision)
	if err != nil {
		return dag.Signature{}, err
	}
	if c.Device == "tensorrt" && a.family.rotary {
		return dag.Signature{}, dag.KeyErrorf("device", "ModernBERT has no graph for TensorRT: use cuda")
	}
	if a.family.takesImages {
		return c.imageSignature(site, folder, a), nil
	}
	pooling, err := c.ownPooling(ctx, site)
	if err != nil {
		return dag.Signature{}, err
	}
	inner := c.rt.Signature(site, c.Options, a.declare(), func(ctx context.Context) (engine.Source, error) {
		return c.source(ctx, folder, a)
	})

	// The graph reads int64, and the step widens any other integers.
	signature := inner
	signature.Inputs = withDType(inner.Inputs, tensor.AnyInteger)
	var poolingFault error
	signature.Bind = func(given []dag.Port) ([]dag.Port, error) {
		outputs, err := inner.Bind(withDType(given, tensor.Int64))
		return outputs, errors.Join(err, poolingFault)
	}
	signature.Hooks.Summarize = func(want dag.Summary) bool {
		// The mean is what a pool step takes when nobody has chosen. Any other mode is the user's choice.
		if reading(want.Mode) == meanToken && pooling != "" && pooling != want.Mode {
			poolingFault = dag.KeyErrorf("model", "the model's Pooling module has the mode %s, and its pool step takes the mean: "+
				"give that step mode: %[1]s, or %s", pooling, useEncoderAlone)
		}
		agreed := inner.Hooks.Summarize(want)
		if mode := reading(want.Mode); agreed && want.Tensor == hiddenState && (mode == firstToken || mode == meanToken) {
			a.reads = mode
		}
		return agreed
	}
	signature.Open = func(ctx context.Context) (dag.Step, error) {
		model, err := inner.Open(ctx)
		if err != nil {
			return nil, err
		}
		return &step{a, model}, nil
	}
	return signature, nil
}

const useEncoderAlone = "set this step's head to use the encoder without the model's modules"

// ownPooling returns the mode of the model's Pooling module, or "". It refuses the modules and settings of
// sentence-transformers that are not implemented, unless the step names a head and so asks for the encoder alone.
func (c *config) ownPooling(ctx context.Context, site *dag.Site) (string, error) {
	if c.Head != "" {
		return "", nil
	}
	sentence, err := modelconfig.ReadSentence(ctx, modelconfig.Folder{Files: site, Ref: c.Model}.Checked())
	if err != nil {
		return "", dag.KeyErrorf("model", "%s: %w; or %s", c.Model, err, useEncoderAlone)
	}
	return sentence.Pooling, nil
}

func withDType(ports []dag.Port, dtype tensor.DType) []dag.Port {
	ports = slices.Clone(ports)
	for i := range ports {
		if ports[i].Type.Known() {
			ports[i].Type.DType = dtype
		}
	}
	return ports
}

// declare returns the tensors of the graph that writeGraph makes.
func (a *architecture) declare() batch.Model {
	rows := batch.Axis{Size: tensor.Variable, Name: batchAxis.Name}
	tokens := batch.Axis{Size: tensor.Variable, Name: tokenAxis.Name, Max: a.MaxTokens()}
	var m batch.Model
	for _, in := range a.inputs() {
		m.Inputs = append(m.Inputs, batch.Tensor{Name: in.name, DType: tensor.Int64, Axes: []batch.Axis{rows, tokens}})
	}
	output := func(name string, axes ...batch.Axis) {
		m.Outputs = append(m.Outputs, batch.Tensor{Name: name, DType: tensor.FP32, Axes: append([]batch.Axis{rows}, axes...)})
	}
	switch a.head {
	case modelconfig.Embedding:
		output(hiddenState, tokens, batch.Axis{Size: a.Width})
	case modelconfig.SequenceClassification:
		output(logits, batch.Axis{Size: a.labels})
	case modelconfig.TokenClassification:
		output(logits, tokens, batch.Axis{Size: a.labels})
	case modelconfig.QuestionAnswering:
		output(startLogits, tokens)
		output(endLogits, tokens)
	}
	return m
}

// An input has values from 0 to below its limit.
type input struct {
	name  string
	limit int
}

func (a *architecture) inputs() []input {
	inputs := []input{{inputIDs, a.Vocabulary}, {attentionMask, 2}}
	if a.family.hasTokenTypes {
		inputs = append(inputs, input{tokenTypeIDs, a.TokenTypes})
	}
	return inputs
}
