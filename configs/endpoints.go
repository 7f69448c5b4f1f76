package configs

import (
	"cmp"
	"strings"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
)

// makeEndpoints gives each plan the endpoint that its format makes, or else a plain ensemble's.
func (c *Config) makeEndpoints(r *reading) {
	c.endpoints = map[*dag.Plan]*endpoint.Endpoint{}
	if r.endpoints != nil {
		own, warnings := r.endpoints(c.Set)
		c.Warnings = append(c.Warnings, warnings...)
		for _, e := range own {
			c.endpoints[e.Plan] = e
		}
	}
	for _, plan := range c.AllPlans() {
		if c.endpoints[plan] == nil {
			c.endpoints[plan] = endpoint.New(plan)
		}
	}
}

// EndpointOf returns the endpoint of one of the config's plans, hidden or not. It returns nil for another config's plan.
func (c *Config) EndpointOf(plan *dag.Plan) *endpoint.Endpoint { return c.endpoints[plan] }

// Endpoints returns the endpoint of each plan that is not hidden, in the order of Plans.
func (c *Config) Endpoints() []*endpoint.Endpoint {
	endpoints := make([]*endpoint.Endpoint, len(c.Plans()))
	for i, plan := range c.Plans() {
		endpoints[i] = c.EndpointOf(plan)
	}
	return endpoints
}

// EndpointVersions returns an endpoint for each version of a name, the oldest first, with those that did not compile.
// It returns nil for a name that has no versions.
func (c *Config) EndpointVersions(name string) (endpoints []*endpoint.Endpoint) {
	for _, m := range c.Versions(name) {
		endpoints = append(endpoints, m.Endpoint)
	}
	return endpoints
}

// EndpointVersion returns one of EndpointVersions, or nil. An empty version is the highest that is ready or, failing
// that, the highest.
func (c *Config) EndpointVersion(name, version string) *endpoint.Endpoint {
	if m := c.Model(name, version); m != nil {
		return m.Endpoint
	}
	return nil
}

// Choose returns the plan that answers rows for an ensemble or a model, or for the default one if the name is empty.
func (c *Config) Choose(name string) (*dag.Plan, error) {
	name = cmp.Or(name, c.Default)
	if name != "" {
		if versions := c.Versions(name); versions != nil && versions[len(versions)-1].Plan == nil {
			return nil, versions[len(versions)-1].Ready()
		}
		return c.Plan(name)
	}
	var names []string
	for _, e := range c.Endpoints() {
		if !e.Superseded {
			names = append(names, e.Name)
		}
	}
	return nil, dag.Errorf(dag.NotFound, "the config has no default ensemble, so name one of: %s", strings.Join(names, ", "))
}
