// Package catalog says what a config offers a caller: which ensembles, and which of them do a job for which other
// servers have a route of its own.
package catalog

import (
	"cmp"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/suggest"
)

// Visit returns the config and a caller's grant, for a route that runs nothing. That takes no lease, so it uses up no
// rate, and works while the server is overloaded.
func Visit(service *gateway.Service, caller gateway.Caller, rights ...gateway.Right) (*configs.Config, gateway.Grant, error) {
	grant, err := service.Identify(caller)
	for _, right := range rights {
		err = cmp.Or(err, grant.Has(right))
	}
	config := service.Config()
	if config == nil {
		err = cmp.Or(err, gateway.ErrNotReady)
	}
	return config, grant, err
}

// Usable returns the endpoints that a grant allows, as /predict runs them. Of a model, that is the newest version.
func Usable(config *configs.Config, grant gateway.Grant) (usable []*endpoint.Endpoint) {
	for _, e := range config.Endpoints() {
		if e.Superseded || grant.Allows(e.Name) != nil {
			continue
		}
		if plan, err := config.Choose(e.Name); err == nil {
			usable = append(usable, config.EndpointOf(plan))
		}
	}
	return usable
}

// Names returns the name of each endpoint.
func Names(endpoints []*endpoint.Endpoint) (names []string) {
	for _, e := range endpoints {
		names = append(names, e.Name)
	}
	return names
}

// Named returns the endpoint of a name. Its error names only what the caller may use.
func Named(config *configs.Config, grant gateway.Grant, name string) (*endpoint.Endpoint, error) {
	if err := grant.Allows(name); err != nil {
		return nil, err
	}
	plan, err := config.Choose(name)
	if name == "" || dag.CodeOf(err) == dag.NotFound {
		return nil, dag.Errorf(dag.NotFound, "%s", suggest.Unknown("model", name, Names(Usable(config, grant))))
	}
	if err != nil {
		return nil, grant.Explain(err)
	}
	return config.EndpointOf(plan), nil
}
