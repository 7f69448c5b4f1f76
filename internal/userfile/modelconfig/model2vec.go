package modelconfig

import (
	"context"
	"errors"
	"fmt"
)

// Model2Vec is what the config.json of a model2vec model says.
type Model2Vec struct {
	// MaxLength is the most tokens that are read of a text, or 0 for no limit.
	MaxLength int
	Normalize bool
}

// DefaultModel2Vec has the values that model2vec takes where the file is silent.
var DefaultModel2Vec = Model2Vec{MaxLength: 512}

var model2VecKeys = Keys{
	Followed: []string{"max_length", "normalize"},
	// These record how the table was made. seq_length is among them: model2vec never reads it.
	Harmless: []string{
		"_*", "model_type", "architectures", "tokenizer_name", "apply_pca", "apply_zipf", "sif_coefficient", "hidden_dim", "seq_length",
		"pooling", "embedding_dtype", "vocabulary_quantization", "head_config",
	},
}

// ReadModel2Vec reads a model2vec model's config.json, and reports whether the folder has that file.
func ReadModel2Vec(ctx context.Context, folder Folder) (_ Model2Vec, found bool, _ error) {
	file := struct {
		MaxLength *int `json:"max_length"` // which a null sets to nil
		Normalize bool `json:"normalize"`
		K1        any  `json:"k1"`
	}{MaxLength: new(DefaultModel2Vec.MaxLength)}
	found, err := folder.readChecked(ctx, File, model2VecKeys, &file)
	switch {
	case file.K1 != nil:
		return Model2Vec{}, found, errors.New(File + " sets k1, and model2vec's sparse models are not implemented")
	case err != nil:
		return Model2Vec{}, found, err
	case file.MaxLength == nil:
		return Model2Vec{Normalize: file.Normalize}, found, nil
	case *file.MaxLength < 1:
		return Model2Vec{}, found, fmt.Errorf("%s sets max_length to %d, expected null or at least 1", File, *file.MaxLength)
	}
	return Model2Vec{MaxLength: *file.MaxLength, Normalize: file.Normalize}, found, nil
}

// IsModel2Vec reports whether a folder of static embeddings was saved by model2vec. That library writes a config.json,
// and sentence-transformers a file of its own instead. Both write a modules.json.
func IsModel2Vec(ctx context.Context, folder Folder) (bool, error) {
	isSentence, err := folder.Read(ctx, sentenceFile)
	if err != nil || isSentence {
		return false, err
	}
	return folder.Read(ctx, File)
}
