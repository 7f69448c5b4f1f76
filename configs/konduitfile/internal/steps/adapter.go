package steps

import (
	"context"
	"errors"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/tensor"
)

// adapter runs one of tutti's own kinds on a record's keys. The kind is checked at the step's own site and runs
// under the step's name, so spans, batches, watched files and reloading are as in a tutti file.
type adapter struct {
	config dag.Config
	// inputs are what the kind is wired to, with the types of whole arrays. They default to the kind's own.
	inputs []dag.Port
	// outputs names the wanted outputs, in order. It defaults to all of them.
	outputs []string
	// byRows cuts the arrays along their first axis, so that the rows of several records can share a call.
	byRows bool
	// feed defaults to feedByName.
	feed feedFunc
	// collect makes the result from a tensor for each wanted output. It defaults to collectByName.
	collect func(values []tensor.Tensor, outputs []dag.Port) (record.Record, error)
}

// feedFunc takes a tensor for each of a kind's inputs from a record.
type feedFunc func(ctx context.Context, in record.Record, inputs []dag.Port) ([]tensor.Tensor, error)

// check returns the signature of the step.
func (a adapter) check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	site.Wired = portNames(a.inputs)
	inner, err := a.config.Check(ctx, site)
	if err != nil {
		return dag.Signature{}, atStepKey(err)
	}
	bound, err := a.bind(inner)
	if err != nil {
		return dag.Signature{}, err
	}

	signature := dag.Adapt(inner, dag.Adapter{
		Inputs:  ports(),
		Outputs: ports(),
		Wrap: func(_ context.Context, opened dag.Step) (dag.Step, error) {
			step := bound
			step.inner = opened
			return &step, nil
		},
	})
	// Each record is answered by itself, and whole.
	signature.Flow = dag.RowWise
	signature.Traits.Streams = false
	signature.Traits.Decoupled = false
	// A worker claims these for any model that it might run. Konduit's scripts and models see only their record.
	signature.Traits.AnyParameters = false
	signature.Traits.CallsAny = false
	return signature, nil
}

// bind tells the kind the types that it will be given, and returns the step, which lacks only its inner step.
func (a adapter) bind(inner dag.Signature) (adapted, error) {
	step := adapted{adapter: a}
	if step.feed == nil {
		step.feed = feedByName
	}
	if step.collect == nil {
		step.collect = collectByName
	}

	var rowInputs []dag.Port
	step.inputPorts, rowInputs = a.wire(inner.Inputs)
	outputs, err := inner.BoundOutputs(rowInputs)
	if err != nil {
		return step, err
	}

	names := portNames(outputs)
	wantedNames := a.outputs
	if len(wantedNames) == 0 {
		wantedNames = names
	}
	step.wanted = make([]bool, len(inner.Outputs))
	var faults []error
	for _, name := range wantedNames {
		at := slices.Index(names, name)
		if at < 0 {
			faults = append(faults, dag.KeyErrorf("outputNames", "%s", suggest.Unknown("output", name, names)))
			continue
		}
		step.outputPorts = append(step.outputPorts, outputs[at])
		step.outputIndexes = append(step.outputIndexes, at)
		step.wanted[at] = true
	}
	return step, errors.Join(faults...)
}

// wire returns the kind's inputs twice: with the types of a record's whole arrays, and with those of the kind's rows.
func (a adapter) wire(declared []dag.Port) (whole, rows []dag.Port) {
	whole = slices.Clone(declared)
	rows = slices.Clone(declared)
	wired := portNames(a.inputs)
	for i, port := range declared {
		if at := slices.Index(wired, port.Name); at >= 0 {
			whole[i] = a.inputs[at]
			rows[i] = a.inputs[at]
		} else if a.inputs != nil {
			rows[i].Type = tensor.AnyShape(tensor.Any) // which tells Bind that the input is not wired
		}
		if a.byRows && rows[i].Type.Known() {
			rows[i].Type.Shape = rows[i].Type.Shape[1:]
		}
	}
	return whole, rows
}

func portNames(ports []dag.Port) (names []string) {
	for _, port := range ports {
		names = append(names, port.Name)
	}
	return names
}
