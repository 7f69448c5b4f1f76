package servers

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/tutti-gateway/tutti/kserve/pb"
)

// Watch adds a model to those that the pool keeps track of, and asks the servers for it.
func (p *Pool) Watch(ctx context.Context, model string) {
	p.Settle(ctx)
	p.mu.Lock()
	watched := p.wanted[model]
	p.wanted[model] = true
	p.mu.Unlock()
	if !watched {
		p.each(ctx, func(ctx context.Context, s *server) { s.learn(ctx, model) })
	}
}

// each calls f at once for every server that is up, and waits.
func (p *Pool) each(ctx context.Context, f func(context.Context, *server)) {
	var calls sync.WaitGroup
	for _, s := range p.snapshot.Load().servers {
		if up := s.up.Load(); up != nil {
			calls.Go(func() {
				ctx, cancel := up.bound(ctx)
				defer cancel()
				f(ctx, s)
			})
		}
	}
	calls.Wait()
}

// Repository returns the models that the servers could load, or nil unless every server has said.
func (p *Pool) Repository(ctx context.Context) []string {
	var (
		mu      sync.Mutex
		names   = map[string]bool{}
		answers int
		ranks   = map[int]bool{}
	)
	p.each(ctx, func(ctx context.Context, s *server) {
		index, err := s.client.Index(ctx, false)
		if err != nil {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		answers = answers + 1
		ranks[s.rank] = true
		for _, entry := range index {
			names[entry.GetName()] = true
		}
	})
	if answers < len(p.snapshot.Load().servers) || len(ranks) < len(p.options.Addresses) {
		return nil
	}
	return slices.Sorted(maps.Keys(names))
}

// Lists reports whether some server lists a model, or has held it.
func (p *Pool) Lists(model string) bool { return p.snapshot.Load().listed[model] }

// Unheard reports whether no server has listed a model, and none is up to ask. Any model may then be the pool's.
func (p *Pool) Unheard() bool {
	known := p.snapshot.Load()
	return len(known.listed) == 0 && !slices.ContainsFunc(known.servers, func(s *server) bool { return s.up.Load() != nil })
}

// Listed returns the models that Lists is true of.
func (p *Pool) Listed() []string { return slices.Sorted(maps.Keys(p.snapshot.Load().listed)) }

// Versions returns those of a model that some server has ready, from the oldest.
func (p *Pool) Versions(model string) (versions []string) {
	for _, h := range slices.Backward(p.snapshot.Load().holders[model]) {
		versions = append(versions, h.version)
	}
	return slices.Compact(versions)
}

// Statistics returns those of each server that answers, for a model or, if that is empty, for all.
func (p *Pool) Statistics(ctx context.Context, model string) (all []*pb.ModelStatistics) {
	var mu sync.Mutex
	p.each(ctx, func(ctx context.Context, s *server) {
		some, _ := s.client.Statistics(ctx, model, "") // one that lacks the model has nothing to add
		mu.Lock()
		defer mu.Unlock()
		all = append(all, some...)
	})
	return all
}
