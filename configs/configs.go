// Package configs reads a config, in whichever format it has, compiles it to plans, and gives each plan an
// endpoint for doors to serve. Start at Load. A new format is a reader in formats.go.
package configs

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/configs/konduitfile"
	"github.com/tutti-gateway/tutti/configs/repository"
	"github.com/tutti-gateway/tutti/configs/tuttifile"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/residency"
	"github.com/tutti-gateway/tutti/internal/fetch/files"
	"github.com/tutti-gateway/tutti/internal/fetch/hub"
	"github.com/tutti-gateway/tutti/internal/fetch/s3"
	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
)

// textName stands for the file in the faults of Options.Text.
const textName = "--config"

// example runs when no config is named.
//
//go:embed examples/triage.yaml
var example string

// Options say how a config is loaded.
type Options struct {
	// Kinds are the kinds of step that the config may use.
	Kinds []dag.Kind
	// Progress, if not nil, is told of downloads.
	Progress io.Writer
	// CheckOnly downloads no weights, and goes on with a warning where the hub or a bucket cannot be reached.
	// The plans are then not to be opened.
	CheckOnly bool
	// Text, if not empty, is the config that an empty path stands for.
	Text string
	// Repository says how a Triton repository is read.
	Repository RepositoryOptions
	// Models, if not nil, loads the models on demand, for this config and those that follow it.
	Models *residency.Manager
}

// Config is a compiled config. Its plans run once OpenAll or Open has loaded them, and it must be closed.
// A gateway.Service that is started with it does both.
type Config struct {
	*dag.Set
	// Default names the ensemble that answers when none is asked for. It is empty if the config leaves that open.
	Default  string
	Warnings dag.Faults
	// Konduit is nil unless the config is one of Konduit Serving.
	Konduit *konduitfile.Server

	endpoints map[*dag.Plan]*endpoint.Endpoint
	finder    *files.Finder

	path    string // as Load was given it
	name    string // of the text, in faults
	data    []byte // the text
	options Options
	// firstKonduit is Konduit as it was before any reload, which is what the server's listeners were opened with.
	firstKonduit *konduitfile.Server

	repository *repository.Repository // nil unless the config has one
	control    *repository.Control    // nil unless its models are under explicit control
	// previous is the repository of the config that this one replaces. It is kept only until this one is open.
	previous *repository.Repository
	// modelToLoad names the model, if any, for which LoadModel made this config.
	modelToLoad string
	// isFirst says that the config replaces no other.
	isFirst bool
}

// Load compiles the tutti file, Konduit file or Triton repository at a path, or the embedded example if the path is empty.
// A repository may be s3://BUCKET/PATH. What is wrong in its content comes as one error of type dag.Faults.
func Load(ctx context.Context, path string, options Options) (*Config, error) {
	control, err := options.Repository.newControl()
	if err != nil {
		return nil, err
	}
	name, data, err := readText(path, options)
	if err != nil {
		return nil, err
	}
	return (&Config{path: path, name: name, data: data, options: options}).compile(ctx, control, "")
}

// Reload reads the config's files again, as a new config. What has not changed is shared with this one.
func (c *Config) Reload(ctx context.Context) (_ *Config, err error) {
	next := *c
	next.name, next.data, err = readText(c.path, c.options)
	if err != nil {
		return nil, err
	}
	return next.Recompile(ctx)
}

// Sources returns the local paths in which a change calls for a Reload.
func (c *Config) Sources() []string {
	paths := c.Files()
	if c.repository != nil {
		paths = append(paths, c.repository.Sources()...)
	}
	if c.path != "" {
		paths = append(paths, c.path)
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}

// OpenAll opens the plans that are to be served. A model of a repository that does not load is only logged, unless
// it served in the config before, or nothing else would serve.
//
// Under explicit control a Python model may load or unload others as it starts. The config is then compiled again in
// place, so its plans and models are to be looked up after OpenAll.
func (c *Config) OpenAll(ctx context.Context) error {
	if err := c.openAll(ctx); err != nil {
		return err
	}
	c.commitFiles(ctx)
	return nil
}

func (c *Config) openAll(ctx context.Context) error {
	err := c.Set.Open(ctx, c.AllPlans()...)
	if err == nil {
		err = c.warmAtStart(ctx)
	}
	if c.repository == nil {
		return err
	}
	for control := c.repository.Requested(); control != nil && ctx.Err() == nil; control = c.repository.Requested() {
		next, compileErr := c.compile(ctx, control, c.modelToLoad)
		if compileErr != nil {
			return compileErr
		}
		next.previous = c.previous
		replaced := *c
		*c = *next
		err = c.Set.Open(ctx, c.AllPlans()...) // which takes over the steps that are open
		err = errors.Join(err, replaced.Close())
	}
	if err != nil {
		return err
	}
	return c.reportFailures(ctx)
}

// Recompile compiles the same text again, as a new config. Doing so settles the steps whose servers have come since.
func (c *Config) Recompile(ctx context.Context) (*Config, error) {
	if c.control == nil {
		return c.compile(ctx, nil, "")
	}
	return c.compile(ctx, c.control.Next(), "")
}

// compile makes the config that follows c, from c's text.
func (c *Config) compile(ctx context.Context, control *repository.Control, modelToLoad string) (*Config, error) {
	next := &Config{
		path:         c.path,
		name:         c.name,
		data:         c.data,
		options:      c.options,
		firstKonduit: c.firstKonduit,
		control:      control,
		finder:       c.newFinder(),
		previous:     c.repository,
		modelToLoad:  modelToLoad,
		isFirst:      c.Set == nil,
	}
	r, err := next.readAnyFormat(ctx, next.finder)
	if err != nil {
		next.finder.Close()
		return nil, err
	}
	if next.repository == nil {
		next.control = nil
	}

	options := dag.Options{
		Files:     r.files,
		CheckOnly: c.options.CheckOnly,
		Previous:  c.Set,
		Directory: r.directory,
		Models:    c.options.Models,
	}
	next.Set, next.Warnings = r.file.Compile(ctx, options, r.faults)
	if next.Set == nil {
		next.finder.Close()
		return nil, next.Warnings
	}
	next.Default = r.file.Default
	next.fetchBucketWeights(ctx)
	next.warnOfStaleFiles()

	next.makeEndpoints(r)
	return next, nil
}

func (c *Config) newFinder() *files.Finder {
	progress := c.options.Progress
	finder := &files.Finder{Dir: filepath.Dir(c.name), Hub: hub.New(progress), Sparing: c.options.CheckOnly, Progress: progress}
	if !c.options.CheckOnly { // a check can do without the hub, so it does not wait for one that is away
		finder.Hub.AwaitNetwork()
	}
	return finder
}

// readText returns the text of the config at a path, and its name for faults. A folder gets a tutti file made for it.
func readText(path string, options Options) (name string, data []byte, err error) {
	if path == "" && options.Text != "" {
		return textName, []byte(options.Text), nil
	}
	if path == "" {
		return "triage.yaml", []byte(example), nil
	}
	switch info, err := os.Stat(path); {
	case err != nil && !s3.IsRef(path):
		return "", nil, fmt.Errorf("%s: %w", path, errors.Unwrap(err))
	case s3.IsRef(path) || info.IsDir():
		data, err = options.Repository.tuttiFile()
		return cacheFlag, data, err
	}
	data, err = textfile.Read(path, tuttifile.MaxBytes)
	return path, data, err
}
