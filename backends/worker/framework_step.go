package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/backends/worker/internal/wire"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/dag/retry"
	"github.com/tutti-gateway/tutti/tensor"
)

// frameworkStep gives each of the batcher's batches to a worker, as one call.
type frameworkStep struct {
	*batch.Step
	workers  *pool
	declared batch.Model
}

// Close ends the batcher, and then the workers.
func (s *frameworkStep) Close() error { return errors.Join(s.Step.Close(), s.workers.Close()) }

func (s *frameworkStep) runBatch(ctx context.Context, b batch.Batch) ([]tensor.Tensor, error) {
	c := &call{ctx: ctx, rowCount: 1, batchSize: 1, isolated: true, meta: &wire.Meta{Outputs: []string{}}}
	for i, in := range s.declared.Inputs {
		c.tensors = append(c.tensors, wire.Tensor{Name: in.Name, Value: b.Inputs[i]})
	}
	for i, out := range s.declared.Outputs {
		if b.Outputs[i] {
			c.meta.Outputs = append(c.meta.Outputs, out.Name)
		}
	}

	reply, err := s.workers.callOnce(c)
	if err != nil {
		return nil, err
	}
	if reply.Flags&wire.Failed != 0 {
		err := dag.Errorf(fromTritonCode(reply.Meta.Code), "the model failed on %s: %s", listInputs(c.tensors), reply.Meta.Error)
		return nil, retry.Refusal(err)
	}

	outputs := make([]tensor.Tensor, len(s.declared.Outputs))
	for _, t := range reply.Tensors {
		i := slices.IndexFunc(s.declared.Outputs, func(out batch.Tensor) bool { return out.Name == t.Name })
		if i < 0 {
			continue
		}
		outputs[i], err = Retype(t.Value, s.declared.Outputs[i].DType)
		if err != nil {
			return nil, fmt.Errorf("output %q: %w", t.Name, err)
		}
	}
	return outputs, nil
}

// listInputs returns the names and types of a call's inputs, for an error.
func listInputs(inputs []wire.Tensor) string {
	var items []string
	for _, in := range inputs {
		items = append(items, in.Name+" "+in.Value.String())
	}
	return strings.Join(items, ", ")
}
