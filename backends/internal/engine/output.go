package engine

import (
	"slices"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/backends/internal/passes"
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

// planOutputs decides what the sessions are asked for, and which passes add what the model lacks of that.
func (l *loader) planOutputs() {
	m := l.model
	if l.declared == nil { // a Session takes its outputs as they are
		for _, name := range l.sessionOutputs {
			m.outputs = append(m.outputs, output{names: []string{name}})
		}
		m.fetched = l.sessionOutputs
		return
	}
	planned := map[string][]string{} // a file may list an output twice, and a pass must add its values only once
	for _, declared := range l.declared {
		if planned[declared.Name] == nil {
			planned[declared.Name] = l.planOutput(declared)
		}
		names := planned[declared.Name]
		m.outputs = append(m.outputs, output{Tensor: declared, names: names})
		m.fetched = append(m.fetched, names...)
	}

	m.lookups = sortLookups(l.lookups)
	for i, lookup := range m.lookups.after {
		pass, names := passes.ExposeLookup(lookup, i)
		l.outputPasses = append(l.outputPasses, pass)
		m.fetched = append(m.fetched, names...)
	}
}

// planOutput returns the names that are fetched for one output.
func (l *loader) planOutput(declared batch.Tensor) []string {
	if at := slices.IndexFunc(l.summaries, func(s dag.Summary) bool { return s.Tensor == declared.Name }); at >= 0 {
		pass, name := passes.Pool(l.summaries[at], l.onGPU())
		l.outputPasses = append(l.outputPasses, pass)
		return []string{name}
	}
	if mayFailInBinding(declared) {
		pass, names := passes.FlattenOutput(declared.Name, declared.DType)
		l.outputPasses = append(l.outputPasses, pass)
		return names
	}
	return []string{declared.Name}
}

// mayFailInBinding reports whether an output has half floats, or may have no axes. The binding can read neither.
func mayFailInBinding(declared batch.Tensor) bool {
	switch declared.DType {
	case tensor.JSON:
		return false
	case tensor.FP16, tensor.BF16:
		return true
	}
	return len(declared.Axes) == 0
}

// read converts the values that were fetched for the output, which come first in results.
func (o output) read(results []ort.Value) (tensor.Tensor, error) {
	if o.DType == tensor.JSON && len(o.Axes) == 1 {
		return fromMaps(results[0])
	}
	elements, err := fromValue(results[0])
	if err != nil || len(o.names) == 1 {
		return elements, err
	}

	fetchedShape, err := fromValue(results[1])
	if err != nil {
		return elements, err
	}
	shape := toInts(fetchedShape.Int64s())
	if !o.AnyRank && len(shape) != len(o.Axes) { // a scalar that went in as a list of one
		shape = o.Type().Shape
	}
	elements, err = elements.Reshape(shape...)
	if err != nil {
		return elements, err
	}
	return elements.Cast(o.DType)
}
