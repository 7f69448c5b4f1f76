package onnx

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/backends/onnx/internal/library"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// model is a loaded model. ONNX Runtime fixes a session's threads when it is made, so there are two sessions.
type model struct {
	// narrow computes on the caller's thread alone, for any number of callers. wide, if not nil, uses every core.
	narrow, wide *ort.DynamicAdvancedSession
	device       string
	inputs       []string
	outputs      []output

	key   string
	users int
}

type modelSpec struct {
	Source
	inputs  []string
	outputs []output
	patch   []byte // to append to the model
	device  string
	threads int
	library library.Library

	data    []byte // the model, where it is not read from its file
	scratch string // the folder of a model that was built, while it loads
	fetched []string
}

func (spec *modelSpec) load() (*model, error) {
	defer debug.FreeOSMemory() // of the model's bytes, which the sessions have copied
	for _, out := range spec.outputs {
		spec.fetched = append(spec.fetched, out.names...)
	}
	var err error
	if spec.Path == "" {
		err = spec.Build(spec.write)
		defer spec.removeScratch()
	}
	if err == nil && spec.Path != "" && spec.patch != nil {
		spec.data, err = os.ReadFile(spec.Path)
	}
	if err != nil {
		return nil, err
	}
	spec.data = append(spec.data, spec.patch...)
	m := &model{inputs: spec.inputs, outputs: spec.outputs, device: spec.device}
	if err := spec.open(m); err != nil {
		if spec.Failed != nil {
			err = spec.Failed(err)
		}
		return nil, errors.Join(err, m.close())
	}
	return m, nil
}

// write puts a built model into a temporary folder. Loading it from there takes far less memory than from bytes,
// and unlike the user's own files, these cannot be overwritten while they are mapped.
func (spec *modelSpec) write(g Graph) (err error) {
	if spec.scratch, err = os.MkdirTemp("", "tutti-model-"); err == nil {
		spec.Path, err = g.Save(spec.scratch)
	}
	if fault, ok := errors.AsType[*fs.PathError](err); ok && fault.Op != "read" {
		slog.Warn("the temporary folder is full or read-only, so the model is loaded from memory, which takes more of it: set TMPDIR", "cause", err)
		spec.Path = ""
		spec.data, err = g.Encode()
	}
	return err
}

// removeScratch is called once ONNX Runtime has mapped what it still needs.
func (spec *modelSpec) removeScratch() {
	if err := os.RemoveAll(spec.scratch); err != nil {
		slog.Warn("a temporary folder could not be removed", "cause", err)
	}
}

func (spec *modelSpec) open(m *model) (err error) {
	switch {
	case spec.device == "cuda" || spec.device == "tensorrt":
		if m.narrow, err = spec.session(spec.device, 1); err != nil {
			return fmt.Errorf("device %s cannot run the model (it needs an NVIDIA GPU, CUDA 13 and cuDNN 9; device auto falls back to the CPU): %w",
				spec.device, err)
		}
		return nil
	case spec.device == "auto" && spec.library.GPU:
		if m.narrow, err = spec.session("cuda", 1); err == nil {
			m.device = "cuda"
			return nil
		}
		slog.Warn("CUDA does not work, so the model runs on the CPU", "cause", err)
	}
	m.device = "cpu"
	var (
		both    sync.WaitGroup
		wideErr error
	)
	if spec.threads > 1 {
		both.Go(func() { m.wide, wideErr = spec.session("cpu", spec.threads) })
	}
	m.narrow, err = spec.session("cpu", 1)
	both.Wait()
	if err == nil {
		err = wideErr
	}
	if err != nil {
		return fmt.Errorf("the model cannot be loaded: %w", err)
	}
	return nil
}

func (spec *modelSpec) session(device string, threads int) (_ *ort.DynamicAdvancedSession, err error) {
	options, err := ort.NewSessionOptions()
	if err != nil {
		return nil, err
	}
	defer destroy(options)
	err = errors.Join(
		options.SetIntraOpNumThreads(threads),
		options.SetLogSeverityLevel(ort.LoggingLevelFatal),
		// It plans memory for each shape that it has seen, and ours seldom repeat.
		options.SetMemPattern(false),
		// Idle threads would spin on after a call, on cores that others need.
		options.AddSessionConfigEntry("session.force_spinning_stop", "1"),
		addProviders(options, device),
	)
	switch {
	case err != nil:
		return nil, err
	case spec.data == nil:
		return ort.NewDynamicAdvancedSession(spec.Path, spec.inputs, spec.fetched, options)
	case spec.Path != "":
		if err := options.AddSessionConfigEntry("session.model_external_initializers_file_folder_path", filepath.Dir(spec.Path)); err != nil {
			return nil, err
		}
	}
	return ort.NewDynamicAdvancedSessionWithONNXData(spec.data, spec.inputs, spec.fetched, options)
}

