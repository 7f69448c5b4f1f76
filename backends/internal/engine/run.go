package engine

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/dag/retry"
	"github.com/tutti-gateway/tutti/tensor"
)

// run calls the model on a batch that has its inputs in order. The outputs are in Go's memory: none of ONNX Runtime's
// outlives the call.
func (m *model) run(ctx context.Context, b batch.Batch) ([]tensor.Tensor, error) {
	if err := m.lookups.checkInputs(m.inputs, b.Inputs); err != nil {
		return nil, err
	}
	inputs := b.Inputs
	if m.host.Feed != nil {
		added, err := m.host.Feed(b)
		if err != nil {
			return nil, err
		}
		inputs = slices.Concat(inputs, added)
	}

	values := make([]ort.Value, len(inputs)+len(m.fetched))
	defer destroyAll(values)
	for i, in := range inputs {
		value, err := toValue(in)
		if err != nil {
			return nil, fmt.Errorf("input %q: %w", slices.Concat(m.inputs, namesOf(m.host.Inputs))[i], err)
		}
		values[i] = value
	}
	results := values[len(inputs):]
	if err := m.call(ctx, b.Wide, values[:len(inputs)], results); err != nil {
		return nil, m.explainFailure(ctx, inputs, err)
	}
	outputs, err := m.readResults(results, b.Outputs)
	if err != nil || m.host.Check == nil {
		return outputs, err
	}
	return outputs, m.host.Check(outputs)
}

// runAll calls the model outside of any batch, and returns all of its outputs.
func (m *model) runAll(ctx context.Context, inputs []tensor.Tensor) ([]tensor.Tensor, error) {
	return m.run(ctx, batch.Batch{Inputs: inputs, Outputs: slices.Repeat([]bool{true}, len(m.outputs))})
}

// call runs one of the model's sessions.
func (m *model) call(ctx context.Context, wide bool, inputs, outputs []ort.Value) error {
	loaded.reclaimer.beginCall()
	defer loaded.reclaimer.endCall()
	run := func() error { return runUntil(ctx, m.session(wide), inputs, outputs) }
	if m.memory == nil {
		return run()
	}
	return m.memory.run(run)
}

// readResults converts the results of a call: the wanted outputs, and after them what the lookups need.
func (m *model) readResults(results []ort.Value, wanted []bool) (_ []tensor.Tensor, err error) {
	outputs := make([]tensor.Tensor, len(m.outputs))
	for i, out := range m.outputs {
		if wanted[i] {
			outputs[i], err = out.read(results)
			if err != nil {
				return nil, fmt.Errorf("output %q: %w", out.Name, err)
			}
		}
		results = results[len(out.names):]
	}
	indices := make([]tensor.Tensor, len(results))
	for i, result := range results {
		indices[i], err = fromValue(result)
		if err != nil {
			return nil, err
		}
	}
	return outputs, m.lookups.checkOutputs(indices)
}

// runUntil stops the model between two of its operators if ctx ends.
func runUntil(ctx context.Context, session *ort.DynamicAdvancedSession, inputs, outputs []ort.Value) error {
	options, err := ort.NewRunOptions()
	if err != nil {
		return err
	}
	defer destroy(options)
	terminated := make(chan error)
	stop := context.AfterFunc(ctx, func() { terminated <- options.Terminate() })
	err = session.RunWithOptions(inputs, outputs, options)
	if !stop() {
		return errors.Join(err, <-terminated)
	}
	return err
}

// callersFaults are the words with which ONNX Runtime refuses the values of an input. The binding gives no code.
var callersFaults = regexp.MustCompile(`(?i)out of (data )?bounds|out of range|invalid (index|indice|sequence index|dimensions)|` +
	`integer (division|modulo) by zero`)

// explainFailure names the inputs of a failed call, and says whether the fault is the caller's.
func (m *model) explainFailure(ctx context.Context, inputs []tensor.Tensor, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	given := make([]string, len(m.inputs))
	for i, name := range m.inputs {
		given[i] = name + " " + inputs[i].String()
	}
	code := dag.Internal
	cause := strings.Join(strings.Fields(err.Error()), " ")
	if callersFaults.MatchString(cause) {
		code = dag.Invalid
	}
	cause = strings.Replace(cause, "Error running network: ", "", 1)
	return retry.Refusal(dag.Errorf(code, "the model failed on %s: %s", strings.Join(given, ", "), cause))
}
