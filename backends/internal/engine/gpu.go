package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/passes"
	"github.com/tutti-gateway/tutti/tensor"
)

// An attempt is one way to run a model on a GPU.
type attempt struct {
	Form
	device  string
	profile profile
}

// attempts returns the ways to run the model, the fastest first.
func (spec *modelSpec) attempts() []attempt {
	plain := Form{Name: "plain", Build: spec.Build, Host: spec.Host}
	form, tuned := spec.Forms[spec.device]
	if !tuned {
		form = plain
	}
	shapes := spec.tensorRT.profile(form.Host.Inputs)
	attempts := []attempt{{Form: form, device: spec.device, profile: shapes}}
	if shapes != (profile{}) { // a profile is refused if TensorRT takes only parts of the graph
		form.Name += ", without a shape profile"
		attempts = append(attempts, attempt{Form: form, device: spec.device})
	}
	if tuned {
		attempts = append(attempts, attempt{Form: plain, device: "cuda"})
	}
	return attempts
}

// loadOnGPU loads the first of the model's attempts that works, and that answers the probes as the CPU does.
func (spec *modelSpec) loadOnGPU(ctx context.Context) (m *model, err error) {
	survey, err := spec.survey()
	if err != nil {
		return nil, err
	}
	if survey.Unchecked != "" {
		return nil, fmt.Errorf("the model computes the indices %q from its inputs within an If, a Loop or a function, "+
			"where a GPU would answer with zeros for one that is out of range", survey.Unchecked)
	}
	if err := spec.card.Check(ctx, spec.library, spec.device, survey.NeedsCuDNN); err != nil {
		return nil, err
	}
	surveyed := *spec
	surveyed.lookups = survey.Lookups

	want, err := surveyed.answersOfCPU(ctx)
	if err != nil {
		return nil, err
	}
	for _, a := range spec.attempts() {
		if err != nil {
			slog.Warn("a faster form of the model does not work on this GPU", "trying", a.Name, "device", a.device, "cause", err)
		}
		m, err = surveyed.loadAttempt(ctx, a, want)
		if err == nil || ctx.Err() != nil {
			break
		}
	}
	return m, err
}

// survey surveys a user's file. It is empty for a built model, whose kind answers for its operators.
func (spec *modelSpec) survey() (survey passes.Survey, err error) {
	if spec.Build != nil {
		return survey, nil
	}
	err = spec.withGraph(func(g *onnxir.Graph) error {
		survey = passes.SurveyOf(g)
		return nil
	})
	return survey, err
}

// answersOfCPU returns what the plain model answers to the probes on the CPU.
func (spec *modelSpec) answersOfCPU(ctx context.Context) ([]tensor.Tensor, error) {
	if len(spec.Probes) == 0 {
		return nil, nil
	}
	plain := spec.forOneCaller()
	plain.Verbatim = true
	return answerOnce(ctx, plain.load, spec.Probes)
}

// loadAttempt loads the model in one way, and refuses it unless its answers to the probes are those wanted.
func (spec *modelSpec) loadAttempt(ctx context.Context, a attempt, want []tensor.Tensor) (*model, error) {
	variant := *spec
	variant.use(a.Form)
	variant.device = a.device
	variant.profile = a.profile
	m, err := variant.load()
	if err != nil {
		return nil, err
	}
	m.form = a.Name
	m.ragged = a.Ragged
	m.maxRows = a.profile.rows
	m.memory = new(gpuMemory)

	coarse := spec.Half || spec.TF32 || a.device == "tensorrt" // which rounds to TF32 by itself
	if err := m.checkProbes(ctx, spec.Probes, want, coarse); err != nil {
		return nil, errors.Join(err, m.close())
	}
	return m, nil
}

// avoidUnsafeGPUFusions turns off two fusions. The CUDA kernel of EmbedLayerNorm would read past a table before a
// lookup's check could refuse the text. The kernel of BiasSoftmax needs cuDNN.
func avoidUnsafeGPUFusions(options *ort.SessionOptions) error {
	return disableFusions(options, "EmbedLayerNormFusion;BiasSoftmaxFusion")
}

func (m *model) checkProbes(ctx context.Context, probes []map[string]tensor.Tensor, want []tensor.Tensor, coarse bool) error {
	answers, err := m.answerProbes(ctx, probes)
	if err != nil {
		return err
	}
	for i, got := range answers {
		if !slices.Equal(got.Shape(), want[i].Shape()) {
			return fmt.Errorf("it answers a test input with %s, and the CPU with %s", got, want[i])
		}
		if err := Agree(got.Float32s(), want[i].Float32s(), coarse); err != nil {
			return err
		}
	}
	return nil
}

// Agree returns an error if a GPU's numbers are further from as many of the CPU's than rounding explains.
// coarse says that they were rounded to fp16 or TF32.
func Agree(got, want []float32, coarse bool) error {
	const nearZero = 0.02 // below which an error counts by its own size
	tolerance := 0.002
	if coarse {
		tolerance = 0.05
	}
	var distance, size float64
	for i, w := range want {
		if got[i] != w { // or the fillers of masked tokens would outweigh the rest
			distance += math.Abs(float64(got[i] - w))
			size += math.Abs(float64(w)) + nearZero
		}
	}
	if distance <= tolerance*size && !math.IsInf(size, 0) {
		return nil
	}
	return fmt.Errorf("its answer to a test input is %.2g%% from the CPU's, and at most %g%% is rounding", 100*distance/size, 100*tolerance)
}
