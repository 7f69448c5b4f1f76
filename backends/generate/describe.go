package generate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/backends/generate/internal/decode"
	"github.com/tutti-gateway/tutti/backends/generate/internal/t5"
	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/internal/modelconfig"
)

// An architecture is a model's config.json, checked.
type architecture interface {
	Vocabulary() int
	Open(context.Context, *engine.Runtime, checkpoint.Folder, decode.Setup) (decode.Model, error)
}

// architectures read a config.json, by its model_type.
var architectures = map[string]func(path string) (architecture, error){
	"t5":  readT5,
	"mt5": readT5,
}

func readT5(path string) (architecture, error) { return t5.ReadConfig(path) }

const generationFile = "generation_config.json"

// unimplemented are the settings of config.json that change the model itself.
var unimplemented = map[string]string{"pruned_heads": "{}", "quantization_config": "null", "auto_map": "null"}

// rules change which token transformers takes, even when it is greedy. Each has the value that turns it off.
var rules = map[string]string{
	"repetition_penalty": "1", "encoder_repetition_penalty": "1", "no_repeat_ngram_size": "0", "encoder_no_repeat_ngram_size": "0",
	"min_length": "0", "min_new_tokens": "0", "guidance_scale": "1", "exponential_decay_length_penalty": "null",
	"forced_bos_token_id": "null", "forced_eos_token_id": "null", "forced_decoder_ids": "[]", "sequence_bias": "[]",
	"bad_words_ids": "[]", "suppress_tokens": "[]", "begin_suppress_tokens": "[]", "stop_strings": "[]", "watermarking_config": "null",
}

// A description is what a model's small files say.
type description struct {
	architecture
	start int32
	ends  []int32
}

func describe(ctx context.Context, folder checkpoint.Folder, ignoreRules bool) (*description, error) {
	var (
		d      description
		common modelconfig.Common
		model  map[string]any
	)
	err := folder.ReadConfig(ctx, func(path string) (err error) {
		if err := cmp.Or(modelconfig.Read(path, &common), modelconfig.Read(path, &model)); err != nil {
			return err
		}
		read := architectures[common.ModelType]
		if read == nil {
			return fmt.Errorf("the architecture %.80q (model_type %.40q) is not implemented: the generate kind runs %s. "+
				"Serve other models on Triton, and call them from a step of kind triton",
				common.Class(), common.ModelType, strings.Join(slices.Sorted(maps.Keys(architectures)), ", "))
		}
		d.architecture, err = read(path)
		return cmp.Or(err, onlyAt(unimplemented, modelconfig.File, model))
	})
	if err != nil {
		return nil, err
	}

	// As in transformers, config.json has a say in generation only where there is no file for that.
	var generation map[string]any
	file := generationFile
	err = folder.Read(ctx, file, func(path string) error { return modelconfig.Read(path, &generation) })
	if errors.Is(err, fs.ErrNotExist) {
		file, generation = modelconfig.File, model
	} else if err != nil {
		return nil, err
	}
	if err := onlyAt(rules, file, generation); err != nil && !ignoreRules {
		return nil, fmt.Errorf("%w: to generate without it, set ignore_generation_config: true", err)
	}
	starts, err := d.tokens("decoder_start_token_id", 0, generation, model)
	if err != nil {
		return nil, err
	}
	d.start = starts[0]
	d.ends, err = d.tokens("eos_token_id", 1, generation, model)
	return &d, err
}

// onlyAt refuses a file that has any of some keys at another value than the one given.
func onlyAt(allowed map[string]string, file string, values map[string]any) error {
	for _, key := range slices.Sorted(maps.Keys(allowed)) {
		value, _ := json.Marshal(values[key]) // it came from JSON
		if values[key] != nil && string(value) != allowed[key] {
			return fmt.Errorf("%s sets %s to %.80s, which is not implemented", file, key, value)
		}
	}
	return nil
}

// tokens reads a token's id, or a list of them, from the first file that has the key.
func (d *description) tokens(key string, otherwise int32, files ...map[string]any) (ids []int32, err error) {
	at := slices.IndexFunc(files, func(file map[string]any) bool { return file[key] != nil })
	if at < 0 {
		return []int32{otherwise}, nil
	}
	items, _ := files[at][key].([]any)
	if len(items) == 0 {
		items = []any{files[at][key]}
	}
	for _, item := range items {
		id, err := integer(item, 0, d.Vocabulary()-1)
		if err != nil {
			return nil, fmt.Errorf("%s %w", key, err)
		}
		ids = append(ids, int32(id))
	}
	return ids, nil
}
