package generate

import (
	"cmp"
	"context"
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
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// An architecture is a model's config.json, checked.
type architecture interface {
	Vocabulary() int
	// Keys sorts the keys of the file, apart from those for generation.
	Keys() modelconfig.Keys
	Open(context.Context, *engine.Runtime, checkpoint.Folder, decode.Setup) (decode.Model, error)
}

// architectures read a config.json, by its model_type.
var architectures = map[string]func(path string) (architecture, error){
	"t5":  readT5,
	"mt5": readT5,
}

func readT5(path string) (architecture, error) { return t5.ReadConfig(path) }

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
		if err != nil {
			return err
		}
		return d.Keys().With(leftToGeneration).Check(modelconfig.File, model)
	})
	if err != nil {
		return nil, err
	}

	// As in transformers, config.json has a say in generation only where there is no file for that.
	var (
		generation map[string]any
		others     modelconfig.Keys
	)
	file := generationFile
	err = folder.Read(ctx, file, func(path string) error { return modelconfig.Read(path, &generation) })
	if errors.Is(err, fs.ErrNotExist) {
		file = modelconfig.File
		generation = model
		others = d.Keys()
	} else if err != nil {
		return nil, err
	}
	if !ignoreRules {
		if err := checkRules(file, generation, others); err != nil {
			return nil, err
		}
	}
	return &d, d.readTokens(generation, model)
}
