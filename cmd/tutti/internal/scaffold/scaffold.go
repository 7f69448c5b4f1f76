// Package scaffold writes configs: a working one for a model, or a skeleton for a list of kinds.
//
// Start at ForModel. It has describe read the model's small files into a description (describe*.go), has a builder
// turn that into ensembles (build*.go), and compiles the result to check it. Skeleton needs only the kinds.
// Both give a Config, which is an ordered tree with comments (tree.go) that prints as YAML or JSON.
package scaffold

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tutti-gateway/tutti/configs/tuttifile"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/fetch/files"
	"github.com/tutti-gateway/tutti/internal/fetch/hub"
	"github.com/tutti-gateway/tutti/internal/fetch/s3"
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
	// IgnoreKeys is written as the ignore_keys of a transformer step.
	IgnoreKeys []string
	// IgnoreGenerationConfig is written as the ignore_generation_config of a generate step.
	IgnoreGenerationConfig bool

	// route is the route of a Router module that is being read, or empty for the default one.
	route string
}

// ForModel returns a checked config that answers as transformers or sentence-transformers does with a model,
// which is hf://OWNER/NAME, or a folder here or in a bucket. It downloads no weights, and refuses a model that it cannot reproduce.
func ForModel(ctx context.Context, model string, options Options) (*Config, error) {
	if err := checkTask(options.Task); err != nil {
		return nil, err
	}
	ref, err := modelRef(model, options.Dir)
	if err != nil {
		return nil, err
	}
	finder := &files.Finder{Dir: options.Dir, Hub: hub.New(options.Progress), Sparing: true, Progress: options.Progress}
	defer finder.Close()
	if hub.IsRef(ref) {
		// A branch may move between the starts of two replicas.
		ref, err = finder.Hub.Pin(ctx, ref)
		if err != nil {
			return nil, err
		}
	}

	config, err := readRoutes(ctx, modelconfig.Folder{Files: finder, Ref: ref}, options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", model, err)
	}
	err = config.check(ctx, options.Kinds, finder)
	if err != nil && strings.Contains(err.Error(), "ignore_generation_config") {
		return nil, fmt.Errorf("%w (--ignore-generation-config writes that key)", err)
	}
	if err != nil {
		return nil, err
	}
	return config, nil
}

// A layout is one way to save a model. It returns the config for the model at root, or nil if that is saved in another way.
type layout func(ctx context.Context, root modelconfig.Folder, options Options) (*Config, error)

// layouts are tried in order, before the layout of transformers.
var layouts = []layout{}

// readModel returns a config that is not yet checked.
func readModel(ctx context.Context, root modelconfig.Folder, options Options) (*Config, error) {
	for _, layout := range layouts {
		config, err := layout(ctx, root, options)
		if config != nil || err != nil {
			return config, err
		}
	}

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
	var errs []error
	for _, fault := range faults { // without their lines, in a file that nobody will see
		errs = append(errs, errors.New(fault.Message))
	}
	return errors.Join(errs...)
}

// repositoryName matches OWNER/NAME.
var repositoryName = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*$`)

// modelRef returns the reference by which a config in dir names a model.
func modelRef(model, dir string) (string, error) {
	if hub.IsRef(model) {
		return model, nil
	}
	if s3.IsRef(model) {
		return model, s3.Check(model)
	}
	info, err := os.Stat(model)
	if err != nil && repositoryName.MatchString(model) {
		return "", fmt.Errorf("there is no folder %s: for the model on the hub, write hf://%[1]s", model)
	}
	if err != nil || !info.IsDir() {
		return "", fmt.Errorf("%q is not a folder: expected a model's folder or hf://OWNER/NAME", model)
	}

	target, err := filepath.Abs(model)
	if err != nil || dir == "" {
		return target, err
	}
	base, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return pathFrom(base, target), nil
}

// pathFrom returns target relative to base where that is unambiguous, and otherwise as it is. Both are absolute.
func pathFrom(base, target string) string {
	relative, err := filepath.Rel(base, target)
	if err != nil {
		return target
	}
	if filepath.IsLocal(relative) {
		return "./" + filepath.ToSlash(relative)
	}
	// Out of a folder that is a link, .. leads to two places, depending on how the config is reached.
	realBase, _ := filepath.EvalSymlinks(base) // a missing folder is reported when the file is written
	if realBase != base {
		return target
	}
	return filepath.ToSlash(relative)
}
