package servers

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/tutti-gateway/tutti/backends/internal/pool"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// Watch adds a model to those that the pool keeps track of, and asks the servers for it.
func (p *Pool) Watch(ctx context.Context, model string) {
	p.Settle(ctx)
	p.mu.Lock()
	already := p.watched[model]
	p.watched[model] = true
	p.mu.Unlock()
	if !already {
		p.servers.EachServer(ctx, func(ctx context.Context, s *pool.Server) { serverOf(s).refreshModel(ctx, model) })
	}
}

// Repository returns the models that the servers could load, or nil unless every server of every address has answered.
func (p *Pool) Repository(ctx context.Context) []string {
	var (
		mu        sync.Mutex
		models    = map[string]bool{}
		answers   int
		addresses = map[int]bool{}
	)
	p.servers.EachServer(ctx, func(ctx context.Context, s *pool.Server) {
		index, err := serverOf(s).client.Index(ctx, false)
		if err != nil {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		answers++
		addresses[s.AddressIndex()] = true
		for _, entry := range index {
			models[entry.GetName()] = true
		}
	})
	if answers < len(p.servers.Servers()) || len(addresses) < len(p.options.Addresses) {
		return nil
	}
	return slices.Sorted(maps.Keys(models))
}

// Lists reports whether some server lists a model, or has had it ready.
func (p *Pool) Lists(model string) bool { return p.catalog.Load().listed[model] }

// Listed returns the models that Lists is true of, sorted.
func (p *Pool) Listed() []string { return slices.Sorted(maps.Keys(p.catalog.Load().listed)) }

// ModelsUnknown reports whether no server has listed a model, and none is up to ask. Any model may then be the pool's.
func (p *Pool) ModelsUnknown() bool {
	return len(p.catalog.Load().listed) == 0 && !slices.ContainsFunc(p.servers.Servers(), (*pool.Server).Up)
}

// Versions returns the versions of a model that some server has ready, from the oldest.
func (p *Pool) Versions(model string) []string {
	var versions []string
	for _, r := range slices.Backward(p.catalog.Load().replicas[model]) {
		versions = append(versions, r.version)
	}
	return slices.Compact(versions)
}

// CompareVersions orders versions as numbers.
func CompareVersions(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

// Statistics returns the statistics of each server that answers, for one model or, if model is empty, for all.
func (p *Pool) Statistics(ctx context.Context, model string) []*pb.ModelStatistics {
	var (
		mu  sync.Mutex
		all []*pb.ModelStatistics
	)
	p.servers.EachServer(ctx, func(ctx context.Context, s *pool.Server) {
		statistics, _ := serverOf(s).client.Statistics(ctx, model, "") // a server that lacks the model has nothing to add
		mu.Lock()
		defer mu.Unlock()
		all = append(all, statistics...)
	})
	return all
}
