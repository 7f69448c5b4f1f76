package configs

import (
	"context"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
)

// Warm loads the models of an ensemble, or of each version of a model, where those are loaded on demand.
// The config must stay open meanwhile.
func (c *Config) Warm(ctx context.Context, name string) error {
	plans, err := c.plansNamed(name)
	if err != nil {
		return err
	}
	for _, plan := range plans {
		if err := plan.Unavailable(); err != nil {
			return err
		}
		if err := plan.Load(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Cool undoes Warm, until the next request. Only with dependents does it unload the models of other ensembles, or the
// members of a repository's.
func (c *Config) Cool(ctx context.Context, name string, dependents bool) error {
	plans, err := c.plansNamed(name)
	if err != nil {
		return err
	}
	for _, plan := range plans {
		if err := plan.Unload(ctx, dependents); err != nil {
			return err
		}
	}
	return nil
}

// plansNamed returns the plan of an ensemble, or those of a model's versions.
func (c *Config) plansNamed(name string) (plans []*dag.Plan, _ error) {
	versions := c.Versions(name)
	if versions == nil {
		plan, err := c.Plan(name)
		return []*dag.Plan{plan}, err
	}
	for _, m := range versions {
		if m.Plan != nil {
			plans = append(plans, m.Plan)
		}
	}
	if plans == nil {
		return nil, versions[len(versions)-1].Ready()
	}
	return plans, nil
}

// warmAtStart loads what --load-model names, if this is the first config and its models are loaded on demand.
// A model that does not load is only logged, as it would be at its first request.
func (c *Config) warmAtStart(ctx context.Context) error {
	names := c.options.Repository.LoadModels
	if c.OnDemand() == nil || !c.isFirst {
		return nil
	}
	if slices.Contains(names, "*") {
		names = nil
		for _, e := range c.Endpoints() {
			if !slices.Contains(names, e.Name) {
				names = append(names, e.Name)
			}
		}
	}
	for _, name := range names {
		if err := c.Warm(ctx, name); dag.CodeOf(err) == dag.NotFound {
			return dag.Errorf(dag.NotFound, "--load-model: %w", err)
		}
	}
	return ctx.Err()
}
