package configs

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/configs/repository"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/suggest"
)

// RepositoryOptions are the flags of tritonserver that say how a repository is read.
type RepositoryOptions struct {
	// ModelControl is none, the default, explicit, poll or OnDemand. The last needs Options.Models too.
	ModelControl string
	// LoadModels names the models to start with under explicit control, or on demand. * is all of them.
	LoadModels []string
	// CacheConfig has settings such as local,size=1048576. It is for a folder: a tutti file has the key cache.
	CacheConfig []string
	// NoAutoComplete takes each config.pbtxt as it is.
	NoAutoComplete bool
	// Python is the interpreter of Python models, unless a tutti file names one.
	Python string
}

// OnDemand is the ModelControl under which a model is loaded at its first request. It is for any config.
const OnDemand = "on-demand"

const (
	controlNone     = "none"
	controlExplicit = "explicit"
	// cacheFlag is, in faults, the name of the tutti file that a bare folder lacks.
	cacheFlag = "--cache-config"
)

// modelsAreFixed reports whether no model can be added while the server runs.
func (o RepositoryOptions) modelsAreFixed() bool {
	return cmp.Or(o.ModelControl, controlNone) == controlNone
}

// newControl returns the control of the first reading, which is nil unless the mode is explicit.
func (o RepositoryOptions) newControl() (*repository.Control, error) {
	switch modes := []string{controlNone, controlExplicit, "poll", OnDemand}; {
	case o.ModelControl != "" && !slices.Contains(modes, o.ModelControl):
		return nil, fmt.Errorf("--model-control-mode: %s", suggest.Unknown("mode", o.ModelControl, modes))
	case o.ModelControl == controlExplicit:
		return repository.NewControl(o.LoadModels), nil
	case len(o.LoadModels) > 0 && o.ModelControl != OnDemand:
		return nil, fmt.Errorf("--load-model needs --model-control-mode %s or %s", controlExplicit, OnDemand)
	}
	return nil, nil
}

// tuttiFile returns the tutti file that stands for a bare folder.
func (o RepositoryOptions) tuttiFile() ([]byte, error) {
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
		address := url.URL{
			Scheme: "redis",
			Host:   net.JoinHostPort(settings["redis,host"], settings["redis,port"]),
			Path:   settings["redis,db"],
		}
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
