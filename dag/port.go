package dag

import (
	"slices"

	"github.com/tutti-gateway/tutti/tensor"
)

// Port is one input or output of a step or a plan.
type Port struct {
	// Name is also how an input is wired by default: to the nearest earlier tensor of that name or, failing
	// that, to the tensor that it spells as STEP.OUTPUT.
	Name string
	// Along, on an input, names another input that this one describes. By default this input is then wired to the
	// nearest output of its name among the steps which the other is made from, and never to one on another branch.
	Along string
	// Type describes one row. A plan gives a step no value that its input's type does not hold.
	Type tensor.Type
	// Optional lets an input be unwired, or absent in a row.
	Optional bool
	// Hidden marks an output of a plan that is returned only when asked for by name.
	Hidden bool
	// Loose, on an output, says that its numbers may be of another type than Type's, as a Python model's may. A caller
	// gets them as they are, and a step only if they convert exactly. Site.Loosen sets it.
	Loose bool
	// Padding, on an output, says how its first axis may be lengthened to batch it with other rows.
	Padding *Padding
	// Summary is filled in by Compile. It is the mode of the Summary that stands for the tensor, if one does.
	Summary string
}

// Padding marks a tensor that has an element for each token.
type Padding struct {
	// Value fills the added positions.
	Value int64
	// Mask marks the attention mask. Only a model that is given it may be given padded rows.
	// The mask has a one for each token, and then only zeros.
	Mask bool
	// Source is filled in by Compile, and is the same for the tensors of one step.
	Source string
}

// portIndex returns the index of the port with a name, or -1.
func portIndex(ports []Port, name string) int {
	return slices.IndexFunc(ports, func(port Port) bool { return port.Name == name })
}

func portNames(ports []Port) []string {
	names := make([]string, len(ports))
	for i, port := range ports {
		names[i] = port.Name
	}
	return names
}
