package onnxir

import "github.com/tutti-gateway/tutti/backends/internal/onnxir/pb"

const graphAttribute int32 = 5

// A Sequence is a value that Scan takes apart along its first axis.
type Sequence struct {
	Value Value
	Type  Type
}

// Scan runs the operators that body adds once for each place of the sequences' first axis, and stacks their results,
// which are of the type given. Only one place's values are in memory at a time. body may read any earlier value too.
func (g *Graph) Scan(sequences []Sequence, result Type, body func(items []Value) Value) Value {
	inner := &pb.Graph{Name: new(string(g.NewValue("body")))}
	var inputs, items []Value
	for _, sequence := range sequences {
		item := g.NewValue("item")
		inner.Input = append(inner.Input, valueInfo(string(item), sequence.Type, nil))
		inputs = append(inputs, sequence.Value)
		items = append(items, item)
	}
	inner.Node = g.Collect(func() {
		inner.Output = append(inner.Output, valueInfo(string(body(items)), result, nil))
	})
	attribute := &pb.Attribute{Name: new("body"), Type: new(graphAttribute), G: inner}
	return g.With(attribute, Int("num_scan_inputs", len(inputs))).Op("Scan", inputs...)
}
