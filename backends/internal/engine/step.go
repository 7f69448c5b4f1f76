package engine

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// tokenTypes is the input that is zero when nothing is wired to it, which is what a single text has.
const tokenTypes = "token_type_ids"

// Signature returns the signature of a step that runs a model with the declared tensors. find is called when the step opens.
func (rt *Runtime) Signature(
	site *dag.Site, options Options, declared batch.Model, find func(context.Context) (Source, error),
) dag.Signature {
	rt.Expect(options.Device)
	s := newStep(rt, site.Name, options, declared)
	inputs, outputs := s.declared.Ports()
	return dag.Signature{
		Inputs:  inputs,
		Outputs: outputs,
		Hooks:   dag.Hooks{Summarize: s.summarize},
		Bind: func(given []dag.Port) (outputs []dag.Port, err error) {
			s.layout, outputs, err = s.declared.Bind(given, options.Batch == nil || *options.Batch)
			return outputs, errors.Join(err, options.checkMaxAxes(declared.Inputs), options.CheckCards())
		},
		Open: func(ctx context.Context) (dag.Step, error) {
			source, err := find(ctx)
			if err != nil {
				return nil, err
			}
			opened := *s // a step that is loaded on demand is opened many times
			if err := opened.open(ctx, source); err != nil {
				return nil, err
			}
			site.ComputesIn(opened.replicas.All[0].arithmetic)
			return &opened, nil
		},
	}
}

// A step batches rows for a model, on the CPU or on each of its GPUs.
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
	// tokenBytes is what a token of a long row is charged, or 0.
	tokenBytes int
}

func newStep(rt *Runtime, name string, options Options, declared batch.Model) *step {
	declared.Inputs = slices.Clone(declared.Inputs)
	declared.Outputs = slices.Clone(declared.Outputs)
	declared.RowsFirst = options.Batch != nil && *options.Batch

	zerosLike := -1
	if types := indexOf(declared.Inputs, tokenTypes); types >= 0 {
		zerosLike = max(indexOf(declared.Inputs, inputIDs), indexOf(declared.Inputs, attentionMask))
		if zerosLike >= 0 {
			declared.Inputs[types].Optional = true
		}
	}
	return &step{rt: rt, name: name, options: options, declared: declared, zerosLike: zerosLike}
}

func (s *step) open(ctx context.Context, source Source) (err error) {
	spec := modelSpec{Source: source, step: s.name, declared: s.declared.Outputs, summaries: s.summaries}
	var given []batch.Tensor
	for i, input := range s.declared.Inputs {
		if s.layout.Wired(i) || s.isZeroByDefault(input) {
			s.fed = append(s.fed, i)
			given = append(given, input)
		}
		if s.layout.Padded(i) && len(input.Axes) == 2 {
			spec.padded = append(spec.padded, input.Name)
		}
	}
	if len(given) == 0 {
		return errors.New("none of the model's inputs is wired")
	}
	spec.inputs = namesOf(given)
	spec.given = given
	if s.options.Device == "tensorrt" {
		limits := s.options.override(gpuDefaults)
		spec.tensorRT = tensorRTKeys{
			TensorRT:  s.options.TensorRT,
			inputs:    given,
			maxRows:   limits.MaxRows,
			maxTokens: limits.MaxTokens,
		}
	}

	s.defaults, err = s.rt.readDefaults(ctx, source, given)
	if err != nil {
		return err
	}
	if err := s.openReplicas(ctx, spec); err != nil {
		return errors.Join(err, s.releaseReplicas())
	}
	s.tokenBytes = s.replicas.All[0].tokenBytes(source)
	pool, limits := s.poolAndLimits(source)
	s.Step = batch.New(pool, s.layout, limits, s.call)
	return nil
}

func (s *step) openReplicas(ctx context.Context, spec modelSpec) (err error) {
	spread := s.options.Spread == nil || *s.options.Spread
	s.replicas, err = OpenReplicas(ctx, s.rt, s.options.Device, s.options.GPU, func(device string, card Card) (*model, error) {
		spec.device = device
		spec.card = card
		m, err := s.rt.acquire(ctx, spec, spread)
		if err != nil {
			return nil, err
		}
		s.logLoaded(m, card)
		return m, nil
	})
	return err
}

func (s *step) isZeroByDefault(input batch.Tensor) bool {
	return input.Name == tokenTypes && s.zerosLike >= 0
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
	slog.Info("model loaded", append(facts, "arithmetic", m.arithmetic.Name)...)
}

// poolAndLimits returns where the step's batches run, and what bounds them.
func (s *step) poolAndLimits(source Source) (*batch.Pool, batch.Options) {
	models := s.replicas.All
	if models[0].device == "cpu" {
		return s.rt.cores, s.options.override(defaultsOnCPU(models[0], source))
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

// call runs one batch, whose inputs are in the declared order, on the least busy replica.
func (s *step) call(ctx context.Context, b batch.Batch) ([]tensor.Tensor, error) {
	for _, summary := range s.summaries {
		if mask := b.Inputs[indexOf(s.declared.Inputs, summary.Mask)]; mask.Absent() || mask.Len() == 0 {
			return nil, dag.Errorf(dag.Invalid, "there are no tokens to pool")
		}
	}
	inputs := make([]tensor.Tensor, len(s.fed))
	for i, port := range s.fed {
		switch declared := s.declared.Inputs[port]; {
		case !b.Inputs[port].Absent():
			inputs[i] = b.Inputs[port]
		case s.isZeroByDefault(declared):
			inputs[i] = tensor.Zeros(declared.DType, b.Inputs[s.zerosLike].Shape()...)
		case !s.defaults[declared.Name].Absent():
			inputs[i] = s.defaults[declared.Name]
		default:
			return nil, dag.Errorf(dag.Invalid,
				"input %q is wired, but this row has no value for it: give what it is wired to a default", declared.Name)
		}
	}
	b.Inputs = inputs

	m, done := s.replicas.Pick(1)
	defer done()
	return m.run(ctx, b)
}

func (s *step) Close() error { return errors.Join(s.Step.Close(), s.releaseReplicas()) }

func (s *step) releaseReplicas() error {
	var errs []error
	for _, m := range s.replicas.All {
		errs = append(errs, s.rt.release(m))
	}
	return errors.Join(errs...)
}

// indexOf returns the place of the tensor with a name, or -1.
func indexOf(tensors []batch.Tensor, name string) int {
	return slices.IndexFunc(tensors, func(t batch.Tensor) bool { return t.Name == name })
}

func namesOf(tensors []batch.Tensor) (names []string) {
	for _, t := range tensors {
		names = append(names, t.Name)
	}
	return names
}
