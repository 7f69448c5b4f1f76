// Package catalog says what a config offers a caller: catalog.go lists the endpoints that the caller may use, and
// tasks.go finds those that can do a task, such as embedding, for which other servers have a route of its own.
package catalog

import (
	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/suggest"
)

// Visit returns the config and a caller's grant, for a route that runs nothing, and refuses a caller who lacks one of
// the rights. Visit takes no lease, so it does not count against a rate limit, and works while the server is overloaded.
func Visit(service *gateway.Service, caller gateway.Caller, rights ...gateway.Right) (*configs.Config, gateway.Grant, error) {
	grant, err := service.Identify(caller)
	if err != nil {
		return nil, grant, err
	}
	for _, right := range rights {
		if err := grant.Has(right); err != nil {
			return nil, grant, err
		}
	}
	config := service.Config()
	if config == nil {
		return nil, grant, gateway.ErrNotReady
	}
	return config, grant, nil
}

// Usable returns the endpoints that a grant allows, as /predict runs them. Only the newest version of a
// model is among them.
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

// Named returns the endpoint that has a name. The error for an unknown one suggests only names that
// the caller may use.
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
