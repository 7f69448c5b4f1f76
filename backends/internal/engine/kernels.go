package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/kernels"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/operators"
	"github.com/tutti-gateway/tutti/backends/internal/passes"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// tolerances bound the distance of a model's answers to the probes from those in fp32. A distance of 1e-3 is a cosine
// within 5e-7 of 1, and 0.25 is a cosine of 0.97.
var tolerances = map[kernels.Format]float64{kernels.Int16: 1e-3, kernels.Int8: 0.25}

// keptShares are tried in turn for a model that is too far from fp32: one layer in so many stays in fp32.
var keptShares = []int{16, 4}

var (
	// errNoTransformer is the usual case under precision auto, and so is not logged.
	errNoTransformer = errors.New("it is no transformer")
	errTooFar        = errors.New("it is not close enough to fp32")
)

// loadOnCPU loads a model on the kernels if its precision allows that, and it passes the check against fp32.
func (spec *modelSpec) loadOnCPU(ctx context.Context) (*model, error) {
	if spec.Kernels.Format == kernels.FP32 || spec.Verbatim {
		return spec.load()
	}
	m, kernelsErr := loadOnKernels(ctx, *spec)
	if kernelsErr == nil || ctx.Err() != nil {
		return m, kernelsErr
	}

	m, err := spec.load()
	if err != nil {
		return nil, err
	}
	hasOwnFormat := m.arithmetic.Name != "fp32"
	if isExpected := spec.Kernels.isAuto() && (hasOwnFormat || errors.Is(kernelsErr, errNoTransformer)); !isExpected {
		slog.Warn("the model does not run in "+spec.Kernels.Format.String(), append(spec.logFacts(), "cause", kernelsErr)...)
	}
	if spec.Kernels.Graph != spec.Kernels.Key { // the key alone stands for the int8 of a processor without kernels
		m.arithmetic.Key = m.arithmetic.Name
	}
	return m, nil
}

// loadOnKernels takes a copy of the spec, which it changes.
func loadOnKernels(ctx context.Context, spec modelSpec) (*model, error) {
	if spec.Kernels.Outputs != nil {
		spec.sessionOutputs = spec.Kernels.Outputs
	}
	plan := operators.Plan{Format: spec.Kernels.Format}
	if v, found := spec.readVerdict(); found {
		if v.Refusal != "" {
			return nil, errors.New(v.Refusal)
		}
		plan.InFP32 = v.InFP32
		m, err := spec.loadPlan(plan, nil)
		if err == nil {
			spec.warmUp(ctx, m)
		}
		return m, err
	}

	probes, err := spec.kernelProbes()
	if err != nil && spec.Kernels.isAuto() {
		return nil, err
	}
	if err != nil {
		slog.Info("the model is not checked against fp32", append(spec.logFacts(), "cause", err)...)
		plan.Unchecked = true
		return spec.loadPlan(plan, nil)
	}
	check := kernelCheck{spec: &spec, probes: probes}
	m, err := check.run(ctx)
	if err == nil {
		spec.writeVerdict(verdict{InFP32: check.plan.InFP32})
	} else if errors.Is(err, errTooFar) {
		spec.writeVerdict(verdict{Refusal: err.Error()})
	}
	return m, err
}

// warmUp runs a model once, as its check would have. The kernels' weights are mapped, and take no memory until they are
// read, so the process would otherwise seem to have room that the first request takes.
func (spec *modelSpec) warmUp(ctx context.Context, m *model) {
	probes := spec.Kernels.Probes
	if spec.Build == nil {
		probes = Probes(spec.given, 1)
	}
	_, _ = m.answerProbes(ctx, probes[:min(1, len(probes))]) // the model has passed its check, and the answer is of no use
}

