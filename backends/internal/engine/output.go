package engine

import (
	"cmp"
	"slices"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// output says how one of a model's outputs is fetched.
type output struct {
	batch.Tensor
	// names are what the session is asked for: the output itself, its summary, or its elements and then its shape.
	names []string
}

// planOutputs decides what the session is asked for, and makes the patch that adds what the model lacks of that.
//
// The binding fails on an output that has no axes, or whose elements are half floats. For each that might, the
// patch adds operators that give its elements as a matrix that the binding can read, and its shape beside them.
func (spec *modelSpec) planOutputs(m *model) {
	if spec.declared == nil { // a Session takes its outputs as they are
		for _, name := range spec.fetched {
			m.outputs = append(m.outputs, output{names: []string{name}})
		}
		m.fetches = len(spec.fetched)
		return
	}
	p := patch{opset: cmp.Or(spec.opset, onnxir.Opset), onGPU: spec.device != "cpu"}
	for _, t := range spec.declared {
		names := []string{t.Name}
		half := t.DType == tensor.FP16 || t.DType == tensor.BF16
		switch at := slices.IndexFunc(spec.summaries, func(s dag.Summary) bool { return s.Tensor == t.Name }); {
		case at >= 0:
			names[0] = p.addSummary(spec.summaries[at])
		case t.DType != tensor.JSON && (half || len(t.Axes) == 0):
			source := t.Name
			dtype := t.DType
			if half {
				source = p.cast(source, tensor.FP32)
				dtype = tensor.FP32
			}
			elements := p.add("Flatten", []string{source}, onnxir.Int("axis", 0))
			shape := p.add("Shape", []string{source})
			names = []string{p.output(elements, dtype), p.output(shape, tensor.Int64)}
		}
		m.outputs = append(m.outputs, output{t, names})
		spec.fetched = append(spec.fetched, names...)
	}
	var indices []string
	m.lookups, indices = p.planLookups(spec.survey.Lookups)
	spec.fetched = append(spec.fetched, indices...)
	spec.patch = p.encode()
	m.fetches = len(spec.fetched)
}

// read converts the values that were fetched for the output, which come first in results.
func (o output) read(results []ort.Value) (tensor.Tensor, error) {
	if o.DType == tensor.JSON && len(o.Axes) == 1 {
		return fromMaps(results[0])
	}
	t, err := fromValue(results[0])
	if err != nil || len(o.names) == 1 {
		return t, err
	}
	shape, err := fromValue(results[1])
	if err != nil {
		return t, err
	}
	if o.AnyRank || shape.Len() == len(o.Axes) {
		t, err = t.Reshape(toInts(shape.Int64s())...)
	} else { // a scalar that went in as a list of one
		t, err = t.Reshape(o.Type().Shape...)
	}
	if err != nil {
		return t, err
	}
	return t.Cast(o.DType)
}
