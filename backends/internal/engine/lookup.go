package engine

import (
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/passes"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// lookups refuse an index that is out of range, as the CPU's kernels do. A GPU's would read zeros, or another tensor.
type lookups struct {
	// before are checked on the model's inputs.
	before []passes.Lookup
	// after are checked on two more outputs each: the indices, and the shape of the table.
	after []passes.Lookup
}

func sortLookups(all []passes.Lookup) (l lookups) {
	for _, lookup := range all {
		if lookup.Input != "" {
			l.before = append(l.before, lookup)
		} else {
			l.after = append(l.after, lookup)
		}
	}
	return l
}

func (l lookups) checkInputs(names []string, inputs []tensor.Tensor) error {
	for _, lookup := range l.before {
		at := slices.Index(names, lookup.Input)
		if at < 0 { // the input keeps the value that the file gives it
			continue
		}
		indices := inputs[at].Int64s()
		if shape := inputs[at].Shape(); lookup.ByPosition && len(shape) > 0 {
			indices = []int64{int64(shape[len(shape)-1] - 1)}
		}
		if err := checkIndices(lookup.Input, indices, int64(lookup.Size)); err != nil {
			return err
		}
	}
	return nil
}

// checkOutputs takes the outputs that passes.ExposeLookup has added.
func (l lookups) checkOutputs(outputs []tensor.Tensor) error {
	for i, lookup := range l.after {
		indices := outputs[2*i].Int64s()
		shape := outputs[2*i+1].Int64s()
		size := shape[(lookup.Axis+len(shape))%len(shape)]
		if err := checkIndices(lookup.Indices, indices, size); err != nil {
			return err
		}
	}
	return nil
}

// checkIndices allows negative indices, which count from the end of the table.
func checkIndices(name string, indices []int64, size int64) error {
	for _, index := range indices {
		if index < -size || index >= size {
			return dag.Errorf(dag.Invalid, "%q has the index %d, which is out of range for the model's table of %d", name, index, size)
		}
	}
	return nil
}