// kernelProbes returns the inputs on which the model is checked, or why it cannot be.
func (spec *modelSpec) kernelProbes() (probes []map[string]tensor.Tensor, _ error) {
	if spec.Build != nil {
		return spec.Kernels.Probes, nil
	}
	if !takesTextOrImages(spec.inputs) {
		return nil, errNoTransformer
	}
	err := spec.withGraph(func(g *onnxir.Graph) error {
		if !passes.HasAttention(g) {
			return errNoTransformer
		}
		probes = Probes(spec.given, vocabularyOf(g))
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case probes == nil:
		return nil, errors.New("no test inputs can be made up for it")
	case !slices.ContainsFunc(spec.declared, func(output batch.Tensor) bool { return output.DType.IsFloat() }):
		return nil, errors.New("it has no output of floats by which to compare it with fp32")
	}
	return probes, nil
}

// loadPlan loads the model on the kernels. audit is for a plan that asks for that.
func (spec *modelSpec) loadPlan(plan operators.Plan, audit func(layer int, distance float64)) (*model, error) {
	variant := *spec
	variant.plan = &plan
	variant.audit = audit
	variant.Failed = nil // the fault may be that of the rewrite, and a damaged file fails again in fp32
	var form Form
	if spec.Build != nil {
		form = spec.Kernels.Form(plan)
		variant.use(form)
	}
	m, err := variant.load()
	if err != nil {
		return nil, err
	}
	m.ragged = form.Ragged
	return m, nil
}

// A kernelCheck finds a plan under which a model answers its probes as it does in fp32.
type kernelCheck struct {
	spec   *modelSpec
	probes []map[string]tensor.Tensor
	want   []tensor.Tensor
	// plan is the latest that has been tried.
	plan operators.Plan
}

// run returns the model under the first plan that passes. Only one copy of the model is loaded at a time.
func (c *kernelCheck) run(ctx context.Context) (m *model, err error) {
	reference := c.spec.forOneCaller()
	reference.Failed = nil
	c.want, err = answerOnce(ctx, reference.load, c.probes)
	if err != nil {
		return nil, fmt.Errorf("it cannot be checked against fp32: %w", err)
	}

	c.plan = operators.Plan{Format: c.spec.Kernels.Format}
	m, err = c.try(ctx)
	if !errors.Is(err, errTooFar) {
		return m, err
	}
	worstFirst, auditErr := c.rankLayers(ctx)
	if auditErr != nil {
		return nil, auditErr
	}
	for _, share := range keptShares {
		c.plan.InFP32 = slices.Sorted(slices.Values(worstFirst[:(len(worstFirst)+share-1)/share]))
		m, err = c.try(ctx)
		if !errors.Is(err, errTooFar) {
			break
		}
	}
	return m, err
}

func (c *kernelCheck) try(ctx context.Context) (*model, error) {
	m, err := c.spec.loadPlan(c.plan, nil)
	if err != nil {
		return nil, err
	}
	got, err := m.answerProbes(ctx, c.probes)
	if err == nil {
		err = c.compare(got)
	}
	if err != nil {
		return nil, errors.Join(err, m.close())
	}
	return m, nil
}

// compare takes each output by itself, over all probes.
func (c *kernelCheck) compare(got []tensor.Tensor) error {
	outputs := len(c.want) / len(c.probes)
	tolerance := tolerances[c.plan.Format]
	for output := range outputs {
		var d distance
		for at := output; at < len(got); at += outputs {
			d.add(got[at], c.want[at])
		}
		slog.Debug("the model is checked against fp32", append(c.spec.logFacts(), "output", output, "distance", d.value())...)
		if !(d.value() <= tolerance) {
			return fmt.Errorf("%w: its answers to test inputs differ by %.2g of their size, and the limit is %g",
				errTooFar, d.value(), tolerance)
		}
	}
	return nil
}

// rankLayers returns the model's layers, those that rounding changes most first.
func (c *kernelCheck) rankLayers(ctx context.Context) ([]int, error) {
	errs := map[int]float64{}
	load := func() (*model, error) {
		plan := operators.Plan{Format: c.plan.Format, Audit: true}
		return c.spec.forOneCaller().loadPlan(plan, func(layer int, distance float64) { errs[layer] += distance })
	}
	if _, err := answerOnce(ctx, load, c.probes); err != nil {
		return nil, err
	}
	layers := slices.Sorted(maps.Keys(errs))
	slices.SortStableFunc(layers, func(a, b int) int { return cmp.Compare(errs[b], errs[a]) })
	return layers, nil
}
