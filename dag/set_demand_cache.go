package dag

import (
	"context"
	"slices"
	"sync"
)

// A cache's keys depend on what a model turns out to be as it loads, such as its arithmetic. So a cache in front of
// models that load on demand is set up at its first request. From then on, a hit needs no model in memory.

// unknownModels returns the stand-ins, among some open steps and all that they use, whose models have never been loaded.
func unknownModels(nodes []*node) []*demandedStep {
	return slices.DeleteFunc(demandedIn(withUsed(nodes)), func(step *demandedStep) bool { return step.model.known.Load() })
}

// cacheWhenKnown returns what wrap does, which is a step behind its cache, or else a step that calls wrap once the
// models among the nodes are known.
func cacheWhenKnown(nodes []*node, step Step, wrap func() (Step, error)) (Step, error) {
	unknown := unknownModels(nodes)
	if len(unknown) == 0 {
		return wrap()
	}
	return &lateCache{uncached: step, models: unknown, cached: sync.OnceValues(wrap)}, nil
}

type lateCache struct {
	uncached Step
	models   []*demandedStep
	cached   func() (Step, error)
}

func (c *lateCache) Run(ctx context.Context, req *Request) ([]Row, error) {
	for _, step := range c.models {
		if !step.model.known.Load() && step.load(ctx) != nil {
			return c.uncached.Run(ctx, req) // the rows that need that model get its error
		}
	}
	cached, err := c.cached()
	if err != nil { // a file has changed since the load, so no key would be right
		return c.uncached.Run(ctx, req)
	}
	return cached.Run(ctx, req)
}
