package nn

import "github.com/tutti-gateway/tutti/backends/internal/onnxir"

// An Embedding is a table with a vector for each id.
type Embedding struct {
	graph *graph
	table Value
}

// Embedding returns the named table, which has width numbers for each of count ids.
func (m Module) Embedding(name string, count, width int) Embedding {
	return Embedding{m.graph, m.weight(name+".weight", count, width)}
}

// Forward returns the vector of each id.
func (e Embedding) Forward(ids Value) Value { return e.graph.Op("Gather", e.table, ids) }

// TokenIDs returns the id of each token, in a model that takes text.
func (m Module) TokenIDs() Value { return m.graph.tokenIDs }

// TokenTypes returns the type of each token, in an Encoder whose Text has types.
func (m Module) TokenTypes() Value { return m.graph.index(packedTypes) }

// Positions returns the position of each token, in an Encoder that takes Text.
func (m Module) Positions() Value { return m.graph.index(positions) }

// PatchNames name the weights that turn an image into tokens.
type PatchNames struct {
	// Projection is the convolution that makes a token of each patch.
	Projection string
	// ClassToken is the token that stands for the whole image, and Positions has a vector for each token.
	ClassToken, Positions string
}

// EmbedPatches returns the tokens of the Encoder's Image: a class token and then the patches, each plus its position.
func (m Module) EmbedPatches(names PatchNames, width int) Value {
	g := m.graph
	image := g.image

	kernel := m.weight(names.Projection+".weight", width, image.Channels, image.Patch[0], image.Patch[1])
	convolve := g.With(onnxir.Ints("strides", image.Patch[:]...))
	patches := convolve.Op("Conv", g.Cast(PixelValues, g.stateType), kernel, m.optionalBias(names.Projection, width))
	patches = g.transpose(g.Reshape(patches, 0, width, image.tokens()-1), 0, 2, 1)

	images := g.With(onnxir.Int("end", 1)).Op("Shape", patches)
	oneEach := g.concat(0, images, g.Ints(1, 1))
	classTokens := g.Op("Expand", m.weight(names.ClassToken, 1, 1, width), oneEach)

	x := g.Op("Add", g.concat(1, classTokens, patches), m.weight(names.Positions, 1, image.tokens(), width))
	return g.Reshape(x, -1, width)
}