func addProviders(options *ort.SessionOptions, device string) error {
	if device == "cpu" {
		return nil
	}
	if device == "tensorrt" { // CUDA follows it, for the operators that TensorRT lacks
		tensorrt, err := ort.NewTensorRTProviderOptions()
		if err != nil {
			return err
		}
		defer destroy(tensorrt)
		if err := options.AppendExecutionProviderTensorRT(tensorrt); err != nil {
			return err
		}
	}
	cuda, err := ort.NewCUDAProviderOptions()
	if err != nil {
		return err
	}
	defer destroy(cuda)
	// TF32, which is on by default, keeps 10 bits of an fp32 model's 23.
	return errors.Join(cuda.Update(map[string]string{"use_tf32": "0"}), options.AppendExecutionProviderCUDA(cuda))
}

func (m *model) close() error {
	var errs []error
	for _, session := range []*ort.DynamicAdvancedSession{m.narrow, m.wide} {
		if session != nil {
			errs = append(errs, session.Destroy())
		}
	}
	return errors.Join(errs...)
}

func (m *model) session(wide bool) *ort.DynamicAdvancedSession {
	if wide && m.wide != nil {
		return m.wide
	}
	return m.narrow
}

// run calls the model. What it returns is Go's memory: none of ONNX Runtime's outlives the call.
func (m *model) run(ctx context.Context, inputs []tensor.Tensor, wanted []bool, wide bool) (_ []tensor.Tensor, err error) {
	count := len(inputs)
	for _, out := range m.outputs {
		count += len(out.names)
	}
	values := make([]ort.Value, count)
	defer destroyAll(values)
	for i, in := range inputs {
		value, err := toValue(in)
		if err != nil {
			return nil, fmt.Errorf("input %q: %w", m.inputs[i], err)
		}
		values[i] = value
	}
	results := values[len(inputs):]
	if err := runUntil(ctx, m.session(wide), values[:len(inputs)], results); err != nil {
		return nil, m.explain(ctx, inputs, err)
	}
	outputs := make([]tensor.Tensor, len(m.outputs))
	for i, out := range m.outputs {
		if wanted[i] {
			if outputs[i], err = out.read(results); err != nil {
				return nil, fmt.Errorf("output %q: %w", out.Name, err)
			}
		}
		results = results[len(out.names):]
	}
	return outputs, nil
}

// runUntil stops the model between two of its operators if ctx ends.
func runUntil(ctx context.Context, session *ort.DynamicAdvancedSession, inputs, outputs []ort.Value) error {
	options, err := ort.NewRunOptions()
	if err != nil {
		return err
	}
	defer destroy(options)
	terminated := make(chan error)
	stop := context.AfterFunc(ctx, func() { terminated <- options.Terminate() })
	err = session.RunWithOptions(inputs, outputs, options)
	if !stop() {
		return errors.Join(err, <-terminated)
	}
	return err
}

// callersFaults are the words with which ONNX Runtime refuses the values of an input. The binding gives no code.
var callersFaults = []string{"out of data bounds", "out of range", "Got invalid dimensions"}

func (m *model) explain(ctx context.Context, inputs []tensor.Tensor, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	given := make([]string, len(inputs))
	for i, in := range inputs {
		given[i] = m.inputs[i] + " " + in.String()
	}
	code, cause := dag.Internal, strings.Join(strings.Fields(err.Error()), " ")
	for _, words := range callersFaults {
		if strings.Contains(cause, words) {
			code = dag.Invalid
		}
	}
	return dag.Errorf(code, "the model failed on %s: %s", strings.Join(given, ", "), strings.TrimPrefix(cause, "Error running network: "))
}

// destroy frees native memory, which fails only for what is already freed.
func destroy(native interface{ Destroy() error }) { _ = native.Destroy() }

func destroyAll(values []ort.Value) {
	for _, value := range values {
		if value != nil {
			destroy(value)
		}
	}
}
