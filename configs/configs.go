// Package configs reads a config, in whichever format it has, and compiles it to plans.
package configs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/tutti-gateway/tutti/configs/examples"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/files"
	"github.com/tutti-gateway/tutti/internal/hub"
	"github.com/tutti-gateway/tutti/internal/textfile"
	"github.com/tutti-gateway/tutti/internal/tuttifile"
)

const maxFileSize = 8 << 20

// Options say how a config is loaded.
type Options struct {
	// Kinds are the kinds of step that it may use.
	Kinds []dag.Kind
	// Progress, if not nil, is told of downloads.
	Progress io.Writer
	// CheckOnly downloads no weights, and goes on with a warning where the hub cannot be reached.
	// The plans are then not to be opened.
	CheckOnly bool
	// Repository says how a Triton repository is read.
	Repository RepositoryOptions
}

// Config is a compiled config.
type Config struct {
	*dag.Set
	// Default names the ensemble that answers when none is asked for. It is empty if the config leaves that open.
	Default  string
	Warnings dag.Faults

	path, name string
	data       []byte
	options    Options
}

// Load compiles the config at a path, or the embedded example if the path is empty.
// What is wrong in its content comes as one error of type dag.Faults.
func Load(ctx context.Context, path string, options Options) (*Config, error) {
	name, data, err := read(path)
	if err != nil {
		return nil, err
	}
	return (&Config{path: path, name: name, data: data, options: options}).Recompile(ctx)
}

// Reload reads the config's files again, as a new config. What has not changed is shared with this one.
func (c *Config) Reload(ctx context.Context) (_ *Config, err error) {
	next := *c
	if next.name, next.data, err = read(c.path); err != nil {
		return nil, err
	}
	return next.Recompile(ctx)
}

// Sources returns the local paths in which a change calls for a Reload.
func (c *Config) Sources() []string {
	if c.path == "" {
		return c.Files()
	}
	return append(c.Files(), c.path)
}

// OpenAll opens the plans that are to be served.
func (c *Config) OpenAll(ctx context.Context) error { return c.Open(ctx, c.Plans()...) }

// Recompile compiles the same text again, as a new config. That settles the steps whose servers have come since.
func (c *Config) Recompile(ctx context.Context) (*Config, error) {
	next := &Config{path: c.path, name: c.name, data: c.data, options: c.options}
	finder := &files.Finder{Dir: filepath.Dir(c.name), Hub: hub.New(c.options.Progress), Sparing: c.options.CheckOnly}
	options := dag.Options{Files: finder, Lenient: c.options.CheckOnly, Previous: c.Set}
	next.Set, next.Default, next.Warnings = tuttifile.Compile(ctx, c.name, c.data, c.options.Kinds, options)
	if err := next.Warnings.Err(); err != nil {
		return nil, err
	}
	return next, nil
}

func read(path string) (name string, data []byte, err error) {
	if path == "" {
		data, err = fs.ReadFile(examples.Files, examples.Default)
		return examples.Default, data, err
	}
	switch info, err := os.Stat(path); {
	case err != nil:
		return "", nil, fmt.Errorf("%s: %w", path, errors.Unwrap(err))
	case info.IsDir():
		return "", nil, fmt.Errorf("%s is a folder, and Triton model repositories are not supported yet: name a YAML or JSON file", path)
	}
	data, err = textfile.Read(path, maxFileSize)
	return path, data, err
}

// Choose returns the plan of an ensemble, or the default one if the name is empty.
func (c *Config) Choose(name string) (*dag.Plan, error) {
	if name = cmp.Or(name, c.Default); name != "" {
		return c.Plan(name)
	}
	var names []string
	for _, plan := range c.Plans() {
		names = append(names, plan.Name())
	}
	return nil, dag.Errorf(dag.NotFound, "the config has no default ensemble, so name one of: %s", strings.Join(names, ", "))
}
