package static

import (
	"context"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/safetensors"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
	"github.com/tutti-gateway/tutti/postprocess/sparse"
	"github.com/tutti-gateway/tutti/tensor"
)

// TokenWeightsKind is the step kind token_weights.
var TokenWeightsKind = dag.Kind{
	Name: "token_weights",
	Doc: "Gives each distinct token of a text its weight from a `SparseStaticEmbedding` of sentence-transformers, " +
		"which is how an inference-free sparse model embeds a query. " +
		"It takes `input_ids`, with no special tokens or padding, and gives " + sparse.PortsDoc,
	New: func() dag.Config { return &tokenWeightsConfig{} },
}

// sparseWeights is the name of the module's tensor.
const sparseWeights = "weight"

type tokenWeightsConfig struct {
	Model string `key:"model,required" file:"true" doc:"The module's folder, which has model.safetensors, here or below hf://OWNER/NAME."`
	sparse.Keys
}

func (c *tokenWeightsConfig) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	file := weightsFile{modelconfig.Folder{Files: site, Ref: c.Model}}
	site.Weights(file.list)
	if _, err := peek(ctx, file, findSparseWeights); err != nil {
		return dag.Signature{}, dag.KeyErrorf("model", "%s: %w", c.Model, err)
	}
	return dag.Signature{
		Inputs:  []dag.Port{{Name: "input_ids", Type: tensor.TypeOf(tensor.AnyInteger, tensor.Variable)}},
		Outputs: sparse.Ports(),
		Open: func(ctx context.Context) (dag.Step, error) {
			weights, err := load(ctx, file, readSparseWeights)
			if err != nil {
				return nil, err
			}
			return dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) error { return c.run(weights, in, out) }), nil
		},
	}, nil
}

func findSparseWeights(find lookup) (safetensors.Tensor, error) {
	t, found := find(sparseWeights)
	if !found || len(t.Shape) != 1 {
		return t, fmt.Errorf("%s has no list %q, so it is no SparseStaticEmbedding", safetensors.SingleFile, sparseWeights)
	}
	return t, t.Readable()
}

func readSparseWeights(find lookup) ([]float32, error) {
	t, err := findSparseWeights(find)
	if err != nil {
		return nil, err
	}
	return t.Numbers()
}

func (c *tokenWeightsConfig) run(weights []float32, in dag.Row, out *dag.Row) error {
	ids := slices.Clone(in.Values[0].Int64s())
	if at := slices.IndexFunc(ids, func(id int64) bool { return id < 0 || id >= int64(len(weights)) }); at >= 0 {
		return dag.Errorf(dag.Invalid, `input "input_ids" has %d at token %d, and the model takes 0 to %d: use the model's own tokenizer`,
			ids[at], at, len(weights)-1)
	}
	slices.Sort(ids)
	c.Fill(out, weights, slices.Compact(ids))
	return nil
}
