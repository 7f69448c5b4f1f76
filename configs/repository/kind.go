package repository

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/tensor"
)

// kindAdapter maps a model's tensors to the ports of the kind that runs it. newKindAdapter matches them by name, bind
// settles their types, and wrap returns the step that converts them.
type kindAdapter struct {
	model    *Model
	kind     dag.Signature
	onnxFile *batch.Model // the tensors of the file, or nil unless the kind is onnx

	// For each of the kind's inputs: the model's input that feeds it or -1, and that input's name and converted type.
	inputSources []int
	inputs       []dag.Port
	// For each of the model's outputs: the kind's output that gives it or -1, and its port.
	outputSources []int
	outputs       []dag.Port
}

func portNames(ports []dag.Port) (names []string) {
	for _, port := range ports {
		names = append(names, port.Name)
	}
	return names
}

// newKindAdapter checks a model's kind, and matches the tensors of the two by name.
func (m *Model) newKindAdapter(ctx context.Context, site *dag.Site) (*kindAdapter, error) {
	b := m.bindingOrDefault()
	kindSite := *site
	kindSite.Wired = specNames(m.inputs)
	if b.inputs != nil {
		kindSite.Wired = nil
		for _, entry := range b.inputs {
			kindSite.Wired = append(kindSite.Wired, entry.Key)
		}
	}
	bindingErr := b.check(m)
	kind, err := m.kind.Check(ctx, &kindSite)
	if err != nil || bindingErr != nil {
		return nil, errors.Join(bindingErr, err)
	}
	if kind.Flow == dag.FanOut || kind.Flow == dag.Gather {
		return nil, dag.KeyErrorf("kind",
			"%s works on pieces, so it cannot stand for a model by itself: put it in an ensemble, and rebind to that", b.Kind)
	}

	a := &kindAdapter{model: m, kind: kind}
	if config, ok := m.kind.(onnxConfig); ok {
		file, err := config.Declared(ctx, site)
		if err != nil {
			return nil, err
		}
		a.onnxFile = &file
	}
	return a, errors.Join(a.matchInputs(b), a.matchOutputs(b), a.matchONNXFile())
}

// matchONNXFile checks the config of an ONNX model that is not rebound against the types in its file.
func (a *kindAdapter) matchONNXFile() error {
	m := a.model
	if m.binding != nil || a.onnxFile == nil {
		return nil
	}
	var errs []error
	compare := func(specs []spec, tensors []batch.Tensor) {
		for _, t := range tensors {
			at := specIndex(specs, t.Name)
			if at < 0 {
				continue
			}
			if inConfig := m.wholeType(specs[at].inner); !m.agreesWithFile(inConfig, t.Type()) {
				errs = append(errs, dag.KeyErrorf(strconv.Quote(t.Name),
					"the config makes it %s, but %s has %s", inConfig, m.file(), t.Type()))
			}
		}
	}
	compare(m.inputs, a.onnxFile.Inputs)
	compare(m.outputs, a.onnxFile.Outputs)
	return errors.Join(errs...)
}

// agreesWithFile reports whether the whole type that the config gives a tensor suits its type in the ONNX file.
func (m *Model) agreesWithFile(inConfig, inFile tensor.Type) bool {
	if isScalarType(inFile) && m.maxBatch() == 0 { // a config has no way to say scalar, and says [1]
		inFile.Shape = slices.Repeat([]int{1}, inConfig.Rank())
	}
	if !inConfig.Admits(inFile) {
		return false
	}
	return m.maxBatch() <= 1 || inFile.AnyRank || inFile.Shape[0] == tensor.Variable
}

// matchInputs fills inputSources.
func (a *kindAdapter) matchInputs(b *binding) error {
	var errs []error
	m := a.model
	kindNames := portNames(a.kind.Inputs)
	modelNames := specNames(m.inputs)
	for _, entry := range b.inputs {
		if !slices.Contains(kindNames, entry.Key) {
			errs = append(errs, dag.KeyErrorf("inputs", "%s", suggest.Unknown("input", entry.Key, kindNames)))
		}
	}
	for _, port := range a.kind.Inputs {
		source := slices.Index(modelNames, mappedName(b.inputs, port.Name))
		a.inputSources = append(a.inputSources, source)
		if source < 0 && !port.Optional {
			errs = append(errs, dag.KeyErrorf("inputs",
				"%s needs an input %q, and %s has %q", b.Kind, port.Name, configFile, modelNames))
		}
	}
	for i, name := range modelNames {
		if slices.Contains(a.inputSources, i) {
			continue
		}
		if m.binding == nil {
			errs = append(errs, fmt.Errorf("%s has no input %q: %s", m.file(), name, suggest.Hint(name, kindNames)))
		} else {
			m.unboundInputs[i] = true
		}
	}
	return errors.Join(errs...)
}

