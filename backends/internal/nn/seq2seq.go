package nn

import (
	"fmt"

	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/operators"
	"github.com/tutti-gateway/tutti/tensor"
)

// The names of a Seq2Seq's tensors, but for its caches and Logits.
const (
	idsName    = "ids"
	memoryName = "memory"
)

var rowAxis = onnxir.Axis{Name: "rows"}

// A Seq2SeqNetwork is a family's layers. Its methods are called once for each graph, and may not keep any state.
type Seq2SeqNetwork interface {
	// Encode takes a prompt to what the decoder's CrossAttention reads: for each token, the key and then the value of
	// each of the decoder's layers, side by side.
	Encode(root Module) Value
	// Decode takes the latest token of each answer to the logits of its next.
	Decode(root Module) Value
}

// A Seq2Seq is a model whose encoder reads a prompt, and whose decoder writes an answer a token at a time.
// It decides the two graphs, short of the weights' values.
type Seq2Seq struct {
	Network Seq2SeqNetwork
	Naming  checkpoint.Naming
	// Identity is the same for two models only if their configs are.
	Identity string

	Vocabulary int
	// DecoderLayers, Heads and HeadSize give the shape of the decoder's caches.
	DecoderLayers, Heads, HeadSize int
}

// A Program is a graph, with its inputs and outputs in the order in which a call passes them.
type Program struct {
	Source          engine.Source
	Inputs, Outputs []string
}

// Planes returns the number of planes in each of the decoder's two caches: the keys and then the values of each layer.
func (s *Seq2Seq) Planes() int { return 2 * s.DecoderLayers }

// Encoder returns the graph that takes one prompt's int32 ids to the entries of its cache, as
// [planes × heads, tokens, head size].
func (s *Seq2Seq) Encoder(weights *checkpoint.Weights, precision engine.Precision, device string) Program {
	source := s.source(weights, precision, device, promptLayout, func(g *graph) {
		memory := s.Network.Encode(g.root())
		memory = g.transpose(g.Reshape(memory, 0, -1, s.HeadSize), 1, 0, 2)
		shape := []onnxir.Axis{{Size: s.Planes() * s.Heads}, rowAxis, {Size: s.HeadSize}}
		g.Output(memoryName, memory, onnxir.Float32, shape...)
	})
	return Program{Source: source, Inputs: []string{idsName}, Outputs: []string{memoryName}}
}

// Decoder returns the graph of one step.
//
// Its inputs are each row's int32 token, then the int32 lengths and the planes of the answers' cache, and then the same
// of the prompts' cache. Its outputs are the logits, the planes of the answers' cache, and in plainForm those of the
// prompts', since that writes a dummy entry after each row. An output plane must be given the memory of its input.
func (s *Seq2Seq) Decoder(weights *checkpoint.Weights, precision engine.Precision, device string) Program {
	source := s.source(weights, precision, device, decodingLayout, func(g *graph) {
		g.Output(Logits, s.Network.Decode(g.root()), onnxir.Float32, rowAxis, onnxir.Axis{Size: s.Vocabulary})
	})
	program := Program{Source: source, Inputs: []string{idsName}, Outputs: []string{Logits}}
	for _, cache := range []kvCache{answerCache, promptCache} {
		program.Inputs = append(program.Inputs, cache.lengths())
		for plane := range s.Planes() {
			program.Inputs = append(program.Inputs, cache.planeInput(plane))
			if cache == answerCache || seq2seqForm(device) == plainForm {
				program.Outputs = append(program.Outputs, cache.planeOutput(plane))
			}
		}
	}
	program.Source.Kernels.Outputs = program.Outputs[:1+s.Planes()]
	return program
}

func seq2seqForm(device string) form {
	if device == "cpu" {
		return plainForm
	}
	return maskedForm
}

func (s *Seq2Seq) source(
	weights *checkpoint.Weights, precision engine.Precision, device string, l layout, write func(*graph),
) engine.Source {
	inForm := func(v variant) engine.Form {
		return engine.Form{Build: weights.Builder(s.Naming, func(tensors *checkpoint.Tensors) *onnxir.Graph {
			g := newGraph(tensors, v)
			g.layout = l
			g.stateType = onnxir.Float32 // at any precision, since the states of T5 outgrow fp16
			g.tokenIDs = g.Input(idsName, onnxir.Int32, rowAxis)
			write(g)
			return &g.Graph
		})}
	}
	f := seq2seqForm(device)
	source := engine.Source{
		Key:    fmt.Sprintln(l, f, s.Identity, precision.Graph, weights.Version),
		Build:  inForm(variant{form: f, precision: precision.Graph}).Build,
		Tuning: engine.TuningFor(precision.Graph),
	}
	if f == plainForm {
		source.Kernels = engine.Kernels{
			Precision: precision,
			Form:      func(plan operators.Plan) engine.Form { return inForm(variant{form: kernelForm, plan: plan}) },
			Probes:    []map[string]tensor.Tensor{s.probe(l)},
		}
	}
	return source
}
