// Package servers keeps a pool of Triton servers: which are up, which has which model, and where a call goes.
//
// A few goroutines for each server watch it, and publish what they learn as an immutable snapshot. A call reads the
// snapshot and some counters, and never waits for them.
package servers

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/tutti-gateway/tutti/kserve/client"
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
	// SharedGPU, if not nil, is the GPU whose memory is shared in place of the system's.
	SharedGPU *int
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
			next.holders[model] = append(next.holders[model], holders...)
			next.listed[model] = true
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
