package scaffold

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// readTable is the layout of a model that is only a table: one of model2vec, a StaticEmbedding or a SparseStaticEmbedding.
func readTable(ctx context.Context, root modelconfig.Folder, options Options) (*Config, error) {
	sentence, err := modelconfig.ReadRoute(ctx, root, options.route)
	var file struct {
		ModelType string `json:"model_type"`
		Head      any    `json:"head_config"`
	}
	// Where there is a table, its step says what is wrong with this file. For any other model, describe does.
	_, _ = root.Read(ctx, modelconfig.File, &file)
	if !sentence.Found && file.ModelType == "model2vec" { // whose first releases wrote no modules.json
		sentence.Table = modelconfig.StaticEmbedding
	}
	if sentence.Table == "" {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}

	b := builder{description: &description{Sentence: sentence}, encoder: root.In(sentence.EncoderPath), options: options}
	if err := errors.Join(b.checkTableOptions(), b.requireLayerWeights(ctx)); err != nil {
		return nil, err
	}
	if sentence.Table == modelconfig.SparseStaticEmbedding {
		return newConfig(nil, b.withPrompts("embed", "text", builder.tokenWeigher)), nil
	}
	isModel2Vec, err := modelconfig.IsModel2Vec(ctx, root)
	if err != nil || !isModel2Vec || sentence.BeyondPooling() != "" {
		return newConfig(nil, b.withPrompts("embed", "text", builder.staticEmbedder)), err
	}

	var notes []string
	if file.Head != nil {
		notes = append(notes, "The model has a trained head, which is not implemented. This gives the embedding that the head would take.")
	}
	return newConfig(notes, pairs("embed", b.model2Vec())), nil
}

// checkTableOptions refuses the flags that a table cannot follow.
func (b builder) checkTableOptions() error {
	own := "embed"
	if b.Table == modelconfig.SparseStaticEmbedding {
		own = "sparse"
	}
	switch {
	case b.options.Task != "" && b.options.Task != own:
		return fmt.Errorf("--task %s is not for a %s, which is a table and has no encoder", b.options.Task, b.Table)
	case b.options.Pooling != "":
		return fmt.Errorf("--pooling is not for a %s, which has its own", b.Table)
	}
	return nil
}

// model2Vec returns the ensemble of a folder that model2vec saved.
func (b builder) model2Vec() mapping {
	model := step("vector", "static", "model", b.encoder.Ref).
		with("like", "model2vec", "sentence-transformers also loads this folder, but keeps unknown tokens and cuts a text elsewhere.").
		withDisabled("max_length", 0, "A text past the model's limit is cut, and the reply says so under _rows. This reads it whole:")
	return ensemble(textInput, steps{model}, pairs("embedding", "vector.embedding"))
}

// staticEmbedder returns the ensemble of a StaticEmbedding, with the modules after it.
func (b builder) staticEmbedder() mapping {
	model := step("vector", "static", "model", b.encoder.Ref, "like", "sentence-transformers", "normalize", b.Normalize)
	after, vector := b.afterPooling("vector.embedding")
	return ensemble(textInput, slices.Concat(steps{model}, after), pairs("embedding", vector))
}
