package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// Tuning is what a built model adds to its Source for a GPU.
type Tuning struct {
	// Half says that the model computes in fp16.
	Half bool
	// Probes are inputs by name. A GPU is used only if it answers them as the CPU does.
	Probes []map[string]tensor.Tensor
	// Forms, by device, are tried before the plain model.
	Forms map[string]Form
}

// A Form is another graph with the inputs, outputs and answers of the plain one.
type Form struct {
	Name  string
	Build func(write func(Graph) error) error
	// Refuse, if not nil, is given each call's inputs, and returns an error for those that the form would get wrong.
	Refuse func(inputs []tensor.Tensor) error
}

// placement is what a step's keys say of a GPU.
type placement struct {
	GPU
	tensorRTHalf bool
	profile      profile
}

func (o Options) placement(declared []batch.Tensor, inputs []string) placement {
	if o.Device != "tensorrt" {
		return placement{GPU: o.GPU}
	}
	fed := slices.DeleteFunc(slices.Clone(declared), func(t batch.Tensor) bool { return !slices.Contains(inputs, t.Name) })
	return placement{o.GPU, o.Half, o.profile(fed, cmp.Or(o.MaxBatchSize, gpuDefaults.MaxRows))}
}

func (spec *modelSpec) providers(device string) (p providers) {
	if device != "cpu" {
		p.cuda = spec.cudaOptions()
	}
	if device == "tensorrt" {
		p.tensorRT = spec.tensorRTOptions()
	}
	return p
}

// place loads the model on the device that it asks for. Only auto falls back to the CPU.
func (spec *modelSpec) place(ctx context.Context) (*model, error) {
	switch {
	case spec.device == "cuda" || spec.device == "tensorrt":
		m, err := spec.loadOnGPU(ctx, spec.device)
		if err != nil {
			return nil, fmt.Errorf("device %s cannot run the model (device auto falls back to the CPU): %w", spec.device, err)
		}
		return m, nil
	case spec.device == "auto" && spec.library.GPU:
		m, err := spec.loadOnGPU(ctx, "cuda")
		if err == nil || ctx.Err() != nil {
			return m, err
		}
		slog.Warn("CUDA does not work, so the model runs on the CPU", "cause", err)
	}
	spec.device = "cpu"
	return spec.load()
}

// An attempt is one way to run a model on a GPU.
type attempt struct {
	Form
	device  string
	profile profile
}

// attempts are in the order of their speed.
func (spec *modelSpec) attempts(device string) (all []attempt) {
	plain := Form{Name: "plain", Build: spec.Build}
	form, tuned := spec.Forms[device]
	if !tuned {
		form = plain
	}
	all = append(all, attempt{form, device, spec.profile})
	if spec.profile != (profile{}) { // which is refused if TensorRT takes only parts of the graph
		form.Name += ", without a shape profile"
		all = append(all, attempt{Form: form, device: device})
	}
	if tuned {
		all = append(all, attempt{Form: plain, device: "cuda"})
	}
	return all
}

func (spec *modelSpec) loadOnGPU(ctx context.Context, device string) (m *model, err error) {
	if err := spec.works(ctx, device); err != nil {
		return nil, err
	}
	want, err := spec.answersOfCPU(ctx)
	if err != nil {
		return nil, err
	}
	for _, a := range spec.attempts(device) {
		if err != nil {
			slog.Warn("a faster form of the model does not work on this GPU", "trying", a.Name, "device", a.device, "cause", err)
		}
		if m, err = spec.try(ctx, a, want); err == nil || ctx.Err() != nil {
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
	plain.device, plain.threads, plain.Verbatim = "cpu", 1, true
	m, err := plain.load()
	if err != nil {
		return nil, err
	}
	answers, err := m.answer(ctx, spec.Probes)
	return answers, errors.Join(err, m.close())
}

func (spec *modelSpec) try(ctx context.Context, a attempt, want []tensor.Tensor) (*model, error) {
	tried := *spec // since loading fills it in
	tried.Build, tried.device, tried.profile = a.Build, a.device, a.profile
	m, err := tried.load()
	if err != nil {
		return nil, err
	}
	m.gpu = &onGPU{form: a.Form}
	got, err := m.answer(ctx, spec.Probes)
	for i := 0; i < len(got) && err == nil; i++ {
		if !slices.Equal(got[i].Shape(), want[i].Shape()) {
			err = fmt.Errorf("it answers a test input with %s, and the CPU with %s", got[i], want[i])
		} else { // TensorRT rounds fp32 to TF32, which is as coarse as fp16
			err = Agree(got[i].Float32s(), want[i].Float32s(), spec.Half || a.device == "tensorrt")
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
		inputs := make([]tensor.Tensor, len(m.inputs))
		for i, name := range m.inputs {
			inputs[i] = probe[name]
		}
		outputs, err := m.run(ctx, inputs, slices.Repeat([]bool{true}, len(m.outputs)), false)
		if err != nil {
			return nil, err
		}
		answers = append(answers, outputs...)
	}
	return answers, nil
}

// Agree returns an error if a GPU's numbers are further from as many of the CPU's than rounding explains, in fp16 if half is set.
func Agree(got, want []float32, half bool) error {
	const nearZero = 0.02 // below which an error counts by its own size
	tolerance := 0.002
	if half {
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

// onGPU is the part of a model that only one on a GPU has.
type onGPU struct {
	form Form
	// memory is shared by the calls under way, and held alone by one that has run out of it.
	memory sync.RWMutex
	warn   sync.Once
}

// outOfMemory has the words of ONNX Runtime's arena at its limit and at the device's, then those of CUDA, and of
// cuBLAS and cuDNN. The binding gives no code.
var outOfMemory = []string{
	"is smaller than requested bytes", "Failed to allocate memory", "Failed to find a free memory block",
	"out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED",
}

func isOutOfMemory(err error) bool {
	return err != nil && slices.ContainsFunc(outOfMemory, func(words string) bool { return strings.Contains(err.Error(), words) })
}

// call runs a session of the model. A call that finds a GPU's memory full is repeated with no other beside it, so it
// fails only if it is itself too large. The batcher then tries each half.
func (m *model) call(ctx context.Context, wide bool, inputs, outputs []ort.Value) error {
	run := func() error { return runUntil(ctx, m.session(wide), inputs, outputs) }
	if m.gpu == nil {
		return run()
	}
	return m.gpu.share(run)
}

func (g *onGPU) share(run func() error) error {
	holding := func(lock sync.Locker) error {
		lock.Lock()
		defer lock.Unlock()
		return run()
	}
	err := holding(g.memory.RLocker())
	if !isOutOfMemory(err) {
		return err
	}
	g.warn.Do(func() {
		slog.Warn("a batch ran out of GPU memory, which costs time: lower max_batch_tokens, max_batch_size or instances, or raise max_device_bytes")
	})
	if err = holding(&g.memory); isOutOfMemory(err) {
		return fmt.Errorf("the GPU has too little memory free, or max_device_bytes is too low: %w", err)
	}
	return err
}

// refuse returns an error for inputs that the model's form would get wrong.
func (m *model) refuse(inputs []tensor.Tensor) error {
	if m.gpu == nil || m.gpu.form.Refuse == nil {
		return nil
	}
	return m.gpu.form.Refuse(inputs)
}

// where returns what the log says of a loaded model.
func (m *model) where(step string) []any {
	if m.unpads {
		return []any{"step", step, "device", m.device, "form", "unpadded"}
	}
	if m.gpu == nil {
		return []any{"step", step, "device", m.device}
	}
	return []any{"step", step, "device", m.device, "form", m.gpu.form.Name}
}
