package engine

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/backends/internal/engine/library"
	"github.com/tutti-gateway/tutti/backends/internal/operators"
	"github.com/tutti-gateway/tutti/backends/internal/passes"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
)

// A modelSpec says which model to load, what is asked of it, and where it runs. Loading does not change it.
type modelSpec struct {
	Source
	step string // the step's name, for the log

	inputs []string
	given  []batch.Tensor // the same as they are declared, for a step
	padded []string       // the inputs that are [rows, tokens], if rows are padded

	declared       []batch.Tensor // the outputs of a step
	summaries      []dag.Summary  // the declared outputs that the model pools
	sessionOutputs []string       // the outputs of a Session

	library       library.Library
	device        string
	threads       int // of the wide session; with 1 there is no such session
	narrowThreads int // of the narrow session; 0 means 1

	// On the kernels.
	plan  *operators.Plan
	audit func(layer int, distance float64)

	// On a GPU.
	card     Card
	tensorRT tensorRTKeys
	profile  profile
	lookups  []passes.Lookup
}

func (spec *modelSpec) onGPU() bool { return spec.device != "cpu" }

// use has a built model take another form.
func (spec *modelSpec) use(form Form) {
	spec.Build = form.Build
	spec.Host = form.Host
	if form.Pools {
		spec.summaries = nil
	}
}

// logFacts name the model in a line of the log.
func (spec *modelSpec) logFacts() []any {
	if spec.step == "" {
		return nil
	}
	return []any{"step", spec.step}
}

// load writes the model out with its rewrites, and makes its sessions.
func (spec *modelSpec) load() (*model, error) {
	l := newLoader(spec)
	defer func() { loaded.reclaimer.afterLoad(l.model.isLarge) }()
	defer l.model.removeScratch()

	forSpeed := !spec.onGPU() && !spec.Verbatim
	file, err := l.writeModel(forSpeed)
	if err != nil {
		return nil, err
	}
	if err := l.open(file); err != nil {
		if spec.Failed != nil {
			err = spec.Failed(err)
		}
		return nil, errors.Join(err, l.model.close())
	}
	return l.model, nil
}

// A loader makes one model from a spec.
type loader struct {
	*modelSpec
	model *model
	// outputPasses add to the graph what it lacks of model.fetched.
	outputPasses []passes.Pass
}

func newLoader(spec *modelSpec) *loader {
	l := &loader{modelSpec: spec, model: &model{inputs: spec.inputs, host: spec.Host, device: spec.device}}
	l.planOutputs()
	return l
}

func (l *loader) open(file modelFile) (err error) {
	if l.onGPU() {
		file.configure = avoidUnsafeGPUFusions
		l.model.narrow, err = l.newSession(file, 1)
		return err
	}
	if err := l.openOnCPU(file); err != nil {
		return fmt.Errorf("the model cannot be loaded: %w", err)
	}
	return nil
}

// warnNotTuned tells the user that something for speed or memory was given up. A model is loaded once however many steps
// share it, so each is said once.
func (l *loader) warnNotTuned(cause error) {
	slog.Warn("the model runs without one of its optimizations", append(l.logFacts(), "cause", cause)...)
}

func (l *loader) newSession(file modelFile, threads int) (*ort.DynamicAdvancedSession, error) {
	options, err := ort.NewSessionOptions()
	if err != nil {
		return nil, err
	}
	defer destroy(options)
	err = errors.Join(
		l.model.useThreads(options, threads),
		useSharedArena(options, l.onGPU()),
		options.SetLogSeverityLevel(ort.LoggingLevelFatal),
		// ONNX Runtime would plan memory for each shape that it has seen, and ours seldom repeat.
		options.SetMemPattern(false),
		l.model.weights.lendTo(options),
		addProviders(l.providers(file), options),
	)
	if err != nil {
		return nil, err
	}
	if l.plan != nil {
		registering.Lock()
		defer registering.Unlock()
		if err := l.model.register(options, threads, l.audit); err != nil {
			return nil, err
		}
	}
	if file.configure != nil {
		if err := file.configure(options); err != nil {
			return nil, err
		}
	}

	inputs := slices.Concat(l.inputs, namesOf(l.hostOf(file).Inputs))
	if file.data == nil {
		return ort.NewDynamicAdvancedSession(file.path, inputs, l.model.fetched, options)
	}
	if file.weightsFolder != "" {
		err := options.AddSessionConfigEntry("session.model_external_initializers_file_folder_path", file.weightsFolder)
		if err != nil {
			return nil, err
		}
	}
	return ort.NewDynamicAdvancedSessionWithONNXData(file.data, inputs, l.model.fetched, options)
}

// disableFusions takes names that are parted by semicolons.
func disableFusions(options *ort.SessionOptions, names string) error {
	return options.AddSessionConfigEntry("optimization.disable_specified_optimizers", names)
}
