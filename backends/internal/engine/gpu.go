package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/onnxheader"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// Tuning is what a model adds to its Source for a GPU.
type Tuning struct {
	// Half says that the model computes in fp16.
	Half bool
	// TF32 lets CUDA round the operands of fp32 products to TF32, which keeps 10 bits of their 23.
	TF32 bool
	// Probes are inputs by name. A GPU is used only if it answers them as the CPU does.
	Probes []map[string]tensor.Tensor
	// Forms, by device, are tried before the plain model.
	Forms map[string]Form
}

// TuningFor returns that of a built model of a precision.
func TuningFor(precision string) Tuning {
	return Tuning{Half: precision == "fp16", TF32: precision != "fp32"}
}

// A Form is another graph with the inputs, outputs and answers of the plain one.
type Form struct {
	Name  string
	Build func(write func(Graph) error) error
	Host  Host
	// Pools says that the graph's outputs are already the summaries that the step asks for.
	Pools bool
	// Ragged says that the graph computes no padding, and that Host takes rows that are joined end to end.
	Ragged bool
}

// placement is what a step's keys say of one GPU.
type placement struct {
	card     Card
	tensorRT tensorRTKeys
}

// An attempt is one way to run a model on a GPU.
type attempt struct {
	Form
	device  string
	profile profile
}

// attempts are in the order of their speed.
func (spec *modelSpec) attempts() (all []attempt) {
	plain := Form{Name: "plain", Build: spec.Build, Host: spec.Host}
	form, tuned := spec.Forms[spec.device]
	if !tuned {
		form = plain
	}
	shapes := spec.tensorRT.profile(form.Host.Inputs)
	all = append(all, attempt{form, spec.device, shapes})
	if shapes != (profile{}) { // which is refused if TensorRT takes only parts of the graph
		form.Name += ", without a shape profile"
		all = append(all, attempt{Form: form, device: spec.device})
	}
	if tuned {
		all = append(all, attempt{Form: plain, device: "cuda"})
	}
	return all
}

func (spec *modelSpec) loadOnGPU(ctx context.Context) (m *model, err error) {
	if spec.Path != "" {
		err := spec.scan(func(file *io.SectionReader) (err error) {
			spec.survey, err = onnxheader.ReadSurvey(file)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	if indices := spec.survey.Unchecked; indices != "" {
		return nil, fmt.Errorf("the model computes the indices %q from its inputs within an If, a Loop or a function, "+
			"where a GPU would answer with zeros for one that is out of range", indices)
	}
	if err := spec.card.works(ctx, spec.library, spec.device, spec.survey.NeedsCuDNN); err != nil {
		return nil, err
	}
	want, err := spec.answersOfCPU(ctx)
	if err != nil {
		return nil, err
	}
	for _, a := range spec.attempts() {
		if err != nil {
			slog.Warn("a faster form of the model does not work on this GPU", "trying", a.Name, "device", a.device, "cause", err)
		}
		m, err = spec.try(ctx, a, want)
		if err == nil || ctx.Err() != nil {
			break
		}
	}
	return m, err
}

func (spec *modelSpec) answersOfCPU(ctx context.Context) ([]tensor.Tensor, error) {
	if len(spec.Probes) == 0 {
		return nil, nil
	}
	plain := *spec
	plain.device = "cpu"
	plain.Verbatim = true
	plain.narrowThreads = spec.threads // no other caller shares this session
	plain.threads = 1
	m, err := plain.load()
	if err != nil {
		return nil, err
	}
	answers, err := m.answer(ctx, spec.Probes)
	return answers, errors.Join(err, m.close())
}

func (spec *modelSpec) try(ctx context.Context, a attempt, want []tensor.Tensor) (*model, error) {
	tried := *spec // since loading fills it in
	tried.Build = a.Build
	tried.Host = a.Host
	tried.device = a.device
	tried.profile = a.profile
	if a.Pools {
		tried.summaries = nil
	}
	m, err := tried.load()
	if err != nil {
		return nil, err
	}
	m.form = a.Name
	m.ragged = a.Ragged
	m.maxRows = a.profile.rows
	m.memory = new(gpuMemory)
	coarse := spec.Half || spec.TF32 || a.device == "tensorrt" // which rounds to TF32 by itself
	got, err := m.answer(ctx, spec.Probes)
	for i := 0; i < len(got) && err == nil; i++ {
		if !slices.Equal(got[i].Shape(), want[i].Shape()) {
			err = fmt.Errorf("it answers a test input with %s, and the CPU with %s", got[i], want[i])
		} else {
			err = Agree(got[i].Float32s(), want[i].Float32s(), coarse)
		}
	}
	if err != nil {
		return nil, errors.Join(err, m.close())
	}
	return m, nil
}

// answer returns all outputs for each probe, in one list.
func (m *model) answer(ctx context.Context, probes []map[string]tensor.Tensor) (answers []tensor.Tensor, err error) {
	for _, probe := range probes {
		b := batch.Batch{Outputs: slices.Repeat([]bool{true}, len(m.outputs))}
		for _, name := range m.inputs {
			b.Inputs = append(b.Inputs, probe[name])
		}
		outputs, err := m.run(ctx, b)
		if err != nil {
			return nil, err
		}
		answers = append(answers, outputs...)
	}
	return answers, nil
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
