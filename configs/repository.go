package configs

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/backends/worker"
	"github.com/tutti-gateway/tutti/configs/repository"
	"github.com/tutti-gateway/tutti/configs/tuttifile"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/suggest"
)

// RepositoryOptions are the flags of tritonserver that say how a repository is read.
type RepositoryOptions struct {
	// ModelControl is none, the default, explicit or poll.
	ModelControl string
	// LoadModels names the models to start with under explicit control. * is all of them.
	LoadModels []string
	// CacheConfig has settings such as local,size=1048576. It is for a folder: a tutti file has the key cache.
	CacheConfig []string
	// NoAutoComplete takes each config.pbtxt as it is.
	NoAutoComplete bool
	// Python is the interpreter of Python models, unless a tutti file names one.
	Python string
}

const (
	controlNone     = "none"
	controlExplicit = "explicit"
	// cacheFlag stands for the tutti file that a bare folder lacks.
	cacheFlag = "--cache-config"
)

// control returns that of the first reading, which is nil unless it is explicit.
func (o RepositoryOptions) control() (*repository.Control, error) {
	switch modes := []string{controlNone, controlExplicit, "poll"}; {
	case o.ModelControl != "" && !slices.Contains(modes, o.ModelControl):
		return nil, fmt.Errorf("--model-control-mode: %s", suggest.Unknown("mode", o.ModelControl, modes))
	case o.ModelControl == controlExplicit:
		return repository.NewControl(o.LoadModels), nil
	case len(o.LoadModels) > 0:
		return nil, fmt.Errorf("--load-model needs --model-control-mode %s", controlExplicit)
	}
	return nil, nil
}

// file returns the tutti file that stands for a bare folder.
func (o RepositoryOptions) file() ([]byte, error) {
	settings := map[string]string{}
	for _, flag := range o.CacheConfig {
		key, value, ok := strings.Cut(flag, "=")
		known := []string{"local,size", "redis,host", "redis,port", "redis,user", "redis,password", "redis,db"}
		if !ok || !slices.Contains(known, key) {
			return nil, fmt.Errorf("%s: %s", cacheFlag, suggest.Unknown("setting", key, known))
		}
		settings[key] = value
	}
	file := map[string]any{"version": 1, "repository": map[string]any{}}
	cache := map[string]string{}
	if size, ok := settings["local,size"]; ok {
		cache["max_bytes"] = size
		delete(settings, "local,size")
	}
	if len(settings) > 0 {
		if settings["redis,host"] == "" || settings["redis,port"] == "" {
			return nil, fmt.Errorf("%s: Redis needs redis,host= and redis,port=", cacheFlag)
		}
		address := url.URL{Scheme: "redis", Host: net.JoinHostPort(settings["redis,host"], settings["redis,port"]), Path: settings["redis,db"]}
		if password, ok := settings["redis,password"]; ok {
			address.User = url.UserPassword(settings["redis,user"], password)
		}
		cache["redis"] = address.String()
	}
	if len(cache) > 0 {
		file[dag.CacheSection] = cache
	}
	return json.Marshal(file)
}

