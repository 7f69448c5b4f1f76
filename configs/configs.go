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
}

// Config is a compiled config.
type Config struct {
	*dag.Set
	// Default names the ensemble that answers when none is asked for. It is empty if the config leaves that open.
	Default  string
	Warnings dag.Faults

	name    string
	data    []byte
	options Options
}

// Load compiles the config at a path, or the embedded example if the path is empty.
// What is wrong in its content comes as one error of type dag.Faults.
func Load(ctx context.Context, path string, options Options) (*Config, error) {
	name, data, err := read(path)
	if err != nil {
		return nil, err
	}
	return (&Config{name: name, data: data, options: options}).Recompile(ctx)
}

// Recompile compiles the same text again, as a new config. That settles the steps whose servers have come since.
func (c *Config) Recompile(ctx context.Context) (*Config, error) {
	next := &Config{name: c.name, data: c.data, options: c.options}
	finder := &files.Finder{Dir: filepath.Dir(c.name), Hub: hub.New(c.options.Progress), Sparing: c.options.CheckOnly}
	next.Set, next.Default, next.Warnings = tuttifile.Compile(ctx, c.name, c.data, c.options.Kinds, dag.Options{Files: finder, Lenient: c.options.CheckOnly})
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
