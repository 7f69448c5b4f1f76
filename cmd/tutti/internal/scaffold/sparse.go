package scaffold

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// sparseTask pools the logits of a masked-language head, as SparseEncoder does.
var sparseTask = task{
	implied:   func(d *description) bool { return d.SparsePooling != "" },
	prepare:   (*description).prepareSparse,
	ensembles: func(b builder) mapping { return b.withPrompts("embed", "text", builder.sparseEmbedder) },
}

var sparseOutputs = pairs("indices", "vector.indices", "values", "vector.values")

func (d *description) prepareSparse(context.Context, modelconfig.Folder) error {
	d.head = modelconfig.Sparse
	if d.SparsePooling != "" {
		return nil
	}
	// sentence-transformers would make these sparse with new layers, whose weights are random.
	if d.Found {
		return errors.New("--task sparse needs a SpladePooling module or no modules.json, and the model has other modules")
	}
	if !strings.HasSuffix(d.Class(), "ForMaskedLM") {
		return fmt.Errorf("--task sparse is for a masked-language model, whose architecture ends in ForMaskedLM, and this one is %.80q",
			d.Class())
	}
	d.notes = append(d.notes, "The model's files name no pooling, so each word gets its largest weight, as in sentence-transformers. "+
		"Unless the model was trained to be sparse, most words will have one: set max_active_dims.")
	return nil
}

// sparseEmbedder returns the ensemble that gives a text its words' weights.
func (b builder) sparseEmbedder() mapping {
	model := b.modelSteps()
	if last := len(model) - 1; b.SparsePooling != "" {
		model[last] = append(model[last], pairs("sparse_pooling", b.SparsePooling, "sparse_activation", b.SparseActivation)...)
	}
	return ensemble(textInput, slices.Concat(b.textSteps(), model, steps{b.limitActive(step("vector", "sparsify"))}), sparseOutputs)
}

// tokenWeigher returns the ensemble of a SparseStaticEmbedding.
func (b builder) tokenWeigher() mapping {
	tokens := step("tokens", "tokenize", "tokenizer", b.encoder.Ref, "add_special_tokens", false)
	weights := step("vector", "token_weights", "model", b.encoder.Ref)
	return ensemble(textInput, steps{tokens, b.limitActive(weights)}, sparseOutputs)
}

func (b builder) limitActive(vector mapping) mapping {
	if b.MaxActive == 0 {
		return vector.withDisabled("max_active_dims", 256, "Keeps only the largest weights:")
	}
	return vector.with("max_active_dims", b.MaxActive, "")
}
