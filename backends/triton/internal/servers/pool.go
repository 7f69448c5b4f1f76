// Package servers keeps a pool of Triton servers: which are up, which has which model, and where a call goes.
//
// A few goroutines for each server watch it, and publish what they learn as an immutable snapshot. A call reads the
// snapshot and some counters, and never waits for them.
package servers

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/tutti-gateway/tutti/kserve/client"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// Options describe a pool. Its durations must be above zero.
type Options struct {
	Name string
	// Addresses are as client.New takes them. Each IP address of a host name is a server.
	Addresses []string
	Client    client.Options
	// Refresh is the time between looks at names and models.
	Refresh time.Duration
	// HealthTimeout is how long a server may answer nothing before its calls are taken from it.
	HealthTimeout time.Duration
	// EjectFor is how long a failing server is passed over the first time.
	EjectFor time.Duration
	// SlowStart is how long a server that has come back takes to reach its full share.
	SlowStart    time.Duration
	SharedMemory bool
	// Models are watched from the start. With AllModels, so is whatever the servers list.
	Models    []string
	AllModels bool
	// Lookup returns the IP addresses of a host.
	Lookup func(ctx context.Context, host string) ([]string, error)
}

// Pool is a set of servers. It must be closed.
type Pool struct {
	options  Options
	stop     context.CancelFunc
	gauges   metric.Registration
	watchers sync.WaitGroup
	// looks counts the names and servers that have not had their first look. looked closes when there are none.
	looks  sync.WaitGroup
	looked chan struct{}
	// patience ends when a start has waited long enough for servers that do not answer.
	patience time.Time

	snapshot        atomic.Pointer[snapshot]
	active, retries atomic.Int64
	sequences       sequences

	mu      sync.Mutex // also guards what the servers have learned
	servers []*server
	wanted  map[string]bool
	awaited map[*Target]func()
	// unresolved has, by the rank of an address, why its name has no server.
	unresolved map[int]error
}

// snapshot is what calls know of a pool.
type snapshot struct {
	servers []*server
	// holders has each model's, with the newest version first.
	holders map[string][]*holder
	// listed has the models that some server has listed or held, even one that is down now.
	listed map[string]bool
}

// Start begins to watch the servers. It fails only for a malformed address.
func Start(options Options) (*Pool, error) {
	var errs []error
	for _, address := range options.Addresses {
		c, err := client.New(address, options.Client)
		if err == nil {
			err = c.Close()
		}
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &Pool{
		options: options, stop: stop, looked: make(chan struct{}), patience: time.Now().Add(options.HealthTimeout + 2*time.Second),
		wanted: map[string]bool{}, awaited: map[*Target]func(){}, unresolved: map[int]error{},
	}
	p.snapshot.Store(&snapshot{})
	p.observe()
	for _, model := range options.Models {
		p.wanted[model] = true
	}
	p.looks.Add(len(options.Addresses))
	for rank, address := range options.Addresses {
		p.watchers.Go(func() { p.resolve(ctx, rank, address) })
	}
	p.watchers.Go(func() {
		p.looks.Wait()
		close(p.looked)
	})
	p.watchers.Go(func() {
		for pause(ctx, options.Refresh, nil) {
			p.sequences.expire(time.Now())
		}
	})
	return p, nil
}

// Close ends the watching, and releases connections and shared memory. No call may be under way.
func (p *Pool) Close() {
	p.stop()
	p.watchers.Wait()
	_ = p.gauges.Unregister() // nothing is left to do about it
}

// Streams reports whether some address is one of gRPC, which a decoupled model needs.
func (p *Pool) Streams() bool { return slices.ContainsFunc(p.options.Addresses, isGRPC) }

// Name returns the pool's.
func (p *Pool) Name() string { return p.options.Name }

// resolve keeps a server for each IP address of one name. While the name does not resolve, they stay as they are.
func (p *Pool) resolve(ctx context.Context, rank int, address string) {
	u, _ := url.Parse(address) // Start has checked it
	known, failing := map[string]*server{}, false
	for first := true; first || pause(ctx, p.options.Refresh, nil); first = false {
		ips, err := p.lookup(ctx, u.Hostname())
		if err != nil && !failing && ctx.Err() == nil {
			slog.Warn("a Triton server's name does not resolve", "pool", p.Name(), "host", u.Hostname(), "cause", err)
		}
		if failing = err != nil; !failing {
			for _, ip := range ips {
				if known[ip] == nil {
					known[ip] = p.add(ctx, rank, u, ip, first)
				}
			}
			for ip, s := range known {
				if !slices.Contains(ips, ip) {
					p.remove(s)
					delete(known, ip)
				}
			}
		}
		p.mu.Lock()
		if delete(p.unresolved, rank); len(known) == 0 {
			p.unresolved[rank] = err
		}
		p.mu.Unlock()
		if first {
			p.looks.Done()
		}
	}
}

func (p *Pool) lookup(ctx context.Context, host string) ([]string, error) {
	if net.ParseIP(host) != nil {
		return []string{host}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	return p.options.Lookup(ctx, host)
}

func (p *Pool) add(ctx context.Context, rank int, u *url.URL, ip string, first bool) *server {
	s := newServer(p, rank, u, ip)
	looked := func() {}
	if s.late = !first; first {
		p.looks.Add(1)
		looked = sync.OnceFunc(p.looks.Done)
	}
	p.update(func() {
		p.servers = append(p.servers, s)
		slices.SortStableFunc(p.servers, func(a, b *server) int { return a.rank - b.rank })
	})
	p.watchers.Go(func() { s.watch(ctx, looked) })
	return s
}

// remove gives a server no more calls. It is closed when those that it has have ended.
func (p *Pool) remove(s *server) {
	p.update(func() { p.servers = slices.DeleteFunc(p.servers, func(other *server) bool { return other == s }) })
	s.removed.Store(true)
	slog.Info("a Triton server has left its name", "pool", p.Name(), "server", s.name)
}

// update makes a change under the lock, and publishes the result.
func (p *Pool) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	next := &snapshot{servers: slices.Clone(p.servers), holders: map[string][]*holder{}, listed: map[string]bool{}}
	for _, s := range p.servers {
		for _, entry := range s.index {
			next.listed[entry.GetName()] = true
		}
		for model, holders := range s.models {
			next.holders[model], next.listed[model] = append(next.holders[model], holders...), true
		}
	}
	for _, holders := range next.holders {
		slices.SortStableFunc(holders, func(a, b *holder) int { return CompareVersions(b.version, a.version) })
	}
	p.snapshot.Store(next)
	p.wake()
}

// wake tells those who wait for a model that it has come. The lock is held.
func (p *Pool) wake() {
	for target, come := range p.awaited {
		if target.View().Ready() {
			come()
			delete(p.awaited, target)
		}
	}
}

// Settle waits until each server has had its first look, but not long for one that does not answer.
func (p *Pool) Settle(ctx context.Context) { pause(ctx, time.Until(p.patience), p.looked) }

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
		answers, ranks[s.rank] = answers+1, true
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

// pause waits for a time or a signal, and reports whether ctx still runs.
func pause(ctx context.Context, d time.Duration, signal <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-signal:
	}
	return ctx.Err() == nil
}
