package engine

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/backends/internal/engine/internal/unpad"
	"github.com/tutti-gateway/tutti/backends/internal/onnxheader"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// The names in a temporary folder.
const modelFile, weightsFile = "model.onnx", "weights.bin"

// openOnCPU makes the model's sessions. Whatever is done for speed or memory gives way if it does not work.
func (spec *modelSpec) openOnCPU(m *model) error {
	if !spec.Verbatim {
		err := spec.openTuned(m)
		if err == nil {
			return nil
		}
		slog.Debug("the model is loaded as it is", "cause", err)
	}
	if err := spec.applyPatch(); err != nil {
		return err
	}
	return spec.sessions(m)
}

func (spec *modelSpec) openTuned(m *model) error {
	tuned := *spec
	tuned.adjust = avoidSlowFusions
	if spec.selfContained {
		if err := tuned.split(m); err != nil {
			slog.Debug("the model's weights cannot be mapped", "cause", err)
		}
	}
	if err := tuned.applyPatch(); err != nil {
		return err
	}
	unpads, err := tuned.unpad()
	if err != nil {
		return err
	}
	// A user's own file of weights may be written over, so sessions must not map it.
	if spec.threads > 1 || spec.Build == nil && !spec.selfContained {
		if err := tuned.share(m); err != nil {
			slog.Debug("the model's sessions cannot share their weights", "cause", err)
		}
	}
	err = tuned.sessions(m)
	if unpads && err == nil {
		m.unpads = true
		m.form = "unpadded"
		m.host = tuned.Host
	}
	return err
}

// avoidSlowFusions turns off two whose CPU kernels take longer than the operators that they replace.
func avoidSlowFusions(options *ort.SessionOptions) error {
	return disableFusions(options, "BiasGeluFusion;SkipLayerNormFusion")
}

// split moves to a copy of the user's file that has the weights beside the graph, as a built model does.
func (spec *modelSpec) split(m *model) error {
	folder, err := m.scratchFolder()
	if err != nil {
		return err
	}
	weights, err := os.Create(filepath.Join(folder, weightsFile))
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(weights, 1<<20)
	var graph []byte
	err = spec.scan(func(model *io.SectionReader) (err error) {
		graph, err = onnxheader.Split(model, buffered, weightsFile)
		return err
	})
	if err := errors.Join(err, buffered.Flush(), weights.Close()); err != nil {
		return err
	}
	spec.Path = filepath.Join(folder, modelFile)
	spec.data = graph
	return nil
}

// unpad rewrites the model, if it is a transformer that computes padding. It then takes unpad.Inputs after its own.
func (spec *modelSpec) unpad() (done bool, err error) {
	if spec.Packed || len(spec.padded) == 0 {
		return false, nil
	}
	whole := *spec
	if err := whole.read(); err != nil {
		return false, err
	}
	graph := unpad.Rewrite(whole.data, spec.padded, spec.fetched)
	if graph == nil {
		return false, nil
	}
	spec.data = graph
	spec.Host.Feed = func(b batch.Batch) ([]tensor.Tensor, error) { return unpad.Feed(b.Lengths), nil }
	for _, name := range unpad.Inputs {
		spec.Host.Inputs = append(spec.Host.Inputs, batch.Tensor{Name: name})
	}
	return true, nil
}

// share moves to a copy that ONNX Runtime saves as it runs it, with the weights in its kernels' layout. Sessions map
// such a file, so they share its memory.
func (spec *modelSpec) share(m *model) error {
	folder, err := m.scratchFolder()
	if err != nil {
		return err
	}
	saver := *spec
	path := filepath.Join(folder, modelFile)
	saver.adjust = func(options *ort.SessionOptions) error {
		return errors.Join(
			avoidSlowFusions(options),
			options.SetOptimizedModelFilePath(path),
			options.AddSessionConfigEntry("session.optimized_model_external_initializers_file_name", weightsFile),
			options.AddSessionConfigEntry("session.optimized_model_external_initializers_min_size_in_bytes", "16384"),
			options.AddSessionConfigEntry("session.save_external_prepacked_constant_initializers", "1"),
		)
	}
	session, err := saver.session(1)
	if err != nil {
		return err
	}
	destroy(session)
	spec.Path = path
	spec.data = nil
	spec.adjust = func(options *ort.SessionOptions) error {
		return options.SetGraphOptimizationLevel(ort.GraphOptimizationLevelDisableAll)
	}
	return nil
}

// sessions makes the narrow session and the wide one, or neither.
func (spec *modelSpec) sessions(m *model) (err error) {
	var (
		both    sync.WaitGroup
		wideErr error
	)
	if spec.threads > 1 {
		both.Go(func() { m.wide, wideErr = spec.session(spec.threads) })
	}
	m.narrow, err = spec.session(max(1, spec.narrowThreads))
	both.Wait()
	err = cmp.Or(err, wideErr)
	if err != nil {
		return errors.Join(err, m.destroySessions())
	}
	return nil
}
