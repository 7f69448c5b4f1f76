package kserve

import (
	"context"
	"slices"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag/residency"
)

// Where models are loaded on demand, one is ready if a request to it would be answered, loaded or not. Clients ask that
// before their first request, and would otherwise never send it.

// reasonNotLoaded tells apart, in the index, a ready model whose next request will wait for a load.
const reasonNotLoaded = "not loaded: it loads on demand"

// demanded returns what a local model loads on demand.
func (m model) demanded() []residency.Status {
	if m.plan == nil {
		return nil
	}
	return m.plan.Models()
}

// readyToLoad is ready, but also says why a load on demand would be refused now.
func (m model) readyToLoad() error {
	if err := m.ready(); err != nil {
		return err
	}
	for _, status := range m.demanded() {
		if status.Refusal != nil {
			return status.Refusal
		}
	}
	return nil
}

func (m model) isLoaded() bool {
	return !slices.ContainsFunc(m.demanded(), func(status residency.Status) bool { return status.State != residency.Loaded })
}

// warm reads the models' files again, as a load in explicit mode does, and then loads one ahead of its first request.
func (p controlPlane) warm(ctx context.Context, name string) error {
	err := p.changeConfig(ctx, name, func(ctx context.Context, c *configs.Config) (*configs.Config, error) { return c.Recompile(ctx) })
	if err != nil {
		return err
	}
	lease, err := p.service.Hold(nil)
	if err != nil {
		return err
	}
	defer lease.Release()
	if _, err := (catalog{config: lease.Config, grant: p.grant}).find(name, ""); err != nil {
		return p.grant.Explain(err)
	}
	return p.grant.Explain(lease.Config.Warm(ctx, name))
}

// cool unloads a model until its next request.
func (p controlPlane) cool(ctx context.Context, name string, dependents bool) error {
	models, err := p.catalog()
	if err != nil {
		return err
	}
	if _, err := models.find(name, ""); err != nil {
		return p.grant.Explain(err)
	}
	return p.grant.Explain(models.config.Cool(ctx, name, dependents))
}

// isOnDemand reports whether the config that is being served loads its models on demand.
func (p controlPlane) isOnDemand() bool {
	config := p.service.Config()
	return config != nil && config.OnDemand() != nil
}
