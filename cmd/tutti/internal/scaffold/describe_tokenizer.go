package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

const (
	// defaultInputTokens and maxInputTokens are the default and the largest max_input_tokens of the generate kind.
	defaultInputTokens = 512
	maxInputTokens     = 16384
	// maxRealLimit is the largest limit on tokens that is believed. A tokenizer with no limit says 1e30.
	maxRealLimit = 1 << 20
)

// refuseTextProcessor refuses a folder that names a class for sentence-transformers to use in place of the tokenizer.
func refuseTextProcessor(ctx context.Context, encoder modelconfig.Folder) error {
	for _, file := range []string{wholeProcessorFile, imageProcessorFile} {
		var settings map[string]any
		if _, err := encoder.Read(ctx, file, &settings); err != nil {
			return err
		}
		for _, key := range []string{"processor_class", "auto_map"} {
			if settings[key] != nil {
				return fmt.Errorf("%s sets %s, and for a text model only a tokenizer is implemented", file, key)
			}
		}
	}
	return nil
}

// readTokenizer reads the settings that shape the config. The tokenize kind checks the other keys of these files.
func (d *description) readTokenizer(ctx context.Context, encoder modelconfig.Folder) error {
	var settings struct {
		Limit      float64 `json:"model_max_length"`
		OldLimit   float64 `json:"max_len"`
		Truncation string  `json:"truncation_side"`
		Padding    string  `json:"padding_side"`
	}
	var tokenizer struct {
		Model struct {
			Continuation string `json:"continuing_subword_prefix"`
		} `json:"model"`
	}
	if _, err := encoder.Read(ctx, "tokenizer_config.json", &settings); err != nil {
		return err
	}
	found, err := encoder.Read(ctx, "tokenizer.json", &tokenizer)
	if err != nil {
		return err
	}
	d.wordPiece = tokenizer.Model.Continuation != ""
	if !found {
		vocabulary, err := encoder.First(ctx, "vocab.txt", "spm.model")
		if err != nil {
			return err
		}
		d.wordPiece = vocabulary != "spm.model"
	}

	d.keepsEnd = settings.Truncation == "left"
	d.maxTokens = d.tokenLimit(cmp.Or(float64(d.MaxLength), settings.Limit, settings.OldLimit))
	usesLeftSide := d.keepsEnd || settings.Padding == "left"
	if d.head == modelconfig.QuestionAnswering && usesLeftSide {
		return errors.New(`tokenizer_config.json sets truncation_side or padding_side to "left", ` +
			"which is not implemented for question answering")
	}
	return nil
}

// tokenLimit returns the limit that the files ask for, if the model can take it, and otherwise the model's default.
func (d *description) tokenLimit(asked float64) int {
	usual := d.MaxTokens()
	most := usual
	noPositionTable := d.MaxPositions == nil || *d.MaxPositions < 0
	switch {
	case d.head == textToText:
		// Positions are relative, so only the tokenizer knows what length the model was trained on.
		usual = defaultInputTokens
		most = maxInputTokens
	case d.export != nil && noPositionTable:
		usual = max(usual, defaultInputTokens)
		most = maxRealLimit
	case d.MaxLength != 0 || d.answersAsAPipeline(): // sentence-transformers holds a tokenizer's own limit to the usual
		most = d.MostTokens()
	}
	if asked > 0 && asked <= float64(most) {
		return int(asked)
	}
	return usual
}

// answersAsAPipeline reports whether the model is held to a pipeline of transformers, and not to sentence-transformers.
func (d *description) answersAsAPipeline() bool {
	return len(d.labels) > 1 && !d.CrossEncoder || d.head == modelconfig.QuestionAnswering
}
