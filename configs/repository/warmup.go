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

// warms reports whether a model's samples are run. Those of a sequence bring control inputs of their own.
func (m *Model) warms() bool { return m.Config.GetSequenceBatching() == nil }

func (m *Model) checkWarmup() {
	if !m.warms() && m.Config.GetModelWarmup() != nil {
		m.warnf(m.at("model_warmup"), "model_warmup is ignored: the model has sequence_batching")
		return
	}
	for _, sample := range m.Config.GetModelWarmup() {
		if int64(sample.GetBatchSize()) > int64(max(1, m.maxBatch())) {
			m.faultf(m.at("model_warmup", "batch_size"), "model_warmup: batch_size %d is above max_batch_size", sample.GetBatchSize())
		}
		for _, name := range slices.Sorted(maps.Keys(sample.GetInputs())) {
			given := sample.GetInputs()[name]
			at := m.at("model_warmup", name)
			port := specIndex(m.inputs, name)
			if port < 0 {
				m.faultf(at, "model_warmup: the model has no input %q", name)
				continue
			}
			in := m.inputs[port]
			t := typeOf(in.dims.DType, given.GetDims())
			count, err := tensor.Count(append([]int{int(sample.GetBatchSize())}, t.Shape...))
			if given.GetDataType() != v2codec.ConfigDatatype(t.DType) || !in.dims.Covers(t) || err != nil || count > maxWarmupElements {
				m.faultf(at, "model_warmup: input %q needs the type %s with no -1 and at most %d elements, but got %s %s",
					name, in.dims, maxWarmupElements, given.GetDataType(), spell(given.GetDims()))
			}
			if file := given.GetInputDataFile(); file != "" && m.local("input_data_file", file) && !exists(filepath.Join(m.dir, warmupFolder, file)) {
				m.missing = append(m.missing, filepath.Join(warmupFolder, file))
			}
		}
		for _, in := range m.inputs {
			if sample.GetInputs()[in.name] == nil && !in.optional {
				m.faultf(m.at("model_warmup"), "model_warmup: the sample lacks the input %q", in.name)
			}
		}
	}
}

// warm runs each sample on as many callers at once as the model has instances.
func (s *served) warm(ctx context.Context) error {
	m := s.m
	for _, sample := range m.Config.GetModelWarmup() {
		if sample.GetBatchSize() == 0 || !m.warms() {
			continue
		}
		values := make([]tensor.Tensor, len(m.inputs))
		var errs []error
		for i, in := range m.inputs {
			if given := sample.GetInputs()[in.name]; given != nil {
				var err error
				values[i], err = m.sample(in, given, int(sample.GetBatchSize()))
				errs = append(errs, err)
			}
		}
		var callers errgroup.Group
		req := &dag.Request{Rows: []dag.Row{{Values: values}}, Outputs: slices.Repeat([]bool{true}, len(m.outputs)), Caller: dag.Caller{Admitted: true}, ChunksOnly: m.decoupled()}
		if opening := dag.OpeningOf(ctx); opening != nil {
			req.Scope.Siblings = opening.Siblings()
		}
		for count, _ := m.instances(); count > 0 && errors.Join(errs...) == nil; count-- {
			callers.Go(func() (err error) {
				defer dag.Recover(&err)
				for left := max(1, sample.GetCount()); left > 0 && err == nil; left-- {
					_, err = once(ctx, s.inner, req)
				}
				return err
			})
		}
		if err := errors.Join(append(errs, callers.Wait())...); err != nil {
			return fmt.Errorf("model_warmup %q: %w", sample.GetName(), err)
		}
	}
	return nil
}

// sample returns one input of a warm-up, as the model's step takes it.
func (m *Model) sample(in spec, given *pb.ModelWarmup_Input, rows int) (value tensor.Tensor, err error) {
	t := typeOf(in.dims.DType, given.GetDims())
	value = tensor.Zeros(t.DType, t.Shape...)
	switch {
	case given.GetInputDataFile() != "":
		var raw []byte
		raw, err = os.ReadFile(filepath.Join(m.dir, warmupFolder, given.GetInputDataFile()))
		if err == nil {
			value, err = v2codec.ParseRaw(t, raw)
		}
	case given.GetRandomData() && t.DType.IsFloat(): // random integers would be out of range as ids, so they stay zero
		numbers := make([]float32, value.Len())
		for i := range numbers {
			numbers[i] = rand.Float32()
		}
		value, err = tensor.New(numbers, t.Shape...).Cast(t.DType)
	}
	if err == nil && m.maxBatch() > 0 {
		value, err = tensor.Stack(slices.Repeat([]tensor.Tensor{value}, rows)...)
	}
	if err != nil {
		return value, fmt.Errorf("input %q: %w", in.name, err)
	}
	return reshape(value, m.whole(in.dims), m.whole(in.inner))
}
