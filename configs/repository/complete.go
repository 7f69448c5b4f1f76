package repository

import (
	"cmp"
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

// declarer is the config of the kind onnx.
type declarer interface {
	Declared(ctx context.Context, files dag.Files) (batch.Model, error)
}

// chooseBackend fills in the backend, the platform and the file from each other, or else from the files that are there.
func (m *Model) chooseBackend() {
	c := m.Config
	if m.isEnsemble() {
		c.Platform = cmp.Or(c.GetPlatform(), ensemblePlatform)
		return
	}
	at := slices.IndexFunc(formats, func(f format) bool {
		switch {
		case c.GetBackend() != "":
			return c.GetBackend() == f.backend && (c.GetPlatform() == f.platform || c.GetPlatform() == "" || f.platform == "")
		case c.GetPlatform() != "":
			return c.GetPlatform() == f.platform
		case c.GetDefaultModelFilename() != "":
			return filepath.Ext(c.GetDefaultModelFilename()) == filepath.Ext(f.file)
		}
		return exists(filepath.Join(m.dir, m.Version, f.file))
	})
	if at >= 0 {
		f := formats[at]
		c.Backend, c.Platform, c.DefaultModelFilename = f.backend, cmp.Or(c.GetPlatform(), f.platform), cmp.Or(c.GetDefaultModelFilename(), f.file)
	} else if c.GetBackend() == onnxBackend {
		m.faultf(m.at("platform"), "platform %q does not go with the backend %s", c.GetPlatform(), onnxBackend)
	}
}

// file returns the model's own, from its folder.
func (m *Model) file() string {
	file := filepath.Join(m.Version, cmp.Or(m.Config.GetDefaultModelFilename(), "model.*"))
	if info, err := os.Stat(filepath.Join(m.dir, file)); err == nil && info.IsDir() && m.Config.GetBackend() == onnxBackend {
		return filepath.Join(file, "model.onnx")
	}
	return file
}

func (m *Model) lacksFile() bool { return !exists(filepath.Join(m.dir, m.file())) }

func absolute(path string) string {
	whole, err := filepath.Abs(path)
	if err != nil {
		return path
	}
	return whole
}

// complete lets the model's file add what its config leaves out.
func (r *Repository) complete(ctx context.Context, m *Model) (err error) {
	if r.NoAutoComplete || m.isEnsemble() || m.lacksFile() {
		return nil
	}
	switch c := m.Config; c.GetBackend() {
	case onnxBackend:
		if c.GetInput() == nil || c.GetOutput() == nil {
			err = r.completeONNX(ctx, m)
		}
	case pythonBackend:
		// Rebinding a model is a way to do without its Python.
		if m.binding == nil || c.GetInput() == nil || c.GetOutput() == nil {
			err = r.completePython(ctx, m)
		}
	}
	return err
}

// completesElsewhere reports whether something that was not run here may fill in what a tensor's entry lacks.
func (m *Model) completesElsewhere() bool {
	return m.mayGrow || !m.isEnsemble() && !slices.Contains([]string{"", onnxBackend, pythonBackend}, m.Config.GetBackend())
}

// header returns the tensors of an ONNX model's file.
func (r *Repository) header(ctx context.Context, m *Model) (batch.Model, error) {
	config, err := r.native(onnxKind, keys{"model": {absolute(filepath.Join(m.dir, m.file()))}})
	if err != nil {
		return batch.Model{}, err
	}
	header, _ := config.(declarer)
	return header.Declared(ctx, r.Files)
}

// warnOfOptional names the optional inputs of an ONNX model that its file has no value for.
func (r *Repository) warnOfOptional(ctx context.Context, m *Model) {
	if m.Config.GetBackend() != onnxBackend || !slices.ContainsFunc(m.inputs, func(in spec) bool { return in.optional }) {
		return
	}
	graph, _ := r.header(ctx, m) // the model's step reports a file that cannot be read
	for _, in := range graph.Inputs {
		at := specIndex(m.inputs, in.Name)
		if at >= 0 && m.inputs[at].optional && !in.Optional && in.Name != "token_type_ids" {
			m.warnf(m.at("input", in.Name), "optional is ignored: %s has no initializer for %q, so a request must have it",
				m.file(), in.Name)
		}
	}
}

func (r *Repository) completeONNX(ctx context.Context, m *Model) error {
	graph, err := r.header(ctx, m)
	if err != nil {
		return err
	}
	c := m.Config
	graph.Inputs = slices.DeleteFunc(graph.Inputs, func(t batch.Tensor) bool { return t.Optional })
	batches := !slices.ContainsFunc(slices.Concat(graph.Inputs, graph.Outputs), func(t batch.Tensor) bool {
		return len(t.Axes) == 0 || t.Axes[0].Size != tensor.Variable
	})
	// Dims that are written with all the graph's axes show that the first is not meant for a batch.
	spelt := func(all []batch.Tensor, t declared) bool {
		return slices.ContainsFunc(all, func(g batch.Tensor) bool {
			return g.Name == t.GetName() && len(g.Axes) == len(t.GetDims()) && t.GetReshape() == nil
		})
	}
	whole := slices.ContainsFunc(c.GetInput(), func(t *pb.ModelInput) bool { return spelt(graph.Inputs, t) }) ||
		slices.ContainsFunc(c.GetOutput(), func(t *pb.ModelOutput) bool { return spelt(graph.Outputs, t) })
	// A model with a ZipMap, which Triton cannot load, has no limit on its rows unless its config sets one.
	hasMaps := slices.ContainsFunc(graph.Outputs, func(t batch.Tensor) bool { return t.DType == tensor.JSON })
	switch {
	case !batches && m.maxBatch() > 0:
		return fmt.Errorf("max_batch_size is %d, but not every tensor of %s has a variable first axis", m.maxBatch(), m.file())
	case batches && m.maxBatch() == 0 && !whole && !hasMaps:
		c.MaxBatchSize = autoBatch
	}
	if m.maxBatch() > 1 && c.GetSchedulingChoice() == nil {
		c.SchedulingChoice = &pb.ModelConfig_DynamicBatching{DynamicBatching: &pb.ModelDynamicBatching{}}
	}
	if c.GetInput() == nil {
		for _, t := range graph.Inputs {
			dims, reshape := m.dimsOf(t)
			c.Input = append(c.Input, &pb.ModelInput{Name: t.Name, DataType: v2codec.ConfigDatatype(t.DType), Dims: dims, Reshape: reshape})
		}
	}
	if c.GetOutput() == nil {
		for _, t := range graph.Outputs {
			dims, reshape := m.dimsOf(t)
			c.Output = append(c.Output, &pb.ModelOutput{Name: t.Name, DataType: v2codec.ConfigDatatype(t.DType), Dims: dims, Reshape: reshape})
		}
	}
	return nil
}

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

func (r *Repository) worker(m *Model) *worker.Model {
	model := &worker.Model{Config: m.Config, Version: m.Version, Dir: absolute(m.dir), Options: r.Python, Whole: true}
	if r.Control != nil {
		model.Control = r.loaderFor(m)
	}
	return model
}

// completePython starts a process, so a check does without it, and a reload keeps its result.
func (r *Repository) completePython(ctx context.Context, m *Model) (err error) {
	model := r.worker(m)
	if !model.Completes() {
		return nil
	}
	m.mayGrow = r.CheckOnly
	if m.mayGrow {
		return nil
	}
	key := fmt.Sprint(m.salt(), r.Python)
	for _, dir := range []string{m.dir, filepath.Join(m.dir, m.Version)} {
		entries, _ := os.ReadDir(dir) // the model will say so, if it needs what cannot be read
		for _, entry := range entries {
			if info, err := os.Stat(filepath.Join(dir, entry.Name())); err == nil && !info.IsDir() {
				key += fmt.Sprint(entry.Name(), filestamp.Of(info))
			}
		}
	}
	if r.Previous != nil {
		r.completed[key] = r.Previous.completed[key]
	}
	if r.completed[key] == nil || r.completed[key].Outdated() {
		r.completed[key], err = model.Complete(ctx, r.Files)
		if err != nil {
			return err
		}
	}
	m.Config = proto.CloneOf(r.completed[key].Config)
	return nil
}

// salt stands for the model's config in a fingerprint.
func (m *Model) salt() string {
	text, _ := proto.MarshalOptions{Deterministic: true}.Marshal(m.Config) // it was parsed, so it is valid
	return m.key() + string(text)
}
