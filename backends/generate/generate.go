// Package generate is the step kind that writes an answer to a prompt, a token at a time.
//
// This package has the keys, the parameters and the step: start at config.Check and step.Run. internal/decode has the
// scheduler, the loop and the sampler, and knows no architecture. internal/seq2seq gives it a model's sessions and
// caches. The families are in backends/internal/models.
package generate

import (
	"context"
	"errors"
	"log/slog"

	"github.com/tutti-gateway/tutti/backends/generate/internal/decode"
	"github.com/tutti-gateway/tutti/backends/generate/internal/seq2seq"
	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/userfile/tokenizerfile"
	"github.com/tutti-gateway/tutti/tensor"
)

// The ports.
const (
	inputIDs      = "input_ids"
	attentionMask = "attention_mask"
)

// Kind returns the step kind generate.
func Kind(rt *onnx.Runtime) dag.Kind {
	return dag.Kind{
		Name: "generate",
		Doc: "Writes an answer with a T5, Flan-T5 or mT5 model, from its `config.json` and safetensors. It takes `input_ids` and, " +
			"optionally, `attention_mask`. It streams the new `ids`, and gives a `finish_reason`: `eos`, `stop` or `length`. " +
			"An answer that is cut at `max_new_tokens` has a note under `_rows`. " +
			"A request may set `max_new_tokens`, `temperature`, `top_k`, `top_p`, `seed` and `stop`. " +
			"[Generation](generate.md) has the details.",
		New: func() dag.Config {
			return &config{
				settings:       settings{MaxNewTokens: 256},
				Precision:      "auto",
				Device:         "auto",
				MaxInputTokens: 512,
				MaxBatchSize:   32,
				MaxQueue:       4096,
				Spread:         true,
				rt:             rt.Engine(),
			}
		},
	}
}

type config struct {
	Model string `key:"model,required" file:"true" doc:"The model's folder, or hf://OWNER/NAME."`
	settings
	Precision      string `key:"precision" enum:"auto,fp32,int16,fp16,int8" doc:"auto is int16 on an x86 CPU and TF32 on a GPU, and otherwise fp32. fp32 answers as PyTorch does. int16 keeps the model on the CPU. fp16 is for GPUs. int8 is for CPUs, where it is the fastest and the least exact."`
	Device         string `key:"device" enum:"auto,cpu,cuda" doc:"Where the model runs. auto takes CUDA if it works and otherwise the CPU."`
	MaxInputTokens int    `key:"max_input_tokens" min:"1" max:"16384" doc:"A longer prompt is refused. To have it cut, keep the tokenizer's max_length within this."`
	MaxBatchSize   int    `key:"max_batch_size" min:"1" max:"1024" doc:"The most rows that decode together, on the CPU or on each GPU. With max_input_tokens and max_new_tokens, it bounds the memory of the cache."`
	MaxQueue       int    `key:"max_queue" min:"1" doc:"The number of waiting rows at which a new request gets a 429."`
	Spread         bool   `key:"spread" doc:"false keeps the batch on one core, which saves a second copy of the weights."`
	IgnoreRules    bool   `key:"ignore_generation_config" doc:"Runs a model whose files ask for a rule that is not implemented, such as num_beams or no_repeat_ngram_size, without that rule."`
	engine.GPU

	rt       *engine.Runtime
	resolved engine.Precision
}

func (c *config) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	folder := checkpoint.Folder{Files: site, Ref: c.Model}
	site.Weights(folder.WeightList)
	model, err := describe(ctx, folder, c.IgnoreRules)
	if err != nil {
		err = dag.KeyErrorf("model", "%w", err)
	}
	device, deviceErr := c.resolved.Resolve(c.Device, c.Precision)
	c.Precision = c.resolved.Key
	if err := errors.Join(err, deviceErr, c.check(), c.CheckCards()); err != nil {
		return dag.Signature{}, err
	}

	s := &step{config: c, model: model}
	// Only stop strings need the tokenizer, so a model may do without one.
	loaded, err := tokenizerfile.Load(ctx, site, c.Model)
	if err != nil && (len(c.Stop) > 0 || dag.CodeOf(err) == dag.Unavailable) {
		return dag.Signature{}, dag.KeyErrorf("model", "stop strings need its tokenizer: %w", err)
	}
	salt := "notes a cut answer" // cache entries without this mark lack the note
	if err == nil {
		s.tokenizer = loaded.Tokenizer
		salt += loaded.Salt(ctx, loaded.Overrides().Decoding)
	}

	c.rt.Expect(device)
	ids := tensor.TypeOf(tensor.AnyInteger, tensor.Variable)
	return dag.Signature{
		Inputs: []dag.Port{{Name: inputIDs, Type: ids}, {Name: attentionMask, Type: ids, Optional: true}},
		Outputs: []dag.Port{
			{Name: "ids", Type: tensor.TypeOf(tensor.Int64, tensor.Variable)},
			{Name: "finish_reason", Type: tensor.TypeOf(tensor.String)},
		},
		Caching:   dag.Caching{Salt: salt},
		Traits:    dag.Traits{Streams: true, Parameters: parameterNames, IsRandom: c.isRandom},
		Footprint: folder.Footprint(ctx, c.resolved.Footprint(true, false)),
		Open: func(ctx context.Context) (_ dag.Step, err error) {
			s := new(*s) // a step that is loaded on demand is opened many times
			s.replicas, err = engine.OpenReplicas(ctx, c.rt, device, c.GPU, func(device string, card engine.Card) (replica, error) {
				r, err := c.openReplica(ctx, site.Name, folder, model, device, card)
				if err == nil {
					slog.Info("model loaded", "step", site.Name, "device", device, "arithmetic", r.model.Arithmetic().Name)
					site.ComputesIn(r.model.Arithmetic())
				}
				return r, err
			})
			if err != nil {
				return nil, errors.Join(err, s.Close())
			}
			return s, nil
		},
	}, nil
}

// A replica is the model on one device, with the rows that it decodes.
type replica struct {
	model     decode.Model
	scheduler *decode.Scheduler
}

func (c *config) openReplica(
	ctx context.Context, name string, folder checkpoint.Folder, described *description, device string, card engine.Card,
) (replica, error) {
	open := func(setup decode.Setup) (decode.Model, error) {
		return seq2seq.Open(ctx, c.rt, described.Seq2Seq, folder, setup)
	}
	setup := decode.Setup{
		Step:           name,
		Precision:      c.resolved,
		Device:         device,
		DeviceID:       card.ID,
		MaxDeviceBytes: card.MaxBytes,
		Spread:         c.Spread,
		StartToken:     described.startToken,
		MaxRows:        c.MaxBatchSize,
		MaxPrompt:      c.MaxInputTokens,
		MaxAnswer:      c.MaxNewTokens,
	}
	model, err := openChecked(ctx, open, setup, described.Vocabulary)
	if err != nil {
		return replica{}, err
	}
	limits := decode.Limits{MaxActive: c.MaxBatchSize, MaxQueue: c.MaxQueue}
	if device == "cpu" {
		limits.TokenBytes = model.TokenBytes()
	}
	return replica{model: model, scheduler: decode.NewScheduler(model, c.rt.Cores(), limits)}, nil
}
