package configs

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/backends/worker"
	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/configs/repository"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/suggest"
)

// readRepository reads the repository that a file names, and adds its models to the file. What is wrong with their
// content goes to the faults of the reading.
func (c *Config) readRepository(ctx context.Context, r *reading) error {
	flags := c.options.Repository
	options := c.repositoryOptions(r)
	isBareFolder := c.name == cacheFlag
	if !isBareFolder {
		if len(flags.CacheConfig) > 0 {
			return fmt.Errorf("%s is for a folder: give %s the key cache", cacheFlag, c.name)
		}
		if !options.Overlay(c.name, r.file.Repository, &r.faults) {
			return nil
		}
	}

	models, err := repository.Read(ctx, options)
	if err == nil && len(models.Models()) == 0 && flags.modelsAreFixed() {
		err = fmt.Errorf("%s has no models: a Triton repository has a folder for each, with a config.pbtxt or a version", options.Dir)
	}
	if err != nil {
		if isBareFolder || dag.CodeOf(err) != dag.Internal {
			return err
		}
		r.faults.Addf(dag.Position{File: c.name, Line: r.file.Repository.Line}, "repository: %v", err)
		return nil
	}
	c.repository = models
	r.addModels(models)
	return nil
}

// repositoryOptions returns what the flags and the rest of a tutti file say of its repository.
func (c *Config) repositoryOptions(r *reading) repository.Options {
	python := c.options.Repository.Python
	if strings.ContainsAny(python, `/\`) { // a flag starts from the working directory
		python, _ = filepath.Abs(python) // if there is none, the default will do
	}
	isCache := func(s dag.SectionConfig) bool { return s.Kind == dag.CacheSection && s.Keys != nil }
	return repository.Options{
		Dir:            c.path,
		Kinds:          c.options.Kinds,
		Files:          r.files,
		Buckets:        c.finder.Buckets(),
		CheckOnly:      c.options.CheckOnly,
		NoAutoComplete: c.options.Repository.NoAutoComplete,
		Caching:        slices.ContainsFunc(r.file.Sections, isCache),
		Typed:          slices.ContainsFunc(r.file.Graphs, callsAnother),
		Python:         worker.Options{Interpreter: python},
		Control:        c.control,
		Previous:       c.previous,
	}
}

// addModels puts the graphs of a repository beside the file's own ensembles, and settles the default among both.
func (r *reading) addModels(models *repository.Repository) {
	file := &r.file
	var names []string
	for _, g := range file.Graphs {
		names = append(names, g.Name)
		if models.Versions(g.Name) != nil {
			r.faults.Addf(g.At, "ensemble %q has the name of a model of the repository", g.Name)
		}
	}
	for _, m := range models.Models() {
		names = append(names, m.Name)
	}
	if file.Default != "" && !slices.Contains(names, file.Default) {
		r.faults.Addf(file.DefaultAt, "default: %s", suggest.Unknown("ensemble or model", file.Default, slices.Compact(names)))
	} else if file.Default == "" && file.Graphs == nil {
		file.Default = models.Default()
	}

	file.Graphs = append(file.Graphs, models.Graphs...)
	r.faults = append(r.faults, models.Faults...)
	r.directory = models
	r.endpoints = func(set *dag.Set) ([]*endpoint.Endpoint, dag.Faults) {
		warnings := models.Attach(set)
		return models.Endpoints(), warnings
	}
}

func callsAnother(g dag.Graph) bool {
	return slices.ContainsFunc(g.Nodes, func(n dag.Node) bool { return n.Kind == dag.EnsembleKind.Name })
}

// reportFailures logs the models that did not load. It returns an error if the config is not worth serving: the model
// that it was made to load has failed, or one that served before, or nothing serves and nothing can be added.
func (c *Config) reportFailures(ctx context.Context) error {
	var names []string
	for _, m := range c.Models() {
		names = append(names, m.Name)
		if err := m.Failure(); err != nil && c.repository.Failure(m.Name) == nil {
			slog.WarnContext(ctx, "a version did not load, and the others serve without it",
				"model", m.Name, "version", m.Version, "cause", err)
		}
	}

	anyServes := slices.ContainsFunc(c.Plans(), func(p *dag.Plan) bool { return p.Failure() == nil })
	willNeverServe := !anyServes && c.previous == nil && c.options.Repository.modelsAreFixed()
	var fatal []string
	for _, name := range slices.Compact(names) {
		err := c.repository.Failure(name)
		if err == nil {
			continue
		}
		switch {
		case name == c.modelToLoad:
			c.previous.RecordLoadFailure(name, err)
			slog.WarnContext(ctx, "a model did not load", "model", name, "cause", err)
			return dag.Errorf(dag.Invalid, "model %q did not load: %w", name, dag.Conceal(err, "the server's log has the cause"))
		case willNeverServe || c.servedBefore(name):
			fatal = append(fatal, fmt.Sprintf("model %q did not load: %v", name, err))
		default:
			slog.WarnContext(ctx, "a model did not load, and the others serve without it", "model", name, "cause", err)
		}
	}
	c.previous = nil
	if fatal != nil {
		return dag.Errorf(dag.Invalid, "%s", strings.Join(fatal, "\n"))
	}
	return nil
}

// servedBefore reports whether some version of a model was ready in the config that this one replaces.
func (c *Config) servedBefore(name string) bool {
	if c.previous == nil {
		return false
	}
	return slices.ContainsFunc(c.previous.Versions(name), func(m *repository.Model) bool { return m.Ready() == nil })
}

// IsRepository reports whether the config has a Triton repository.
func (c *Config) IsRepository() bool { return c.repository != nil }

// Models returns the index of the repository, by name and then by version.
func (c *Config) Models() []*repository.Model {
	if c.repository == nil {
		return nil
	}
	return c.repository.Models()
}

// Versions returns the part of Models that has a name.
func (c *Config) Versions(name string) []*repository.Model {
	if c.repository == nil {
		return nil
	}
	return c.repository.Versions(name)
}

// Model returns a version of a model, or nil if there is none. An empty version is the highest that is ready or,
// failing that, the highest.
func (c *Config) Model(name, version string) *repository.Model {
	versions := c.Versions(name)
	for _, m := range slices.Backward(versions) {
		if version != "" && m.Version == version {
			return m
		}
		if version == "" && m.Ready() == nil {
			return m
		}
	}
	if version == "" && len(versions) > 0 {
		return versions[len(versions)-1]
	}
	return nil
}

var errNoControl = dag.Errorf(dag.Unavailable, "models are loaded and unloaded only in a repository, with --model-control-mode explicit")

// LoadModel returns a new config that serves a model too, as its files are now. OpenAll fails if it does not load.
func (c *Config) LoadModel(ctx context.Context, name string) (*Config, error) {
	if c.control == nil {
		return nil, errNoControl
	}
	return c.compile(ctx, c.control.Next(name), name)
}

// UnloadModel returns a new config that does not serve a model. With dependents, an ensemble takes along the
// models that were loaded only for it.
func (c *Config) UnloadModel(ctx context.Context, name string, dependents bool) (*Config, error) {
	if c.control == nil {
		return nil, errNoControl
	}
	return c.compile(ctx, c.repository.Without(name, dependents), "")
}
