package modelconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
)

const (
	fillMask = "fill-mask"
	// sparseEmbedding is a sentenceEmbedding to the library. No module is implemented that takes one.
	sparseEmbedding feature = "a sparse embedding"
)

// SparseSettings are what the files of a sparse embedder say. They are zero for any other model.
type SparseSettings struct {
	// SparsePooling and SparseActivation are those of a SpladePooling module, or empty if there is none.
	SparsePooling, SparseActivation string
	// MaxActive, if not 0, is how many of the largest weights are kept.
	MaxActive int
}

// A Table is the class of a first module that has an entry for each token, and no encoder.
type Table string

// The tables.
const (
	StaticEmbedding       Table = "StaticEmbedding"
	SparseStaticEmbedding Table = "SparseStaticEmbedding"
)

var (
	spladeKeys = Keys{
		Followed: []string{"pooling_strategy", "activation_function"},
		Harmless: []string{"embedding_dimension", "word_embedding_dimension", "chunk_size"},
	}
	sparseTableKeys = Keys{Harmless: []string{"frozen"}}
)

// readTable reads a module whose only files are its tokenizer and its weights.
func (s *Sentence) readTable(ctx context.Context, m module) error {
	s.Table = Table(m.class())
	if m.Path != "." { // as model2vec spells the model's own folder
		s.EncoderPath = m.Path
	}
	if s.Table == StaticEmbedding {
		return nil
	}
	_, err := s.Root.readChecked(ctx, m.file(), sparseTableKeys)
	return err
}

// readMaskedTransformer reads the module that had the task fill-mask before the Transformer module took one.
func (s *Sentence) readMaskedTransformer(ctx context.Context, m module) error {
	err := s.readTransformer(ctx, m)
	if s.task == featureExtraction {
		s.task = fillMask
	}
	return err
}

func (s *Sentence) readSplade(ctx context.Context, m module) error {
	var settings struct {
		Pooling    string `json:"pooling_strategy"`
		Activation string `json:"activation_function"`
	}
	if _, err := s.Root.readChecked(ctx, m.file(), spladeKeys, &settings); err != nil {
		return err
	}
	s.SparsePooling = cmp.Or(settings.Pooling, "max")
	s.SparseActivation = cmp.Or(settings.Activation, "relu")
	switch {
	case s.task != fillMask:
		return errors.New("it is implemented only after a Transformer whose transformer_task is " + fillMask)
	case s.SparsePooling != "max" && s.SparsePooling != "sum":
		return fmt.Errorf("%s sets pooling_strategy to %.40q, expected max or sum", m.file(), s.SparsePooling)
	case s.SparseActivation != "relu" && s.SparseActivation != "log1p_relu":
		return fmt.Errorf("%s sets activation_function to %.40q, expected relu or log1p_relu", m.file(), s.SparseActivation)
	}
	return nil
}

// checkSparse refuses a model that is sparse only in part. modelType and maxActive are from sentenceFile.
func (s *Sentence) checkSparse(modelType string, maxActive *int) error {
	isSparse := s.gives == sparseEmbedding
	switch {
	case !isSparse && s.task == fillMask:
		return fmt.Errorf("a Transformer whose transformer_task is %s is implemented only before a SpladePooling module", fillMask)
	case !isSparse && modelType == "SparseEncoder":
		return fmt.Errorf("%s sets model_type to SparseEncoder, which is implemented only for SpladePooling and SparseStaticEmbedding",
			sentenceFile)
	case isSparse && s.TruncateDim > 0:
		return fmt.Errorf("%s sets truncate_dim, which is not implemented for a sparse model", sentenceFile)
	case !isSparse || maxActive == nil:
		return nil
	case *maxActive < 1:
		return fmt.Errorf("%s sets max_active_dims to %d, expected at least 1", sentenceFile, *maxActive)
	}
	s.MaxActive = *maxActive
	return nil
}
