package engine

import (
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/operators"
	"github.com/tutti-gateway/tutti/backends/internal/passes"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// A modelFile is a model as it is handed to ONNX Runtime.
type modelFile struct {
	// The model is data, or the file at path if data is nil.
	path string
	data []byte
	// weightsFolder has the external weights of data.
	weightsFolder string
	// unpadded says that passes.Unpad has rewritten the model.
	unpadded bool
	// configure, if not nil, sets more options on the model's sessions.
	configure func(*ort.SessionOptions) error
}

// speedPasses returns the passes for speed or memory on the CPU, in their order. The model loads without one that gives up.
func (l *loader) speedPasses() (list []passes.Pass) {
	if !l.Packed {
		list = append(list, passes.Unpad(l.padded, l.model.fetched))
	}
	if l.Build == nil { // a built model is saved with its weights apart in any case
		list = append(list, passes.Split(l.model.newScratchFolder))
	}
	return list
}

// writeModel reads or builds the graph, rewrites it, and writes it out. forSpeed adds the speedPasses.
func (l *loader) writeModel(forSpeed bool) (file modelFile, err error) {
	l.model.isLarge = l.isLarge()
	err = l.withGraph(func(g *onnxir.Graph) (err error) {
		if err := l.applyPasses(g, forSpeed); err != nil {
			return err
		}
		l.model.arithmetic = l.arithmeticWithoutKernels(g)
		if l.plan != nil {
			l.model.arithmetic = arithmeticOf(*l.plan, operators.CountLayers(g))
			l.model.padsAttention = passes.HasOperator(g, "Softmax")
		}
		if l.Build != nil {
			file, err = l.saveBuilt(g)
		} else {
			file, err = l.encodeIfChanged(g)
		}
		file.unpadded = forSpeed && passes.IsUnpadded(g)
		return err
	})
	return file, err
}

// isLarge reports whether the model is worth threads of its own, and a reclaim of memory as soon as it loads or closes.
func (s *Source) isLarge() bool {
	const leastBytes = 1 << 20
	if s.Build != nil || s.File.HasExternalWeights {
		return true
	}
	info, err := os.Stat(s.File.Path)
	return err == nil && info.Size() >= leastBytes
}

// withGraph builds or reads the model's graph. The graph's weights can be read only until use returns.
func (s *Source) withGraph(use func(*onnxir.Graph) error) error {
	if s.Build != nil {
		return s.Build(use)
	}
	file, err := os.Open(s.File.Path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it is only read
	info, err := file.Stat()
	if err != nil {
		return err
	}
	g, err := onnxir.Read(io.NewSectionReader(file, 0, info.Size()))
	if err != nil {
		return err
	}
	g.WeightsFolder = filepath.Dir(s.File.Path)
	return use(g)
}

func (l *loader) applyPasses(g *onnxir.Graph, forSpeed bool) error {
	for _, pass := range slices.Concat(l.File.Passes, []passes.Pass{l.useKernels}, l.outputPasses) {
		if err := pass(g); err != nil {
			return err
		}
	}
	if !forSpeed {
		return nil
	}
	for _, pass := range l.speedPasses() {
		if err := pass(g); err != nil {
			l.warnNotTuned(err)
		}
	}
	return nil
}

// useKernels is the pass that follows a plan. A built model has its layers on the kernels already.
func (l *loader) useKernels(g *onnxir.Graph) error {
	if l.plan == nil {
		return nil
	}
	if l.Build == nil {
		if err := passes.UseKernels(*l.plan)(g); err != nil {
			return err
		}
		if operators.CountLayers(g) == 0 {
			return errors.New("it has no linear layer whose weights are constants in fp32")
		}
	}
	return passes.RoundTables(g)
}

// saveBuilt puts a built model into a temporary folder. Loading it from there takes far less memory than from bytes,
// and unlike the user's own files, these cannot be overwritten while they are mapped.
func (l *loader) saveBuilt(g *onnxir.Graph) (modelFile, error) {
	var path string
	folder, err := l.model.newScratchFolder()
	if err == nil {
		path, err = g.Save(folder)
	}
	// A failure to read is one of the checkpoint, which memory would not cure.
	if fault, ok := errors.AsType[*fs.PathError](err); ok && fault.Op != "read" {
		slog.Warn("the temporary folder is full or read-only, so the model is loaded from memory, which takes more of it: set TMPDIR",
			"cause", err)
		return encode(g)
	}
	return modelFile{path: path}, err
}

// encodeIfChanged leaves a model that no pass has changed in its file.
func (l *loader) encodeIfChanged(g *onnxir.Graph) (modelFile, error) {
	if !g.Changed() {
		return modelFile{path: l.File.Path}, nil
	}
	return encode(g)
}

func encode(g *onnxir.Graph) (modelFile, error) {
	data, err := g.Encode()
	return modelFile{data: data, weightsFolder: g.WeightsFolder}, err
}

// hostOf returns the work that a written model leaves to Go: the source's, or the feeding of what passes.Unpad has added.
func (spec *modelSpec) hostOf(file modelFile) Host {
	host := spec.Host
	if !file.unpadded {
		return host
	}
	host.Feed = func(b batch.Batch) ([]tensor.Tensor, error) { return passes.UnpadFeed(b.Lengths), nil }
	for _, name := range passes.UnpadInputs {
		host.Inputs = append(host.Inputs, batch.Tensor{Name: name})
	}
	return host
}
