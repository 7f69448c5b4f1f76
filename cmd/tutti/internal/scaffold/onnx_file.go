package scaffold

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/internal/fetch/files"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
	"github.com/tutti-gateway/tutti/tensor"
)

func isONNX(ref string) bool { return strings.EqualFold(path.Ext(ref), ".onnx") }

// readONNXFile returns the config for a lone ONNX file. One that takes tokens or pixels, and lies with the files that say
// how to make those, gets the config of its folder.
func readONNXFile(ctx context.Context, file modelconfig.Folder, options Options) (*Config, error) {
	model, err := onnx.Inspect(ctx, file.Files, file.Ref)
	if err != nil {
		return nil, err
	}
	takesTokens := slices.ContainsFunc(model.Inputs, func(input batch.Tensor) bool { return tokenInputs[input.Name] == inputIDs })
	takesPixels := slices.ContainsFunc(model.Inputs, func(input batch.Tensor) bool { return input.Name == pixelValues })
	hasOtherInput := slices.ContainsFunc(model.Inputs, isOtherInput)
	marks := []string{"tokenizer.json", "vocab.txt", "tokenizer_config.json"}
	switch {
	case takesPixels && len(model.Inputs) == 1:
		marks = []string{modelconfig.File}
	case !takesTokens || hasOtherInput || len(options.Columns) > 0:
		return tensorConfig(file.Ref, model, options)
	}

	root, name, err := findHome(ctx, file, marks...)
	switch {
	case err != nil:
		return nil, err
	case name == "" && takesPixels:
		return tensorConfig(file.Ref, model, options)
	case name == "":
		return tensorConfig(file.Ref, model, options, "The model takes token ids. For a config that takes text, "+
			"put its tokenizer.json and config.json beside it, and run this command again.")
	}

	options.exportFile = name
	config, err := readRoutes(ctx, root, options)
	if takesPixels && err != nil && dag.CodeOf(err) != dag.Unavailable || needsTensors(err) {
		return tensorConfig(file.Ref, model, options, fmt.Sprintf("The config takes the model's own tensors: %v.", err))
	}
	return config, err
}

// isOtherInput reports whether a model needs an input that no text model has.
func isOtherInput(input batch.Tensor) bool {
	return !input.Optional && tokenInputs[input.Name] == "" && input.Name != positionIDs && !isCacheInput(input.Name)
}

// findHome returns the folder that has one of some files, and the ONNX file's path within it, or "" if there is none.
// The folder above one named onnx comes first, since an exporter's copies of its files lack the pooling and the prompts.
func findHome(ctx context.Context, file modelconfig.Folder, marks ...string) (_ modelconfig.Folder, name string, _ error) {
	ref := file.Ref
	if !files.IsRemote(ref) && path.Dir(ref) == "." { // only the whole path tells what the config's own folder is called
		local, _ := file.Files.Path(ctx, ref) // the file has been read
		whole, _ := filepath.Abs(local)
		if filepath.Base(filepath.Dir(whole)) == "onnx" {
			ref = whole
		}
	}
	folder, name := splitFile(ref)
	above, inner := splitFile(folder)
	homes := [][2]string{{folder, name}}
	if inner == "onnx" {
		homes = slices.Insert(homes, 0, [2]string{above, "onnx/" + name})
	}
	for _, home := range homes {
		root := modelconfig.Folder{Files: file.Files, Ref: home[0]}
		mark, err := root.First(ctx, marks...)
		if mark != "" || err != nil {
			return root, home[1], err
		}
	}
	return file, "", nil
}

// guessFromExport stands in for a missing config.json: the export's outputs tell its head.
func (d *description) guessFromExport(ctx context.Context, encoder modelconfig.Folder, file string) error {
	e, err := readExport(ctx, encoder, file)
	if err != nil {
		return err
	}
	d.Vocabulary = tensor.Variable
	d.notes = append(d.notes, "There is no config.json, so the file's outputs tell what the model is for, and any labels are numbered.")
	for _, output := range e.Outputs {
		shape := output.Type().Shape
		switch {
		case output.Name == startLogits:
			d.Architectures = []string{"ForQuestionAnswering"}
			return nil
		case output.Name == logits && len(shape) == 2 && shape[1] > 0:
			d.Architectures = []string{"ForSequenceClassification"}
			d.LabelCount = &shape[1]
			return nil
		case output.Name == logits: // for each token, which needs labels that say where an entity begins
			return fmt.Errorf("only a %s tells what its logits stand for: put the model's beside it", modelconfig.File)
		}
	}
	if !e.pools() && !e.gives(hiddenState) && !e.gives(tokenVectors) {
		return errors.New("the names of its outputs do not tell what the model is for: put its config.json beside it")
	}
	return nil
}
