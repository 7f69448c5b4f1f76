package generate

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/models"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// A description is what a model's config.json and generation_config.json say.
type description struct {
	*models.Generator
	startToken int32
	endTokens  []int32
}

// describe reads those two files. ignoreRules lets them ask for rules of generation that are not implemented.
func describe(ctx context.Context, folder checkpoint.Folder, ignoreRules bool) (*description, error) {
	var d description
	var model map[string]any
	err := folder.ReadConfig(ctx, func(path string) (err error) {
		d.Generator, err = models.ReadGenerator(path)
		if err != nil {
			return err
		}
		if err := modelconfig.Read(path, &model); err != nil {
			return err
		}
		return d.Keys.With(leftToGeneration).Check(modelconfig.File, model)
	})
	if err != nil {
		return nil, err
	}

	var generation map[string]any
	var otherKeys modelconfig.Keys
	file := generationFile
	err = folder.Read(ctx, file, func(path string) error { return modelconfig.Read(path, &generation) })
	switch {
	case errors.Is(err, fs.ErrNotExist): // as in transformers, only then does config.json have a say in generation
		file = modelconfig.File
		generation = model
		otherKeys = d.Keys
	case err != nil:
		return nil, err
	}

	if !ignoreRules {
		if err := checkRules(file, generation, otherKeys); err != nil {
			return nil, err
		}
	}
	return &d, d.readTokens(generation, model)
}

// readTokens finds the tokens that start and end an answer. generation is the file that has the settings for generation.
func (d *description) readTokens(generation, model map[string]any) error {
	startKey := "decoder_start_token_id"
	if generation[startKey] == nil && generation["bos_token_id"] != nil {
		startKey = "bos_token_id"
	}
	starts, err := d.tokenIDs(startKey, 0, generation, model)
	if err != nil {
		return err
	}
	if len(starts) > 1 { // which transformers takes as one for each row of a batch
		return fmt.Errorf("%s has %d tokens, expected one", startKey, len(starts))
	}
	d.startToken = starts[0]

	d.endTokens, err = d.tokenIDs("eos_token_id", 1, generation, model)
	return err
}

// tokenIDs reads a token's id, or a list of them, from the first file that has the key.
func (d *description) tokenIDs(key string, otherwise int32, files ...map[string]any) (ids []int32, err error) {
	at := slices.IndexFunc(files, func(file map[string]any) bool { return file[key] != nil })
	if at < 0 {
		return []int32{otherwise}, nil
	}
	items, _ := files[at][key].([]any)
	if len(items) == 0 {
		items = []any{files[at][key]}
	}
	for _, item := range items {
		id, err := parseInteger(item, 0, d.Vocabulary-1)
		if err != nil {
			return nil, fmt.Errorf("%s %w", key, err)
		}
		ids = append(ids, int32(id))
	}
	return ids, nil
}
