package configs

import (
	"context"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/repository"
)

// Model is one version of a model of a Triton repository.
type Model = repository.Model

// ErrUnloaded is what Model.Ready returns for a model that nobody has asked to load.
var ErrUnloaded = repository.ErrUnloaded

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

// IsRepository reports whether the config has a Triton repository.
func (c *Config) IsRepository() bool { return false }

// Models returns the index of the repository, by name and then by version.
func (c *Config) Models() []*Model { return nil }

// Versions returns the part of Models that has a name.
func (c *Config) Versions(string) []*Model { return nil }

// Model returns a version of a model, or nil if there is none. An empty version is the highest that is ready or,
// failing that, the highest.
func (c *Config) Model(_, _ string) *Model { return nil }

// LoadModel returns a new config that serves a model too, as its files are now. OpenAll fails if it does not load.
func (c *Config) LoadModel(context.Context, string) (*Config, error) {
	return nil, dag.Errorf(dag.Unavailable, "models are loaded and unloaded only with --model-control-mode explicit")
}

// UnloadModel returns a new config that does not serve a model. With dependents, an ensemble takes along the
// models that were loaded only for it.
func (c *Config) UnloadModel(ctx context.Context, name string, _ bool) (*Config, error) {
	return c.LoadModel(ctx, name)
}
