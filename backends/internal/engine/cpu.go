package engine

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

// unpaddedForm is how the log names a model that passes.Unpad has rewritten.
const unpaddedForm = "unpadded"

// openOnCPU makes the model's sessions. If ONNX Runtime refuses what was done for speed or memory, the model is written
// again without that.
func (l *loader) openOnCPU(file modelFile) error {
	if l.Verbatim {
		return l.openSessions(file)
	}
	tunedErr := l.openTuned(file)
	if tunedErr == nil || l.plan != nil { // the caller of a plan falls back to fp32
		return tunedErr
	}

	plain, err := l.writeModel(false)
	if err != nil {
		return err
	}
	if err := l.openSessions(plain); err != nil {
		return err
	}
	l.warnNotTuned(fmt.Errorf("the model is loaded as it is, since ONNX Runtime refuses it once rewritten: %w", tunedErr))
	return nil
}

func (l *loader) openTuned(file modelFile) error {
	file.configure = avoidSlowFusions
	var saveErr error
	// Two sessions should share their weights. And a user's own file of weights may be written over, so none must map it.
	// Neither needs more on the kernels, whose weights are all in our own file, and are used as they lie there.
	if l.plan == nil && (l.threads > 1 || l.File.HasExternalWeights) {
		file, saveErr = l.saveOptimized(file)
	}
	// In fp32 the file also has ONNX Runtime's own layouts of the weights, which each session must map by itself.
	if folder := cmp.Or(file.weightsFolder, filepath.Dir(file.path)); l.plan != nil && l.model.ownsFolder(folder) {
		l.model.weights = mapWeights(folder)
	}
	if err := l.openSessions(file); err != nil {
		return err
	}

	if saveErr != nil {
		l.warnNotTuned(fmt.Errorf("the model's sessions cannot share their weights in a temporary file: %w", saveErr))
	}
	if file.unpadded {
		l.model.form = unpaddedForm
		l.model.host = l.hostOf(file)
	}
	return nil
}

// avoidSlowFusions turns off two fusions whose CPU kernels take longer than the operators that they replace.
func avoidSlowFusions(options *ort.SessionOptions) error {
	return disableFusions(options, "BiasGeluFusion;SkipLayerNormFusion")
}

// saveOptimized returns a copy of the model that ONNX Runtime saves as it runs it, with the weights in its kernels'
// layout. Sessions map such a file, so they share its memory. With an error, it returns the file that it was given.
func (l *loader) saveOptimized(file modelFile) (modelFile, error) {
	folder, err := l.model.newScratchFolder()
	if err != nil {
		return file, err
	}
	path := filepath.Join(folder, onnxir.ModelFile)
	saving := file
	saving.configure = func(options *ort.SessionOptions) error {
		return errors.Join(
			avoidSlowFusions(options),
			options.SetOptimizedModelFilePath(path),
			options.AddSessionConfigEntry("session.optimized_model_external_initializers_file_name", onnxir.WeightsFile),
			options.AddSessionConfigEntry("session.optimized_model_external_initializers_min_size_in_bytes", "16384"),
			options.AddSessionConfigEntry("session.save_external_prepacked_constant_initializers", "1"),
		)
	}
	session, err := l.newSession(saving, 1)
	if err != nil {
		return file, err
	}
	destroy(session)
	return modelFile{path: path, unpadded: file.unpadded, configure: skipOptimization}, nil
}

func skipOptimization(options *ort.SessionOptions) error {
	return options.SetGraphOptimizationLevel(ort.GraphOptimizationLevelDisableAll)
}

// openSessions makes the narrow session and the wide one, or neither.
func (l *loader) openSessions(file modelFile) error {
	var (
		m                  = l.model
		wide               sync.WaitGroup
		narrowErr, wideErr error
	)
	if l.threads > 1 {
		wide.Go(func() { m.wide, wideErr = l.newSession(file, l.threads) })
	}
	m.narrow, narrowErr = l.newSession(file, max(1, l.narrowThreads))
	wide.Wait()
	if err := cmp.Or(narrowErr, wideErr); err != nil {
		return errors.Join(err, m.destroySessions())
	}
	return nil
}
