package nn

import (
	"context"
	"fmt"

	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/operators"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// An EncoderNetwork is a family's layers. Its methods are called once for each graph, and may not keep any state.
type EncoderNetwork interface {
	// Encode returns the last states of the input's tokens.
	Encode(root Module) Value
	// Classify takes those states, pooled if the head asks for that, to the head's logits.
	// It is not called for the embedding head.
	Classify(root Module, x Value) Value
}

// An Encoder is a model that answers each row in one pass. It decides the graphs, short of the weights' values.
type Encoder struct {
	Network EncoderNetwork
	Naming  checkpoint.Naming
	// Identity is the same for two models only if their configs are.
	Identity string
	// Title is the family's name in a message, such as ModernBERT.
	Title string

	// Exactly one of Text and Image is set.
	Text  *Text
	Image *Image

	// Width is the size of a token's state.
	Width int
	Head  modelconfig.Head
	// Labels is the number of logits that Classify gives for a row or a token.
	Labels int
	// Sparse is set for the sparse head, in place of Classify.
	Sparse *SparseHead
	// Pooling may be changed until Source is called. With the embedding head, it is what the next step reads.
	Pooling Pooling
	// OutgrowsFP16 keeps the states between layers in fp32 at any precision.
	OutgrowsFP16 bool
}

// Declare returns the model's inputs and outputs.
func (e *Encoder) Declare() batch.Model {
	return batch.Model{Inputs: e.declareInputs(), Outputs: e.declareOutputs()}
}

// RunsOnTensorRT reports whether the model can be written with the standard operators that TensorRT needs.
func (e *Encoder) RunsOnTensorRT() bool { return !e.outline(plainForm).needsVendorOperators }

// Source downloads the weights if need be, and returns the model for the engine to load.
// For a GPU, that includes a faster form, and probes by which the engine checks it against the CPU.
func (e *Encoder) Source(ctx context.Context, folder checkpoint.Folder, target Target) (engine.Source, error) {
	weights, err := folder.Locate(ctx)
	if err != nil {
		return engine.Source{}, err
	}
	precision := target.Precision.Graph
	plain := e.inForm(weights, variant{form: plainForm, precision: precision})
	source := engine.Source{
		Key:    fmt.Sprintln(e.Head, e.Pooling, e.Identity, precision, weights.Version),
		Build:  plain.Build,
		Host:   plain.Host,
		Packed: e.Text != nil,
		Kernels: engine.Kernels{
			Precision: target.Precision,
			Form:      func(plan operators.Plan) engine.Form { return e.inForm(weights, variant{form: kernelForm, plan: plan}) },
			Probes:    e.kernelProbes(target),
		},
		Tuning: engine.TuningFor(precision),
	}
	if e.checksEmptyText(target) {
		source.Key += "checked on the empty text"
	}
	if e.Text != nil {
		source.WidestLayer = e.outline(plainForm).widestLayer
	}
	if target.Options.Device == "cpu" {
		return source, nil
	}

	source.Probes = e.probes(target.Options)
	if device, f := e.chooseForm(target); f != plainForm {
		source.Forms = map[string]engine.Form{device: e.inForm(weights, variant{form: f, precision: precision})}
	}
	return source, nil
}

func (e *Encoder) inForm(weights *checkpoint.Weights, v variant) engine.Form {
	f := v.form
	return engine.Form{
		Name: string(f),
		Build: weights.Builder(e.Naming, func(tensors *checkpoint.Tensors) *onnxir.Graph {
			return &e.write(tensors, v).Graph
		}),
		Host:   e.host(f),
		Pools:  e.summarizes(f),
		Ragged: e.isRagged(f),
	}
}

// write returns the model's graph in a variant.
func (e *Encoder) write(tensors *checkpoint.Tensors, v variant) *graph {
	g := newGraph(tensors, v)
	if e.pools(v.form) {
		g.pooling = e.Pooling
	}
	if e.OutgrowsFP16 {
		g.stateType = onnxir.Float32
	}
	for _, input := range e.declareInputs() {
		g.addInput(input)
	}
	if e.Image != nil {
		g.layout = imageLayout
		g.image = e.Image
	} else {
		g.layout = textLayout
		g.text = e.Text
		g.tokenIDs = g.index(packedIDs)
	}
	e.writeHead(g, e.Network.Encode(g.root()))
	return g
}

// outline writes a graph with no weights, to learn what its layers need. That reads no file.
func (e *Encoder) outline(f form) *graph { return e.write(new(checkpoint.Tensors), variant{form: f}) }

// host returns the work that the graph leaves to Go.
func (e *Encoder) host(f form) engine.Host {
	if e.Text == nil {
		return engine.Host{}
	}
	p := &packer{text: e.Text, form: f, addsFillers: f == packedForm && e.isRagged(f), indices: e.outline(f).indices}
	host := engine.Host{Feed: p.feed}
	for _, index := range p.indices {
		host.Inputs = append(host.Inputs, index.declare(e.Text, f))
	}
	if e.averages(f) && f != kernelForm {
		host.Check = requireFiniteAverages
	}
	return host
}

// summarizes reports whether the graph takes the mean or the last of each row's tokens itself. An embedding model leaves
// that to the engine, unless its form is for CUDA or the kernels.
func (e *Encoder) summarizes(f form) bool {
	return (e.Pooling == Mean || e.Pooling == LastToken) && (f.fuses() || f == kernelForm || e.Head != modelconfig.Embedding)
}

func (e *Encoder) averages(f form) bool { return e.Pooling == Mean && e.summarizes(f) }

// pools reports whether the graph has one output for each row, and not for each token.
func (e *Encoder) pools(f form) bool { return e.Pooling == FirstToken || e.summarizes(f) }

// isRagged reports whether nothing in the graph has the rectangle's shape, so that rows can be joined end to end.
func (e *Encoder) isRagged(f form) bool {
	if e.Sparse != nil {
		return f == kernelForm
	}
	return e.Text != nil && (f == packedForm || f == kernelForm) && e.pools(f) && !e.outline(f).needsRectangle
}
