package engine

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// Options are the keys of every step that runs on ONNX Runtime. The zero value has the defaults.
type Options struct {
	Device         string `key:"device" enum:"auto,cpu,cuda,tensorrt" doc:"Where the model runs. auto, the default, takes CUDA if it works and otherwise the CPU."`
	MaxBatchSize   int    `key:"max_batch_size" min:"1" doc:"The most rows in one call of the model. The default is 64 on the CPU and 256 on a GPU."`
	MaxBatchTokens int    `key:"max_batch_tokens" min:"1" doc:"The most tokens in one call, with padding. A longer row runs alone. The default is 384 on the CPU and 16384 on a GPU."`
	MaxQueue       int    `key:"max_queue" min:"1" doc:"The number of waiting rows at which a new request gets a 429. The default is 4096."`
	Instances      int    `key:"instances" min:"1" max:"1024" doc:"The most calls of the model at once, on the CPU or on each GPU. The default is one for each core, and 2 for each GPU, or 4 for a packed model that pads nothing."`
	Batch          *bool  `key:"batch" doc:"Left out, rows share a call where the model's file shows that to be safe. false gives the model one row at a time. true also merges rows for a dynamically quantized model, and on first axes that are not named alike."`
	Spread         *bool  `key:"spread" doc:"false keeps a lone request on one core, with one session of the model instead of two."`
	GPU
	TensorRT
}

// On the CPU, batching gains little and padding costs in full, so batches are small and even. A GPU is the opposite.
var (
	cpuDefaults = batch.Options{MaxRows: 64, MaxTokens: 384, MaxPadding: 0.08, MaxQueue: 4096, Spread: true}
	// Where only attention computes the padding, more of it buys larger batches.
	packedDefaults = batch.Options{MaxRows: 64, MaxTokens: 384, MaxPadding: 0.15, MaxQueue: 4096, Spread: true}
	gpuDefaults    = batch.Options{MaxRows: 256, MaxTokens: 16384, MaxPadding: 0.5, MaxQueue: 4096, Instances: 2}
	// These batches take the card so little time that the host needs longer to launch them.
	raggedDefaults = batch.Options{MaxRows: 256, MaxTokens: 16384, Ragged: true, MaxQueue: 4096, Instances: 4}
)

// Source is a model that is ready to be loaded.
type Source struct {
	// Key is the same for steps that may share one loaded copy, and differs otherwise.
	Key string
	// Path is the model's file, or empty if Build makes the model.
	Path string
	// Build passes the model to write. It is not called if the model is already loaded.
	Build func(write func(Graph) error) error
	// Host is the work that the graph leaves to Go.
	Host Host
	// Packed says that the graph computes padding only in attention.
	Packed bool
	// Verbatim has the model loaded with no change for speed or memory.
	Verbatim bool
	// Failed, if not nil, may add to the error of a model that ONNX Runtime refuses.
	Failed func(error) error
	// selfContained says that the file at Path holds all the weights.
	selfContained bool
	// weights are those that the file at Path does not hold.
	weights externalWeights
	// initialized names the inputs for which that file has an initializer.
	initialized []string
	// opset is that of the file at Path.
	opset int
	Tuning
}

// Graph stays until its users spell it *onnxir.Graph.
type Graph = *onnxir.Graph

// tokenTypes is zero when nothing is wired to it, which is what a single text has.
const tokenTypes = "token_type_ids"

// Signature returns that of a step that runs a model with the declared tensors. find is called when the step opens.
func (rt *Runtime) Signature(site *dag.Site, options Options, declared batch.Model, find func(context.Context) (Source, error)) dag.Signature {
	rt.Expect(options.Device)
	s := &step{rt: rt, name: site.Name, options: options, declared: declared, zerosLike: -1}
	s.declared.Inputs = slices.Clone(declared.Inputs)
	s.declared.Outputs = slices.Clone(declared.Outputs)
	s.declared.RowsFirst = options.Batch != nil && *options.Batch
	if types := named(declared.Inputs, tokenTypes); types >= 0 {
		s.zerosLike = max(named(declared.Inputs, "input_ids"), named(declared.Inputs, "attention_mask"))
		if s.zerosLike >= 0 {
			s.declared.Inputs[types].Optional = true
		}
	}
	inputs, outputs := s.declared.Ports()
	return dag.Signature{
		Inputs: inputs, Outputs: outputs, Hooks: dag.Hooks{Summarize: s.summarize},
		Bind: func(given []dag.Port) (outputs []dag.Port, err error) {
			s.layout, outputs, err = s.declared.Bind(given, options.Batch == nil || *options.Batch)
			return outputs, errors.Join(err, options.check(declared.Inputs), options.CheckCards())
		},
		Open: func(ctx context.Context) (dag.Step, error) {
			source, err := find(ctx)
			if err != nil {
				return nil, err
			}
			return s, s.open(ctx, source)
		},
	}
}

type step struct {
	*batch.Step
	rt        *Runtime
	name      string
	options   Options
	declared  batch.Model
	layout    *batch.Layout
	zerosLike int                      // the input whose shape absent token types take, or -1
	fed       []int                    // the inputs that the model is given
	defaults  map[string]tensor.Tensor // the initializers of inputs that are wired
	summaries []dag.Summary
	replicas  *Replicas[*model]
}

