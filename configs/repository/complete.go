package repository

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/backends/worker"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/internal/fetch/filestamp"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

// autoBatch is the max_batch_size that Triton gives a model whose config leaves that open.
const autoBatch = 4

// onnxConfig is the config of the kind onnx, which can list the tensors of its file.
type onnxConfig interface {
	Declared(ctx context.Context, files dag.Files) (batch.Model, error)
}

// complete lets the model's file add what its config leaves out.
func (r *Repository) complete(ctx context.Context, m *Model) error {
	if r.NoAutoComplete || m.isEnsemble() || m.lacksFile() {
		return nil
	}
	lacksTensors := m.Config.GetInput() == nil || m.Config.GetOutput() == nil
	switch m.Config.GetBackend() {
	case onnxBackend:
		if lacksTensors {
			return r.completeONNX(ctx, m)
		}
	case pythonBackend:
		// Rebinding a model is a way to do without its Python.
		if m.binding == nil || lacksTensors {
			return r.completePython(ctx, m)
		}
	}
	return nil
}

// completesElsewhere reports whether something that was not run here may fill in what a tensor's entry lacks.
func (m *Model) completesElsewhere() bool {
	hasOtherBackend := !m.isEnsemble() && !slices.Contains([]string{"", onnxBackend, pythonBackend}, m.Config.GetBackend())
	return m.mayAddTensors || hasOtherBackend
}

// readONNXHeader returns the tensors of an ONNX model's file.
func (r *Repository) readONNXHeader(ctx context.Context, m *Model) (batch.Model, error) {
	config, err := r.configureKind(onnxKind, kindKeys{"model": {m.absoluteFile()}})
	if err != nil {
		return batch.Model{}, err
	}
	onnx, _ := config.(onnxConfig)
	return onnx.Declared(ctx, r.Files)
}

// warnOfOptional names the optional inputs of an ONNX model that its file has no value for.
func (r *Repository) warnOfOptional(ctx context.Context, m *Model) {
	if m.Config.GetBackend() != onnxBackend || !slices.ContainsFunc(m.inputs, func(in spec) bool { return in.optional }) {
		return
	}
	graph, _ := r.readONNXHeader(ctx, m) // the model's step reports a file that cannot be read
	for _, in := range graph.Inputs {
		at := specIndex(m.inputs, in.Name)
		if at >= 0 && m.inputs[at].optional && !in.Optional && in.Name != "token_type_ids" {
			m.warnf(m.at("input", in.Name), "optional is ignored: %s has no initializer for %q, so a request must have it",
				m.file(), in.Name)
		}
	}
}

// completeONNX fills in an ONNX model's config from its file, as Triton does.
func (r *Repository) completeONNX(ctx context.Context, m *Model) error {
	graph, err := r.readONNXHeader(ctx, m)
	if err != nil {
		return err
	}
	graph.Inputs = slices.DeleteFunc(graph.Inputs, func(t batch.Tensor) bool { return t.Optional })
	if err := m.completeBatching(graph); err != nil {
		return err
	}
	m.completeTensors(graph)
	return nil
}

// completeBatching gives an ONNX model a max_batch_size and dynamic batching, if its file has a batch axis.
func (m *Model) completeBatching(graph batch.Model) error {
	c := m.Config
	hasBatchAxis := !slices.ContainsFunc(slices.Concat(graph.Inputs, graph.Outputs), func(t batch.Tensor) bool {
		return len(t.Axes) == 0 || t.Axes[0].Size != tensor.Variable
	})
	// Dims that are written with all the graph's axes show that the first is not meant for a batch.
	listsAllAxes := func(inFile []batch.Tensor, t tensorConfig) bool {
		return slices.ContainsFunc(inFile, func(g batch.Tensor) bool {
			return g.Name == t.GetName() && len(g.Axes) == len(t.GetDims()) && t.GetReshape() == nil
		})
	}
	dimsAreWhole := slices.ContainsFunc(c.GetInput(), func(t *pb.ModelInput) bool { return listsAllAxes(graph.Inputs, t) }) ||
		slices.ContainsFunc(c.GetOutput(), func(t *pb.ModelOutput) bool { return listsAllAxes(graph.Outputs, t) })
	// A model with a ZipMap, which Triton cannot load, has no limit on its rows unless its config sets one.
	hasMaps := slices.ContainsFunc(graph.Outputs, func(t batch.Tensor) bool { return t.DType == tensor.JSON })
	switch {
	case !hasBatchAxis && m.maxBatch() > 0:
		return fmt.Errorf("max_batch_size is %d, but not every tensor of %s has a variable first axis", m.maxBatch(), m.file())
	case hasBatchAxis && m.maxBatch() == 0 && !dimsAreWhole && !hasMaps:
		c.MaxBatchSize = autoBatch
	}
	if m.maxBatch() > 1 && c.GetSchedulingChoice() == nil {
		c.SchedulingChoice = &pb.ModelConfig_DynamicBatching{DynamicBatching: &pb.ModelDynamicBatching{}}
	}
	return nil
}

