// Package scaffold writes configs: a working one for a model, or a skeleton for a list of kinds.
//
// Start at ForModel. It has describe read the model's small files into a description (describe*.go), has a builder
// turn that into ensembles (build*.go), and compiles the result to check it.
// A lone ONNX file goes through onnx_*.go. Skeleton needs only the kinds.
// Both give a Config, which is an ordered tree with comments (tree.go) that prints as YAML or JSON.
package scaffold

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/tutti-gateway/tutti/configs/tuttifile"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/fetch/files"
	"github.com/tutti-gateway/tutti/internal/fetch/hub"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// Config is a config that is ready to be written.
type Config struct {
	// Notes say what was chosen for the user, or is left to them. The YAML starts with them, as comments.
	Notes []string
	root  mapping
}

// Options are what ForModel needs besides the model.
type Options struct {
	// Kinds are the kinds of step that the config is checked against.
	Kinds []dag.Kind
	// Dir is the folder where the config will be kept. Without it, a local model gets an absolute path.
	Dir string
	// Progress, if not nil, is told of downloads.
	Progress io.Writer
	// Task, if not empty, is one of Tasks. Without it, the model's files say what the model is for.
	Task string
	// Pooling is a mode of the pool kind, for an embedding model whose files name none.
	Pooling string
	// Columns name the values of a lone ONNX file's one list, so that each is an input.
	Columns []string
	// IgnoreKeys is written as the ignore_keys of a transformer step.
	IgnoreKeys []string
	// IgnoreGenerationConfig is written as the ignore_generation_config of a generate step.
	IgnoreGenerationConfig bool

	// route is the route of a Router module that is being read, or empty for the default one.
	route string

	// model is what the user calls the model's folder, for the commands in a refusal.
	model string
	// exportFile is the ONNX file that the user named, as a path within the encoder's folder, or empty.
	exportFile string
}

// flags returns those of the options that must be passed again when a refusal has been dealt with.
func (o Options) flags() (flags []string) {
	if o.Task != "" {
		flags = append(flags, "--task", o.Task)
	}
	if o.Pooling != "" {
		flags = append(flags, "--pooling", o.Pooling)
	}
	if len(o.IgnoreKeys) > 0 {
		flags = append(flags, "--ignore-keys", strings.Join(o.IgnoreKeys, ","))
	}
	return flags
}

// ForModel returns a checked config that answers as transformers or sentence-transformers does with a model,
// which is hf://OWNER/NAME, or a folder or an ONNX file here or in a bucket. It downloads no weights, and refuses a model
// that it cannot reproduce.
func ForModel(ctx context.Context, model string, options Options) (*Config, error) {
	if err := cmp.Or(checkTask(options.Task), checkPooling(options)); err != nil {
		return nil, err
	}
	finder := &files.Finder{Dir: options.Dir, Hub: hub.New(options.Progress), Sparing: true, Progress: options.Progress}
	defer finder.Close()
	ref, isFile, err := locate(ctx, model, finder)
	if err != nil {
		return nil, err
	}

	read := readRoutes
	if isFile {
		read = readONNXFile
	} else if len(options.Columns) > 0 {
		return nil, errors.New("--columns is for an .onnx file that takes one list of features, and " + model + " is a folder")
	}
	options.model = model
	config, err := read(ctx, modelconfig.Folder{Files: finder, Ref: ref}, options)
	if needsTensors(err) {
		err = offerTensors(ctx, err, modelconfig.Folder{Files: finder, Ref: ref}, model)
	}
	if err == nil {
		err = config.check(ctx, options.Kinds, finder)
	}
	if err != nil {
		return nil, nameModel(err, model, ref)
	}
	return config, nil
}

// A layout is one way to save a model. It returns the config for the model at root, or nil if that is saved in another way.
type layout func(ctx context.Context, root modelconfig.Folder, options Options) (*Config, error)

// layouts are tried in order, before the layout of transformers.
var layouts = []layout{readTable}

// readModel returns a config that is not yet checked.
func readModel(ctx context.Context, root modelconfig.Folder, options Options) (*Config, error) {
	for _, layout := range layouts {
		config, err := layout(ctx, root, options)
		if config != nil || err != nil {
			return config, err
		}
	}
	return readTransformers(ctx, root, options)
}

// readTransformers reads the layout of transformers and sentence-transformers.
func readTransformers(ctx context.Context, root modelconfig.Folder, options Options) (*Config, error) {
	described, err := describe(ctx, root, options)
	if err != nil {
		return nil, err
	}
	b := builder{description: described, encoder: root.In(described.EncoderPath), options: options}
	if b.task.ensembles != nil {
		return newConfig(b.notes, b.task.ensembles(b)), nil
	}
	return b.config(), nil
}

// newConfig returns the config of some ensembles, of which the first is the default.
func newConfig(notes []string, ensembles mapping) *Config {
	root := pairs("version", 1)
	if len(ensembles) > 1 {
		root = root.with("default", ensembles[0].key, "")
	}
	return &Config{Notes: notes, root: root.with("ensembles", ensembles, "")}
}

// check compiles the config, and returns its faults.
func (c *Config) check(ctx context.Context, kinds []dag.Kind, finder dag.Files) error {
	set, _, faults := tuttifile.Compile(ctx, "config.json", c.JSON(), kinds, dag.Options{Files: finder})
	if set != nil {
		return set.Close()
	}
	return rewordFaults(faults)
}