// matchOutputs fills outputSources. A rebound model may leave an output unbound if no ensemble reads it.
func (a *kindAdapter) matchOutputs(b *binding) error {
	var errs []error
	m := a.model
	kindNames := portNames(a.kind.Outputs)
	for i, out := range m.outputs {
		name := mappedName(b.outputs, out.name)
		source := slices.Index(kindNames, name)
		a.outputSources = append(a.outputSources, source)
		if source >= 0 {
			continue
		}
		switch {
		case m.binding == nil:
			errs = append(errs, fmt.Errorf("%s has no output %q: %s", m.file(), name, suggest.Hint(name, kindNames)))
		case name != out.name:
			errs = append(errs, dag.KeyErrorf("outputs", "%s: %s", out.name, suggest.Unknown("output", name, kindNames)))
		case m.consumers[i] != "":
			errs = append(errs, dag.KeyErrorf("outputs",
				"ensemble %q needs %q: bind it to one of %q", m.consumers[i], name, kindNames))
		}
	}
	if errs == nil && slices.Max(a.outputSources) < 0 {
		return dag.KeyErrorf("outputs", "none of %q is bound: bind one to one of %q", specNames(m.outputs), kindNames)
	}
	return errors.Join(errs...)
}

// bind settles the types, given those of a row of the model's inputs and those that its outputs must have.
func (a *kindAdapter) bind(inputs []dag.Port, outputs []tensor.Type) error {
	kindInputs, err := a.bindInputs(inputs)
	if err != nil {
		return err
	}
	kindOutputs, err := a.kind.BoundOutputs(kindInputs)
	if err != nil {
		return err
	}
	return a.bindOutputs(kindOutputs, outputs)
}

// bindInputs fills a.inputs, and returns the kind's input ports with the types that they will be given.
func (a *kindAdapter) bindInputs(inputs []dag.Port) ([]dag.Port, error) {
	var errs []error
	given := slices.Clone(a.kind.Inputs)
	a.inputs = make([]dag.Port, len(given))
	for i, port := range a.kind.Inputs {
		given[i].Type = tensor.AnyShape(tensor.Any)
		given[i].Padding = nil
		if a.inputSources[i] < 0 {
			continue
		}
		in := inputs[a.inputSources[i]]
		a.inputs[i] = dag.Port{Name: in.Name, Type: a.typeForPort(in.Type, port)}
		given[i].Type = a.inputs[i].Type
		given[i].Padding = in.Padding
		if !port.Type.Admits(given[i].Type) {
			errs = append(errs, dag.KeyErrorf("inputs",
				"%q needs %s, but a row of %q is %s", port.Name, port.Type, in.Name, in.Type))
		}
	}
	return given, errors.Join(errs...)
}

// bindOutputs fills a.outputs, and checks that the kind's outputs can be converted to the wanted types.
func (a *kindAdapter) bindOutputs(kindOutputs []dag.Port, wanted []tensor.Type) error {
	var errs []error
	for i, out := range a.model.outputs {
		port := dag.Port{Name: out.name, Type: wanted[i]}
		if at := a.outputSources[i]; at >= 0 {
			source := kindOutputs[at]
			if port.Type.DType.IsText() && source.Type.DType.IsText() {
				port.Type.DType = source.Type.DType
			}
			port.Padding = source.Padding
			if !conformable(source.Type, port.Type) {
				errs = append(errs, dag.KeyErrorf("outputs",
					"%s says that %q is %s, but %q is %s", configFile, out.name, port.Type, source.Name, source.Type))
			}
		}
		a.outputs = append(a.outputs, port)
	}
	return errors.Join(errs...)
}

// typeForPort returns the type to which a model's tensor is converted for one of the kind's input ports.
func (a *kindAdapter) typeForPort(t tensor.Type, port dag.Port) tensor.Type {
	switch want := port.Type.DType; {
	case t.DType.IsText() && want != tensor.Bytes:
		t.DType = tensor.String
	case port.Type.Known() && convertible(t.DType, want):
		t.DType = want
	}
	switch {
	case a.takesScalar(port, t) && mayBeOneElement(t):
		t.Shape = nil
	case t.Rank() == 0 && port.Type.Rank() == 1:
		t.Shape = []int{1}
	}
	return t
}

// takesScalar reports whether one of the kind's input ports would rather have a scalar than a value of the given type.
func (a *kindAdapter) takesScalar(port dag.Port, given tensor.Type) bool {
	if a.onnxFile != nil {
		return slices.ContainsFunc(a.onnxFile.Inputs, func(in batch.Tensor) bool {
			return in.Name == port.Name && !in.AnyRank && len(in.Axes) == 0
		})
	}
	if port.Type.AnyRank {
		return slices.Equal(given.Shape, []int{1})
	}
	return port.Type.Rank() == 0
}