func (s *step) open(ctx context.Context, source Source) (err error) {
	spec := modelSpec{Source: source, declared: s.declared.Outputs, summaries: s.summaries}
	var given []batch.Tensor
	for i, in := range s.declared.Inputs {
		if s.layout.Wired(i) || s.isZeroByDefault(in) {
			s.fed = append(s.fed, i)
			given = append(given, in)
		}
		if s.layout.Padded(i) && len(in.Axes) == 2 {
			spec.padded = append(spec.padded, in.Name)
		}
	}
	if len(given) == 0 {
		return errors.New("none of the model's inputs is wired")
	}
	spec.inputs = namesOf(given)
	s.defaults, err = s.rt.readDefaults(ctx, source, given)
	if err != nil {
		return err
	}
	if s.options.Device == "tensorrt" {
		limits := s.options.override(gpuDefaults)
		spec.tensorRT = tensorRTKeys{s.options.TensorRT, given, limits.MaxRows, limits.MaxTokens}
	}
	s.replicas, err = OpenReplicas(ctx, s.rt, s.options.Device, s.options.GPU, func(device string, card Card) (*model, error) {
		spec.device = device
		spec.card = card
		m, err := s.rt.acquire(ctx, spec, s.options.Spread == nil || *s.options.Spread)
		if err == nil {
			s.logLoaded(m, card)
		}
		return m, err
	})
	if err != nil {
		return errors.Join(err, s.release())
	}
	pool, limits := s.limits(source)
	s.Step = batch.New(pool, s.layout, limits, s.call)
	return nil
}

func (s *step) isZeroByDefault(in batch.Tensor) bool {
	return in.Name == tokenTypes && s.zerosLike >= 0
}

func (s *step) logLoaded(m *model, card Card) {
	facts := []any{"step", s.name, "device", m.device}
	if m.form != "" {
		facts = append(facts, "form", m.form)
	}
	for _, summary := range s.summaries {
		facts = append(facts, "pools", summary.Mode)
	}
	if len(s.options.DeviceIDs) > 0 && m.device != "cpu" {
		facts = append(facts, "device_id", card.ID)
	}
	slog.Info("model loaded", facts...)
}

// limits returns where the step's batches run, and what bounds them.
func (s *step) limits(source Source) (*batch.Pool, batch.Options) {
	models := s.replicas.All
	switch {
	case models[0].device != "cpu":
	case source.Packed || models[0].unpads:
		return s.rt.cores, s.options.override(packedDefaults)
	default:
		return s.rt.cores, s.options.override(cpuDefaults)
	}
	limits := s.options.override(raggedDefaults)
	if slices.ContainsFunc(models, func(m *model) bool { return !m.ragged }) { // each may have fallen back to another form
		limits = s.options.override(gpuDefaults)
	}
	limits.Instances *= len(models)
	for _, m := range models {
		limits.MaxRows = min(limits.MaxRows, cmp.Or(m.maxRows, limits.MaxRows))
	}
	return batch.NewPool(limits.Instances), limits
}

// override returns limits in which the keys that are given replace the defaults.
func (o Options) override(limits batch.Options) batch.Options {
	limits.MaxRows = cmp.Or(o.MaxBatchSize, limits.MaxRows)
	limits.MaxTokens = cmp.Or(o.MaxBatchTokens, limits.MaxTokens)
	limits.MaxQueue = cmp.Or(o.MaxQueue, limits.MaxQueue)
	limits.Instances = cmp.Or(o.Instances, limits.Instances)
	return limits
}

func (s *step) call(ctx context.Context, b batch.Batch) ([]tensor.Tensor, error) {
	for _, summary := range s.summaries {
		if mask := b.Inputs[named(s.declared.Inputs, summary.Mask)]; mask.Absent() || mask.Len() == 0 {
			return nil, dag.Errorf(dag.Invalid, "there are no tokens to pool")
		}
	}
	inputs := make([]tensor.Tensor, len(s.fed))
	for i, port := range s.fed {
		switch in := s.declared.Inputs[port]; {
		case !b.Inputs[port].Absent():
			inputs[i] = b.Inputs[port]
		case s.isZeroByDefault(in):
			inputs[i] = tensor.Zeros(in.DType, b.Inputs[s.zerosLike].Shape()...)
		case !s.defaults[in.Name].Absent():
			inputs[i] = s.defaults[in.Name]
		default:
			return nil, dag.Errorf(dag.Invalid, "input %q is wired, but this row has no value for it: give what it is wired to a default", in.Name)
		}
	}
	b.Inputs = inputs
	m, done := s.replicas.Pick(1)
	defer done()
	return m.run(ctx, b)
}

func (s *step) Close() error { return errors.Join(s.Step.Close(), s.release()) }

func (s *step) release() error {
	var errs []error
	for _, m := range s.replicas.All {
		errs = append(errs, s.rt.release(m))
	}
	return errors.Join(errs...)
}
