// Package static has the step kinds for models that are only a table, with an entry for each token. They run in Go.
//
// Start with static.go, which has the keys of the kind static. rules.go says how each of the two libraries reads a text,
// table.go loads the vectors from file.go, and embed.go answers a row. token_weights.go is the sparse relative.
package static

import (
	"context"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
	"github.com/tutti-gateway/tutti/internal/userfile/tokenizerfile"
	"github.com/tutti-gateway/tutti/tensor"
)

// Kind is the step kind static.
var Kind = dag.Kind{
	Name: "static",
	Doc: "Embeds a text as the mean of its tokens' vectors, from a model2vec model or a `StaticEmbedding` of sentence-transformers. " +
		"It takes `text`, and gives `embedding` (fp32), which is all zeros for a text with no tokens. " +
		"[Static and sparse embeddings](embeddings.md) has the details.",
	New: func() dag.Config { return &config{} },
}

type config struct {
	Model     string  `key:"model,required" file:"true" doc:"The folder with model.safetensors and tokenizer.json, or hf://OWNER/NAME."`
	Like      library `key:"like" enum:"model2vec,sentence-transformers" doc:"Whose answers the step gives. Left out, it is the library that saved the folder."`
	MaxLength *int    `key:"max_length" min:"0" max:"33554432" doc:"The most tokens that are read of a text; 0 is no limit. It defaults to the model's own limit."`
	Normalize *bool   `key:"normalize" doc:"Scales the result to length 1. Left out, it follows the model's files, and any other module after the table is refused."`
}

func (c *config) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	signature, err := c.signature(ctx, site)
	if err != nil {
		return dag.Signature{}, dag.KeyErrorf("model", "%s: %w", c.Model, err)
	}
	return signature, nil
}

func (c *config) signature(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	folder := modelconfig.Folder{Files: site, Ref: c.Model}
	source, err := c.readSource(ctx, folder)
	if err != nil {
		return dag.Signature{}, err
	}
	// Both libraries read this file alone, whatever settings of transformers lie beside it.
	loaded, err := tokenizerfile.Load(ctx, site, source.folder.Join("tokenizer.json"))
	if err != nil {
		return dag.Signature{}, err
	}
	file := weightsFile{source.folder}
	site.Weights(file.list)
	layout, err := peek(ctx, file, func(find lookup) (layout, error) { return layoutOf(find, loaded.Size()) })
	if err != nil {
		return dag.Signature{}, err
	}
	rules := c.rules(source, loaded.Tokenizer, layout)

	return dag.Signature{
		Inputs:    []dag.Port{{Name: "text", Type: tensor.TypeOf(tensor.String)}},
		Outputs:   []dag.Port{{Name: "embedding", Type: tensor.TypeOf(tensor.FP32, layout.width)}},
		Footprint: &dag.Footprint{Bytes: layout.bytes()},
		Open: func(ctx context.Context) (dag.Step, error) {
			table, err := load(ctx, file, layout.read)
			if err != nil {
				return nil, err
			}
			e := &embedder{tokenizer: loaded.Tokenizer, rules: rules, table: table}
			return dag.PerLongRow(e.run), nil
		},
	}, nil
}
