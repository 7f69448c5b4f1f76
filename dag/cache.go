package dag

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
)

// CacheSection is the name of the Section that is a Cache.
const CacheSection = "cache"

// Cache is the section that answers for the steps and ensembles that ask for it. Package dag/cache has it.
type Cache interface {
	Section
	// Wrap returns a step that answers as the given one does. Wrap is called after Open.
	Wrap(Cacheable) Step
}

// Cacheable is a pure step or plan, as a Cache sees it. Its requests always have Outputs.
type Cacheable struct {
	Step Step
	// Signature has the ports, the flow, the traits, and the shortest Caching.Recheck of all that the step runs.
	Signature
	Metrics *Metrics
	// Fingerprint covers the config, the content of the files and the types, of all that the step runs.
	Fingerprint [32]byte
	// Version, if not nil, is Versioned.Version for all that the step runs.
	Version func() (string, bool)
}

// CacheUse has one caller's cache directives, and counts its hits and misses.
type CacheUse struct {
	// NoRead computes every row afresh, and NoWrite keeps the answers out of the caches.
	NoRead, NoWrite bool
	// Hits and Misses count rows, once for each cache that was asked.
	Hits, Misses atomic.Int64
}

// checkCaching refuses to cache what may answer the same row differently.
func (b *builder) checkCaching() {
	b.wantsCache = b.graph.Cache
	b.usesCache = b.graph.Cache
	const decoupled = "a decoupled model's responses are not cached, since a hit could not tell them apart"
	var impure []string
	for _, n := range b.order {
		b.usesCache = b.usesCache || n.Cache || n.Traits.CallsAny || slices.ContainsFunc(n.uses, (*Plan).Caches)
		if n.Traits.Impure {
			impure = append(impure, fmt.Sprintf("%q", n.Name))
		}
		if n.Cache && n.Traits.Decoupled {
			b.report(n, KeyErrorf("cache", decoupled))
		} else if n.Cache && n.Traits.Impure {
			b.report(n, KeyErrorf("cache", "only a pure step is cached: if the same input always gets the same answer, say pure: true"))
		}
	}

	if b.wantsCache && b.traits.Decoupled {
		b.faults.Addf(b.graph.At, "ensemble %q: cache: %s", b.name, decoupled)
	} else if b.wantsCache && impure != nil {
		b.faults.Addf(b.graph.At, "ensemble %q: cache: only a pure ensemble is cached, and it has steps that are not: %s",
			b.name, strings.Join(impure, ", "))
	}
}

func (s *Set) wrapInCache(c Cacheable) (Step, error) {
	cache, ok := s.Section(CacheSection).(Cache)
	if !ok {
		return nil, fmt.Errorf("it asks for a cache, and the section %q is none", CacheSection)
	}
	if c.Traits.CallsAny {
		c.Version = s.withSiblings(c.Version)
	}
	return cache.Wrap(c), nil
}

// cacheStep puts an open step behind the cache.
func (s *Set) cacheStep(n *node) (err error) {
	s.siblings.needed = s.siblings.needed || n.Traits.CallsAny
	step := n.step
	n.step, err = cacheWhenKnown([]*node{n}, step, func() (_ Step, err error) {
		c := Cacheable{Step: step, Signature: n.Signature, Metrics: n.metrics, Version: versionOf(n)}
		c.Caching.Recheck = recheckOf(n)
		c.Fingerprint, err = n.fingerprint()
		if err != nil {
			return nil, err
		}
		return s.wrapInCache(c)
	})
	return err
}

// cachePlan puts an open plan behind the cache.
func (s *Set) cachePlan(p *Plan) (err error) {
	s.siblings.needed = s.siblings.needed || p.traits.CallsAny
	p.cached, err = cacheWhenKnown(p.order, uncached{p}, func() (_ Step, err error) {
		c := Cacheable{Step: uncached{p}, Signature: p.signature(), Metrics: p.metrics, Version: p.Version()}
		c.Caching.Recheck = p.Recheck()
		c.Fingerprint, err = p.fingerprint()
		if err != nil {
			return nil, err
		}
		return s.wrapInCache(c)
	})
	return err
}

// uncached is a plan as its own cache calls it.
type uncached struct{ *Plan }

func (u uncached) Run(ctx context.Context, req *Request) ([]Row, error) { return u.compute(ctx, req) }
