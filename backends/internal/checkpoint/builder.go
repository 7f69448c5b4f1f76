package checkpoint

import (
	"fmt"
	"io"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/onnxgraph"
	"github.com/tutti-gateway/tutti/backends/internal/safetensors"
)

const maxFloat16 = 65504

// Value is a tensor of the graph.
type Value = onnxgraph.Value

// A Builder is a graph that takes its weights from a checkpoint. It reads them when the graph is written out.
type Builder struct {
	onnxgraph.Graph
	// Type is that of the weights that are added next, and of what they are applied to.
	Type onnxgraph.Type
	// Quantized makes Linear multiply integers.
	Quantized bool
	// FewRows says that a layer gets so few that one more operator costs more than another pass over them.
	FewRows bool
	// Biases says that linear modules have them.
	Biases bool
	// Spellings returns the names that a tensor may have in the checkpoint, the best first.
	Spellings func(name string) []string
	// Model says in errors what needs a tensor, such as "a t5 model".
	Model string

	weights *safetensors.Weights
	err     error
}

// Has reports whether the checkpoint has a tensor of exactly that name.
func (b *Builder) Has(name string) bool {
	_, ok := b.weights.Lookup(name)
	return ok
}

// find returns the model's tensor of that name and shape. The first fault is kept in b.err.
func (b *Builder) find(name string, shape ...int) safetensors.Tensor {
	for _, spelling := range b.Spellings(name) {
		t, ok := b.weights.Lookup(spelling)
		if !ok {
			continue
		}
		if !slices.Equal(t.Shape, shape) {
			b.fail(fmt.Errorf("tensor %q has shape %v, but config.json asks for %v", spelling, t.Shape, shape))
		}
		b.fail(t.Readable())
		return t
	}
	b.fail(fmt.Errorf("the weights have no tensor %q, which %s needs", name, b.Model))
	return safetensors.Tensor{}
}

func (b *Builder) fail(err error) {
	if b.err == nil {
		b.err = err
	}
}

// Tensor adds one of the model's tensors to the graph.
func (b *Builder) Tensor(name string, shape ...int) Value {
	return b.joined(shape, b.find(name, shape...))
}

// joined adds tensors, one after the other along their first axis, as one weight of that shape.
func (b *Builder) joined(shape []int, parts ...safetensors.Tensor) Value {
	typ := b.Type // which may have changed by the time that the graph is written out
	return b.Weight(typ, shape, func(w io.Writer) error {
		var raw []byte
		for _, part := range parts {
			err := part.Scan(func(values []float32) error {
				if typ == onnxgraph.Float16 && magnitude(values) > maxFloat16 {
					return fmt.Errorf("tensor %q holds %v, which is too large for precision fp16: use fp32", part.Name, magnitude(values))
				}
				raw = onnxgraph.AppendFloats(raw[:0], typ, values...)
				_, err := w.Write(raw)
				return err
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}
