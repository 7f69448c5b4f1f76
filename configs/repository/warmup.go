package repository

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

const (
	warmupFolder      = "warmup"
	maxWarmupElements = 1 << 27
)

// runsWarmup reports whether a model's samples are run. Those of a sequence are not, since they bring control inputs
// of their own.
func (m *Model) runsWarmup() bool { return m.Config.GetSequenceBatching() == nil }

// checkWarmup checks the samples of model_warmup against the model's inputs.
func (m *Model) checkWarmup() {
	if !m.runsWarmup() && m.Config.GetModelWarmup() != nil {
		m.warnf(m.at("model_warmup"), "model_warmup is ignored: the model has sequence_batching")
		return
	}
	for _, sample := range m.Config.GetModelWarmup() {
		if int64(sample.GetBatchSize()) > int64(max(1, m.maxBatch())) {
			m.faultf(m.at("model_warmup", "batch_size"), "model_warmup: batch_size %d is above max_batch_size", sample.GetBatchSize())
		}
		for _, name := range slices.Sorted(maps.Keys(sample.GetInputs())) {
			m.checkWarmupInput(name, sample.GetInputs()[name], int(sample.GetBatchSize()))
		}
		for _, in := range m.inputs {
			if sample.GetInputs()[in.name] == nil && !in.optional {
				m.faultf(m.at("model_warmup"), "model_warmup: the sample lacks the input %q", in.name)
			}
		}
	}
}

func (m *Model) checkWarmupInput(name string, given *pb.ModelWarmup_Input, rows int) {
	at := m.at("model_warmup", name)
	port := specIndex(m.inputs, name)
	if port < 0 {
		m.faultf(at, "model_warmup: the model has no input %q", name)
		return
	}
	in := m.inputs[port]
	t := typeOf(in.dims.DType, given.GetDims())
	count, err := tensor.Count(append([]int{rows}, t.Shape...))
	typeFits := given.GetDataType() == v2codec.ConfigDatatype(t.DType) && in.dims.Covers(t)
	if !typeFits || err != nil || count > maxWarmupElements {
		m.faultf(at, "model_warmup: input %q needs the type %s with no -1 and at most %d elements, but got %s %s",
			name, in.dims, maxWarmupElements, given.GetDataType(), formatShape(given.GetDims()))
	}
	file := given.GetInputDataFile()
	if file != "" && m.checkLocal("input_data_file", file) && !m.storage.exists(join(m.dir, warmupFolder, file)) {
		m.missingFiles = append(m.missingFiles, filepath.Join(warmupFolder, file))
	}
}

// warmUp runs the samples of model_warmup on the model's opened step.
func (m *Model) warmUp(ctx context.Context, step dag.Step) error {
	for _, sample := range m.Config.GetModelWarmup() {
		if sample.GetBatchSize() == 0 || !m.runsWarmup() {
			continue
		}
		if err := m.runSample(ctx, step, sample); err != nil {
			return fmt.Errorf("model_warmup %q: %w", sample.GetName(), err)
		}
	}
	return nil
}

// runSample runs a sample from as many callers at once as the model has instances.
func (m *Model) runSample(ctx context.Context, step dag.Step, sample *pb.ModelWarmup) error {
	values, err := m.warmupInputs(sample)
	if err != nil {
		return err
	}
	req := &dag.Request{
		Rows:       []dag.Row{{Values: values}},
		Outputs:    slices.Repeat([]bool{true}, len(m.outputs)),
		ChunksOnly: m.decoupled(),
		Caller:     dag.Caller{Admitted: true},
	}
	if opening := dag.OpeningOf(ctx); opening != nil {
		req.Scope.Siblings = opening.Siblings()
	}

	var callers errgroup.Group
	instances, _ := m.instances()
	for range instances {
		callers.Go(func() (err error) {
			defer dag.Recover(&err)
			for range max(1, sample.GetCount()) {
				if _, err := runOneRow(ctx, step, req); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return callers.Wait()
}

// warmupInputs returns a sample's whole tensors, as the model's step takes them.
func (m *Model) warmupInputs(sample *pb.ModelWarmup) ([]tensor.Tensor, error) {
	values := make([]tensor.Tensor, len(m.inputs))
	errs := make([]error, len(m.inputs))
	for i, in := range m.inputs {
		if given := sample.GetInputs()[in.name]; given != nil {
			values[i], errs[i] = m.warmupInput(in, given, int(sample.GetBatchSize()))
		}
	}
	return values, errors.Join(errs...)
}

func (m *Model) warmupInput(in spec, given *pb.ModelWarmup_Input, rows int) (tensor.Tensor, error) {
	value, err := m.warmupRow(typeOf(in.dims.DType, given.GetDims()), given)
	if err == nil && m.maxBatch() > 0 {
		value, err = tensor.Stack(slices.Repeat([]tensor.Tensor{value}, rows)...)
	}
	if err != nil {
		return value, fmt.Errorf("input %q: %w", in.name, err)
	}
	return reshape(value, m.wholeType(in.dims), m.wholeType(in.inner))
}

// warmupRow returns one row of an input: from a file, random, or zeros.
func (m *Model) warmupRow(t tensor.Type, given *pb.ModelWarmup_Input) (tensor.Tensor, error) {
	if file := given.GetInputDataFile(); file != "" {
		raw, err := os.ReadFile(filepath.Join(m.warmupDir, file))
		if err != nil {
			return tensor.Tensor{}, err
		}
		return v2codec.ParseRaw(t, raw)
	}
	zeros := tensor.Zeros(t.DType, t.Shape...)
	if !given.GetRandomData() || !t.DType.IsFloat() { // random integers would be out of range as ids
		return zeros, nil
	}
	numbers := make([]float32, zeros.Len())
	for i := range numbers {
		numbers[i] = rand.Float32()
	}
	return tensor.New(numbers, t.Shape...).Cast(t.DType)
}
