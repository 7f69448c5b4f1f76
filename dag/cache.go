package dag

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
)

// CacheSection is the Kind of the Shared that is a Cache.
const CacheSection = "cache"

// Cache is the section that answers for the steps and ensembles that ask for it. Package dag/cache has it.
type Cache interface {
	Section
	// Wrap returns a step that answers as the given one does. It is called after Open.
	Wrap(Cacheable) Step
}

// Cacheable is a pure step or plan, as a Cache sees it. Its requests always have Outputs.
type Cacheable struct {
	Step Step
	// Signature has the ports, the flow, the parameters, Samples, and the shortest Recheck of all that the step runs.
	Signature
	Metrics *Metrics
	// Fingerprint covers the config, the content of the files and the types, of all that the step runs.
	Fingerprint [32]byte
	// Version, if not nil, is as Versioned has it, for all that the step runs.
	Version func() (string, bool)
}

// Versioned is a Step whose answers depend on something that may change while it is open.
type Versioned interface {
	// Version names what would answer now. It is false if that is not known, or is left to chance.
	Version() (string, bool)
}

// CacheUse is one caller's wishes to the caches, and what they did for it.
type CacheUse struct {
	// NoRead computes every row afresh, and NoWrite keeps the answers out of the caches.
	NoRead, NoWrite bool
	// Hits and Misses count rows, once for each cache that was asked.
	Hits, Misses atomic.Int64
}

// checkCaching refuses to cache what may answer the same row differently.
func (b *builder) checkCaching() {
	b.cache = b.graph.Cache
	b.caches = b.graph.Cache
	const decoupled = "a decoupled model's responses are not cached, since a hit could not tell them apart"
	var impure []string
	for _, n := range b.order {
		b.caches = b.caches || n.Cache || n.Traits.CallsAny || slices.ContainsFunc(n.uses, (*Plan).Caches)
		if n.Traits.Impure {
			impure = append(impure, fmt.Sprintf("%q", n.Name))
		}
		if n.Cache && n.Traits.Decoupled {
			b.report(n, KeyErrorf("cache", decoupled))
		} else if n.Cache && n.Traits.Impure {
			b.report(n, KeyErrorf("cache", "only a pure step is cached: if the same input always gets the same answer, say pure: true"))
		}
	}
	if b.cache && b.traits.Decoupled {
		b.faults.Addf(b.graph.At, "ensemble %q: cache: %s", b.name, decoupled)
	} else if b.cache && impure != nil {
		b.faults.Addf(b.graph.At, "ensemble %q: cache: only a pure ensemble is cached, and it has steps that are not: %s", b.name, strings.Join(impure, ", "))
	}
}

func (s *Set) wrap(c Cacheable) (Step, error) {
	cache, ok := s.Section(CacheSection).(Cache)
	if !ok {
		return nil, fmt.Errorf("it asks for a cache, and the section %q is none", CacheSection)
	}
	if c.Traits.CallsAny {
		c.Version = s.withSiblings(c.Version)
	}
	return cache.Wrap(c), nil
}

// siblings is all that a step which may call any plan depends on. It is known once they have all been opened.
type siblings struct {
	needed   bool
	sum      string
	versions []Versioned
}

// withSiblings adds them to a version. One that is left to chance does not keep a step from being cached, since the
// step may never call it, and has been declared pure.
func (s *Set) withSiblings(own func() (string, bool)) func() (string, bool) {
	s.siblings.needed = true
	return func() (text string, ok bool) {
		ok = s.siblings.sum != ""
		if ok && own != nil {
			text, ok = own()
		}
		text += s.siblings.sum
		for _, v := range s.siblings.versions {
			version, _ := v.Version()
			text += strconv.Quote(version)
		}
		return text, ok
	}
}

// learnSiblings is called when all plans have been opened.
func (s *Set) learnSiblings() error {
	if !s.siblings.needed || s.siblings.sum != "" {
		return nil
	}
	var parts []any
	var nodes []*node
	for _, name := range slices.Sorted(maps.Keys(s.byName)) {
		if p := s.byName[name]; p.opened {
			sum, err := p.fingerprint()
			if err != nil {
				return fmt.Errorf("ensemble %q: %w", p.name, err)
			}
			parts = append(parts, name, sum)
			nodes = append(nodes, p.order...)
		}
	}
	s.siblings.sum = fmt.Sprintf("%x", digest(parts...))
	s.siblings.versions = versioned(nodes)
	return nil
}

func (s *Set) cacheStep(n *node) (err error) {
	c := Cacheable{Step: n.step, Signature: n.Signature, Metrics: n.label, Version: versionOf(n)}
	c.Caching.Recheck = recheckOf(n)
	c.Fingerprint, err = n.fingerprint()
	if err == nil {
		n.step, err = s.wrap(c)
	}
	return err
}

func (s *Set) cachePlan(p *Plan) (err error) {
	c := Cacheable{Step: uncached{p}, Signature: p.signature(), Metrics: p.label, Version: p.Version()}
	c.Caching.Recheck = p.Recheck()
	c.Fingerprint, err = p.fingerprint()
	if err == nil {
		p.cached, err = s.wrap(c)
	}
	return err
}

type uncached struct{ *Plan }

func (u uncached) Run(ctx context.Context, req *Request) ([]Row, error) { return u.compute(ctx, req) }

// versioned returns those of some steps, and of all that they use, that have a version.
func versioned(nodes []*node) (all []Versioned) {
	for _, n := range withUsed(nodes) {
		if v, ok := n.loaded.(Versioned); ok {
			all = append(all, v)
		}
	}
	return all
}

// versionOf returns their joint version, or nil if none has one.
func versionOf(nodes ...*node) func() (string, bool) {
	all := versioned(nodes)
	if len(all) == 0 {
		return nil
	}
	return func() (string, bool) {
		var text strings.Builder
		for _, v := range all {
			version, ok := v.Version()
			if !ok {
				return "", false
			}
			text.WriteString(strconv.Quote(version))
		}
		return text.String(), true
	}
}
