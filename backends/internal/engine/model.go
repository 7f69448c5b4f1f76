package engine

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/backends/internal/engine/internal/library"
	"github.com/tutti-gateway/tutti/backends/internal/onnxheader"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
)

// model is a loaded model. ONNX Runtime fixes a session's threads when it is made, so there are two sessions.
type model struct {
	// narrow computes on the caller's thread alone, for any number of callers. wide, if not nil, uses every core.
	narrow, wide *ort.DynamicAdvancedSession
	device       string
	form         string // how the log names the graph, if there is a choice
	inputs       []string
	outputs      []output
	fetches      int // the session's outputs
	host         Host
	unpads       bool     // the graph was rewritten to compute padding only in attention
	scratch      []string // temporary folders

	// On a GPU.
	memory  *gpuMemory
	lookups lookups
	ragged  bool // as in Form
	maxRows int  // that TensorRT's engine takes, or 0

	key   string
	users int
}

type modelSpec struct {
	Source
	placement
	inputs    []string
	padded    []string       // the inputs that are [rows, tokens], if rows are padded
	declared  []batch.Tensor // the outputs of a step
	summaries []dag.Summary
	fetched   []string // the outputs of a Session; those of a step are added as it loads
	device    string
	threads   int // of the wide session, which there is only if they are several
	library   library.Library

	// These are filled in while the model loads.
	survey        onnxheader.Survey
	profile       profile
	narrowThreads int                             // 0 is one
	data          []byte                          // the model, where it is not read from its file
	patch         []byte                          // yet to be appended to the model
	adjust        func(*ort.SessionOptions) error // may be nil
}

func (spec *modelSpec) load() (_ *model, err error) {
	defer returnMemory()
	m := &model{inputs: spec.inputs, host: spec.Host, device: spec.device}
	spec.planOutputs(m)
	defer m.removeScratch()
	if spec.Path == "" {
		err = spec.Build(func(g Graph) error { return spec.write(m, g) })
	} else {
		err = spec.prepareFile()
	}
	if err != nil {
		return nil, err
	}
	if err := spec.open(m); err != nil {
		if spec.Failed != nil {
			err = spec.Failed(err)
		}
		return nil, errors.Join(err, m.close())
	}
	spec.data = nil // the sessions have copied it
	return m, nil
}

// prepareFile makes the changes that a user's file needs to load at all, and to be safe.
func (spec *modelSpec) prepareFile() error {
	if err := spec.rewrite(onnxheader.GuardDivisions); err != nil || spec.weights.locations == nil {
		return err
	}
	return spec.rewrite(func(model *io.SectionReader) ([]byte, error) {
		return onnxheader.Relocate(model, spec.weights.locations)
	})
}

// rewrite moves to the model that change returns, unless that is nil.
func (spec *modelSpec) rewrite(change func(*io.SectionReader) ([]byte, error)) error {
	return spec.scan(func(model *io.SectionReader) error {
		changed, err := change(model)
		if changed != nil {
			spec.data = changed
		}
		return err
	})
}

// write puts a built model into a temporary folder. Loading it from there takes far less memory than from bytes,
// and unlike the user's own files, these cannot be overwritten while they are mapped.
func (spec *modelSpec) write(m *model, g Graph) error {
	folder, err := m.scratchFolder()
	if err == nil {
		spec.Path, err = g.Save(folder)
	}
	if fault, ok := errors.AsType[*fs.PathError](err); ok && fault.Op != "read" {
		slog.Warn("the temporary folder is full or read-only, so the model is loaded from memory, which takes more of it: set TMPDIR", "cause", err)
		spec.Path = ""
		spec.data, err = g.Encode()
	}
	return err
}

// scan passes on the model, from memory if it is there.
func (spec *modelSpec) scan(use func(*io.SectionReader) error) error {
	if spec.data != nil {
		return use(io.NewSectionReader(bytes.NewReader(spec.data), 0, int64(len(spec.data))))
	}
	file, err := os.Open(spec.Path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it is only read
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return use(io.NewSectionReader(file, 0, info.Size()))
}

// read brings the model into memory, with its patch.
func (spec *modelSpec) read() (err error) {
	if spec.data == nil {
		spec.data, err = os.ReadFile(spec.Path)
	}
	spec.data = append(slices.Clip(spec.data), spec.patch...)
	spec.patch = nil
	return err
}

// applyPatch leaves a model that has none in its file.
func (spec *modelSpec) applyPatch() error {
	if spec.patch == nil {
		return nil
	}
	return spec.read()
}

func (m *model) scratchFolder() (string, error) {
	folder, err := os.MkdirTemp("", "tutti-model-")
	if err == nil {
		m.scratch = append(m.scratch, folder)
	}
	return folder, err
}

// removeScratch is called once ONNX Runtime has mapped what it still needs. Windows removes no file that is mapped,
// so it is called again when the model closes.
func (m *model) removeScratch() {
	m.scratch = slices.DeleteFunc(m.scratch, func(folder string) bool { return os.RemoveAll(folder) == nil })
}

func (spec *modelSpec) open(m *model) (err error) {
	if spec.device != "cpu" {
		// The first one's CUDA kernel would read past a table before a lookup's check could refuse the text. The second's needs cuDNN.
		spec.adjust = func(options *ort.SessionOptions) error {
			return disableFusions(options, "EmbedLayerNormFusion;BiasSoftmaxFusion")
		}
		err = spec.applyPatch()
		if err == nil {
			m.narrow, err = spec.session(1)
		}
		return err
	}
	if err := spec.openOnCPU(m); err != nil {
		return fmt.Errorf("the model cannot be loaded: %w", err)
	}
	return nil
}

func (spec *modelSpec) session(threads int) (_ *ort.DynamicAdvancedSession, err error) {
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
		// Idle threads would spin on for long after a call, on cores that others need. A millisecond spares a lone
		// caller's next request the waking of a core, which is slow in a virtual machine.
		options.AddSessionConfigEntry("session.intra_op.spin_duration_us", "1000"),
		addProviders(spec.providers(), options),
	)
	if err == nil && spec.adjust != nil {
		err = spec.adjust(options)
	}
	inputs := slices.Concat(spec.inputs, namesOf(spec.Host.Inputs))
	switch {
	case err != nil:
		return nil, err
	case spec.data == nil:
		return ort.NewDynamicAdvancedSession(spec.Path, inputs, spec.fetched, options)
	case spec.Path != "":
		folder := cmp.Or(spec.weights.folder, filepath.Dir(spec.Path))
		if err := options.AddSessionConfigEntry("session.model_external_initializers_file_folder_path", folder); err != nil {
			return nil, err
		}
	}
	return ort.NewDynamicAdvancedSessionWithONNXData(spec.data, inputs, spec.fetched, options)
}

// disableFusions takes names that are parted by semicolons.
func disableFusions(options *ort.SessionOptions, names string) error {
	return options.AddSessionConfigEntry("optimization.disable_specified_optimizers", names)
}

func (m *model) close() error {
	defer m.removeScratch()
	return m.destroySessions()
}

func (m *model) destroySessions() error {
	var errs []error
	for _, session := range []*ort.DynamicAdvancedSession{m.narrow, m.wide} {
		if session != nil {
			errs = append(errs, session.Destroy())
		}
	}
	m.narrow = nil
	m.wide = nil
	return errors.Join(errs...)
}

func (m *model) session(wide bool) *ort.DynamicAdvancedSession {
	if wide && m.wide != nil {
		return m.wide
	}
	return m.narrow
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