// completeTensors lists the inputs, or the outputs, of an ONNX file in a config that has none.
func (m *Model) completeTensors(graph batch.Model) {
	c := m.Config
	if c.GetInput() == nil {
		for _, t := range graph.Inputs {
			dims, reshape := m.dimsOf(t)
			datatype := v2codec.ConfigDatatype(t.DType)
			c.Input = append(c.Input, &pb.ModelInput{Name: t.Name, DataType: datatype, Dims: dims, Reshape: reshape})
		}
	}
	if c.GetOutput() == nil {
		for _, t := range graph.Outputs {
			dims, reshape := m.dimsOf(t)
			datatype := v2codec.ConfigDatatype(t.DType)
			c.Output = append(c.Output, &pb.ModelOutput{Name: t.Name, DataType: datatype, Dims: dims, Reshape: reshape})
		}
	}
}

// dimsOf returns how a config writes the shape of an ONNX file's tensor.
func (m *Model) dimsOf(t batch.Tensor) (dims []int64, reshape *pb.ModelTensorReshape) {
	for _, axis := range t.Axes[min(1, m.maxBatch()):] {
		dims = append(dims, int64(axis.Size))
	}
	if dims == nil && !t.AnyRank {
		dims = []int64{1}
		if m.maxBatch() > 0 {
			reshape = &pb.ModelTensorReshape{}
		}
	}
	return dims, reshape
}

// workerModel returns the model as the Python backend takes it.
func (r *Repository) workerModel(m *Model) *worker.Model {
	model := &worker.Model{Config: m.Config, Version: m.Version, Dir: absolute(m.localDir), Options: r.Python, Whole: true}
	if r.Control != nil {
		model.Control = r.loaderFor(m)
	}
	return model
}

// completePython runs a Python model's auto_complete_config. That starts a process, so a check does without it, and a
// reload keeps its result.
func (r *Repository) completePython(ctx context.Context, m *Model) (err error) {
	model := r.workerModel(m)
	if !model.Completes() {
		return nil
	}
	if r.CheckOnly {
		m.mayAddTensors = true
		return nil
	}
	key := r.completionKey(m)
	if r.Previous != nil {
		r.completions[key] = r.Previous.completions[key]
	}
	if r.completions[key] == nil || r.completions[key].Outdated() {
		r.completions[key], err = model.Complete(ctx, r.Files)
		if err != nil {
			return err
		}
	}
	m.Config = proto.CloneOf(r.completions[key].Config)
	return nil
}

// completionKey returns a text that changes with a Python model's config, its options and the files in its folders.
func (r *Repository) completionKey(m *Model) string {
	key := fmt.Sprint(m.salt(), r.Python, m.localDir)
	for _, dir := range []string{m.localDir, filepath.Join(m.localDir, m.Version)} {
		entries, _ := os.ReadDir(dir) // the model will say so, if it needs what cannot be read
		for _, entry := range entries {
			if info, err := os.Stat(filepath.Join(dir, entry.Name())); err == nil && !info.IsDir() {
				key += fmt.Sprint(entry.Name(), filestamp.Of(info))
			}
		}
	}
	return key
}

// salt returns the text that stands for the model's config in cache keys.
func (m *Model) salt() string {
	text, _ := proto.MarshalOptions{Deterministic: true}.Marshal(m.Config) // it was parsed, so it is valid
	return m.key() + string(text)
}