// readRepository adds the models of a repository to a file. Its faults go to the list.
func (c *Config) readRepository(ctx context.Context, file *tuttifile.File, files dag.Files, previous *repository.Repository, faults *dag.Faults) error {
	given := c.options.Repository
	if strings.ContainsAny(given.Python, `/\`) { // a flag starts from the working directory
		given.Python, _ = filepath.Abs(given.Python) // if there is none, the default will do
	}
	options := repository.Options{
		Dir: c.path, Kinds: c.options.Kinds, Files: files, CheckOnly: c.options.CheckOnly, NoAutoComplete: given.NoAutoComplete,
		Python: worker.Options{Interpreter: given.Python}, Control: c.control, Previous: previous,
		Typed:   slices.ContainsFunc(file.Graphs, callsAnother),
		Caching: slices.ContainsFunc(file.Sections, func(s dag.SectionConfig) bool { return s.Kind == dag.CacheSection && s.Keys != nil }),
	}
	bare := c.name == cacheFlag
	if !bare && len(given.CacheConfig) > 0 {
		return fmt.Errorf("%s is for a folder: give %s the key cache", cacheFlag, c.name)
	}
	if !bare && !options.Overlay(c.name, file.Repository, faults) {
		return nil
	}
	r, err := repository.Read(ctx, options)
	if err == nil && len(r.Models()) == 0 && cmp.Or(given.ModelControl, controlNone) == controlNone {
		err = fmt.Errorf("%s has no models: a Triton repository has a folder for each, with a config.pbtxt or a version", options.Dir)
	}
	switch {
	case err != nil && (bare || dag.CodeOf(err) != dag.Internal):
		return err
	case err != nil:
		faults.Addf(dag.Position{File: c.name, Line: file.Repository.Line}, "repository: %v", err)
		return nil
	}
	var names []string
	for _, g := range file.Graphs {
		names = append(names, g.Name)
		if r.Versions(g.Name) != nil {
			faults.Addf(g.At, "ensemble %q has the name of a model of the repository", g.Name)
		}
	}
	for _, m := range r.Models() {
		names = append(names, m.Name)
	}
	if file.Default != "" && !slices.Contains(names, file.Default) {
		faults.Addf(file.DefaultAt, "default: %s", suggest.Unknown("ensemble or model", file.Default, slices.Compact(names)))
	} else if file.Default == "" && file.Graphs == nil {
		file.Default = r.Default()
	}
	c.repository = r
	file.Graphs = append(file.Graphs, r.Graphs...)
	*faults = append(*faults, r.Faults...)
	return nil
}

func callsAnother(g dag.Graph) bool {
	return slices.ContainsFunc(g.Nodes, func(n dag.Node) bool { return n.Kind == dag.EnsembleKind.Name })
}

// reportFailures logs the models that did not load. Its error says that the config is no gain over the one before.
func (c *Config) reportFailures(ctx context.Context) error {
	var names, lost []string
	for _, m := range c.Models() {
		names = append(names, m.Name)
		if err := m.Failure(); err != nil && c.repository.Failure(m.Name) == nil {
			slog.WarnContext(ctx, "a version did not load, and the others serve without it",
				"model", m.Name, "version", m.Version, "cause", err)
		}
	}
	serving := slices.ContainsFunc(c.Plans(), func(p *dag.Plan) bool { return p.Failure() == nil })
	hopeless := !serving && c.before == nil && cmp.Or(c.options.Repository.ModelControl, controlNone) == controlNone
	for _, name := range slices.Compact(names) {
		switch err := c.repository.Failure(name); {
		case err == nil:
		case name == c.asked:
			c.before.Refuse(name, err)
			slog.WarnContext(ctx, "a model did not load", "model", name, "cause", err)
			return dag.Errorf(dag.Invalid, "model %q did not load: %w", name, dag.Conceal(err, "the server's log has the cause"))
		case hopeless || c.before != nil && slices.ContainsFunc(c.before.Versions(name), func(m *repository.Model) bool { return m.Ready() == nil }):
			lost = append(lost, fmt.Sprintf("model %q did not load: %v", name, err))
		default:
			slog.WarnContext(ctx, "a model did not load, and the others serve without it", "model", name, "cause", err)
		}
	}
	c.before = nil
	if lost != nil {
		return dag.Errorf(dag.Invalid, "%s", strings.Join(lost, "\n"))
	}
	return nil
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
func (c *Config) Model(name, version string) (found *repository.Model) {
	for _, m := range slices.Backward(c.Versions(name)) {
		switch {
		case version != "" && m.Version == version, version == "" && m.Ready() == nil:
			return m
		case version == "" && found == nil:
			found = m
		}
	}
	return found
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
