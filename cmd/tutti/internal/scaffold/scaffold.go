// Package scaffold writes configs: a working one for a model, or a skeleton for a list of kinds.
package scaffold

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/tutti-gateway/tutti/configs/tuttifile"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/fetch/files"
	"github.com/tutti-gateway/tutti/internal/fetch/hub"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// Config is a config that is ready to be written.
type Config struct {
	// Notes say what was chosen for the user, or is left to them. YAML starts with them.
	Notes []string
	root  mapping
}

// Options are the surroundings of ForModel.
type Options struct {
	// Kinds are the kinds of step that the config is checked against.
	Kinds []dag.Kind
	// Dir is the folder where the config will be kept. Without it, a local model gets an absolute path.
	Dir string
	// Progress, if not nil, is told of downloads.
	Progress io.Writer
	// Pooling is a mode of the pool kind, for an embedding model whose files name none.
	Pooling string
	// IgnoreKeys is written as the ignore_keys of a transformer step.
	IgnoreKeys []string
	// IgnoreGenerationConfig is written as the ignore_generation_config of a generate step.
	IgnoreGenerationConfig bool
}

// ForModel returns a checked config that answers as transformers or sentence-transformers does with a model,
// which is hf://OWNER/NAME or a folder. It downloads no weights, and refuses a model that it cannot reproduce.
func ForModel(ctx context.Context, model string, options Options) (*Config, error) {
	ref, err := reference(model, options.Dir)
	if err != nil {
		return nil, err
	}
	finder := &files.Finder{Dir: options.Dir, Hub: hub.New(options.Progress), Sparing: true}
	if hub.IsRef(ref) {
		// A branch may move between the starts of two replicas.
		ref, err = finder.Hub.Pin(ctx, ref)
		if err != nil {
			return nil, err
		}
	}
	root := modelconfig.Folder{Files: finder, Ref: ref}
	d, err := describe(ctx, root, options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", model, err)
	}
	config := writer{description: d, encoder: root.In(d.EncoderPath), options: options}.config()
	err = config.check(ctx, options.Kinds, finder)
	if err != nil && d.head == textToText && strings.Contains(err.Error(), "ignore_generation_config") {
		return nil, fmt.Errorf("%w (--ignore-generation-config writes that key)", err)
	}
	if err != nil {
		return nil, err
	}
	return config, nil
}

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

// reference returns what a config in dir calls a model.
func reference(model, dir string) (string, error) {
	if hub.IsRef(model) {
		return model, nil
	}
	if info, err := os.Stat(model); err != nil || !info.IsDir() {
		if err != nil && repositoryName.MatchString(model) {
			return "", fmt.Errorf("there is no folder %s: for the model on the hub, write hf://%[1]s", model)
		}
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
	// Out of a folder that is a link, .. leads to two places, depending on how the config is reached.
	realBase, _ := filepath.EvalSymlinks(base) // a missing folder is reported when the file is written
	switch relative, err := filepath.Rel(base, target); {
	case err == nil && filepath.IsLocal(relative):
		return "./" + filepath.ToSlash(relative), nil
	case err == nil && realBase == base:
		return filepath.ToSlash(relative), nil
	default:
		return target, nil
	}
}
