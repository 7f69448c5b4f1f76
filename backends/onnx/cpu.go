package onnx

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/backends/onnx/internal/unpad"
)

// openOnCPU makes the model's sessions. Whatever is done for speed or memory gives way if it does not work.
func (spec *modelSpec) openOnCPU(m *model) error {
	m.device = "cpu"
	if unpadded := spec.unpadded(); unpadded != nil {
		err := unpadded.cpuSessions(m)
		if m.unpads = err == nil; m.unpads {
			return nil
		}
		slog.Debug("the model runs as it is, with its padding", "cause", err)
	}
	return spec.cpuSessions(m)
}

// unpadded returns the spec of a rewritten model, or nil. That takes unpad.Inputs after its own.
func (spec *modelSpec) unpadded() *modelSpec {
	if spec.Verbatim || spec.Packed || len(spec.padded) == 0 {
		return nil
	}
	defer debug.FreeOSMemory() // of the file, before the sessions take theirs
	data := spec.data
	if data == nil {
		data, _ = os.ReadFile(spec.Path) // a fault is reported when the file is loaded as it is
	}
	rewritten := *spec
	if rewritten.data = unpad.Rewrite(data, spec.padded); rewritten.data == nil {
		return nil
	}
	rewritten.inputs = slices.Concat(spec.inputs, unpad.Inputs)
	return &rewritten
}

func (spec *modelSpec) cpuSessions(m *model) (err error) {
	if spec.threads == 1 {
		m.narrow, err = spec.session("cpu", 1)
		return err
	}
	if !spec.Verbatim {
		if err = spec.share(m); err == nil {
			return nil
		}
		slog.Debug("the model's two sessions cannot share their weights", "cause", err)
	}
	return spec.bothSessions(m)
}

func (spec *modelSpec) bothSessions(m *model) (err error) {
	narrow, err := spec.session("cpu", 1)
	if err != nil {
		return err
	}
	wide, err := spec.session("cpu", spec.threads)
	if err != nil {
		destroy(narrow)
		return err
	}
	m.narrow, m.wide = narrow, wide
	return nil
}

// share has ONNX Runtime save the model as it runs it, with the weights in its kernels' layout. Sessions map such
// a file, so they share one copy, of which only the used parts take memory.
func (spec *modelSpec) share(m *model) error {
	folder, err := m.scratchFolder()
	if err != nil {
		return err
	}
	saver, saved := *spec, *spec
	saved.Path, saved.data = filepath.Join(folder, "model.onnx"), nil
	saver.adjust = func(options *ort.SessionOptions) error {
		return errors.Join(
			options.SetOptimizedModelFilePath(saved.Path),
			options.AddSessionConfigEntry("session.optimized_model_external_initializers_file_name", "weights.bin"),
			options.AddSessionConfigEntry("session.optimized_model_external_initializers_min_size_in_bytes", "16384"),
			options.AddSessionConfigEntry("session.save_external_prepacked_constant_initializers", "1"),
		)
	}
	saved.adjust = func(options *ort.SessionOptions) error {
		return options.SetGraphOptimizationLevel(ort.GraphOptimizationLevelDisableAll)
	}
	session, err := saver.session("cpu", 1)
	if err != nil {
		return err
	}
	destroy(session)
	return saved.bothSessions(m)
}
