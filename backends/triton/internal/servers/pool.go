// Package servers is the Triton side of a pool: which server has which model, and how a model is called.
//
// Package pool finds the servers, checks their health, and picks and retries. This package gives it a KServe client
// for each server (server.go), asks the servers for their models (refresh.go), and publishes the result as an
// immutable catalog. A step holds a Target (target.go), which reads the catalog without waiting, and calls
// Target.Infer (call.go) or goes through a Sequence (sequence.go).
package servers

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tutti-gateway/tutti/backends/internal/pool"
	"github.com/tutti-gateway/tutti/kserve/client"
)

var telemetry = pool.NewTelemetry("Triton", pool.MetricNames{
	CallDuration:   "tutti.triton.call.duration",
	Retries:        "tutti.triton.retries",
	Ejections:      "tutti.triton.ejections",
	HealthyServers: "tutti.triton.pool.healthy",
	ServerUp:       "tutti.triton.server.up",
	ServerCalls:    "tutti.triton.server.calls",
})

// Options describe a pool of Triton servers. The addresses are as client.New takes them.
type Options struct {
	pool.Options
	Client       client.Options
	SharedMemory bool
	// SharedGPU, if not nil, is the GPU whose memory is shared in place of the system's.
	SharedGPU *int
	// Models are watched from the start. With AllModels, so is whatever the servers list.
	Models    []string
	AllModels bool
}

// Pool is a set of Triton servers and their models. It must be closed.
type Pool struct {
	options   Options
	servers   *pool.Pool
	catalog   atomic.Pointer[catalog]
	sequences sequenceTable
	stop      context.CancelFunc // ends expireSequences

	mu      sync.Mutex      // also guards what has been learned of each server
	watched map[string]bool // the models that steps use or the config exposes
	waiters map[*Target]func()
}

// catalog is what is known of a pool's models at one moment. It is never changed.
type catalog struct {
	// replicas has each model's replicas, with the newest version first.
	replicas map[string][]*replica
	// listed has the models that some server has listed or had ready, even a server that is down now.
	listed map[string]bool
}

// Start begins to watch the servers. It fails only for a malformed address.
func Start(options Options) (*Pool, error) {
	if err := checkAddresses(options); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &Pool{
		options: options,
		stop:    stop,
		watched: map[string]bool{},
		waiters: map[*Target]func(){},
	}
	for _, model := range options.Models {
		p.watched[model] = true
	}
	p.catalog.Store(&catalog{})
	p.servers = pool.New(options.Options, protocol{p}, telemetry)
	p.servers.Start()
	p.servers.Go(func() { p.expireSequences(ctx) })
	return p, nil
}

func checkAddresses(options Options) error {
	var errs []error
	for _, address := range options.Addresses {
		c, err := client.New(address, options.Client)
		if err == nil {
			err = c.Close()
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (p *Pool) expireSequences(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-time.After(p.options.Refresh):
			p.sequences.expire(now)
		}
	}
}

// Close ends the watching, and releases connections and shared memory. No call may be under way.
func (p *Pool) Close() {
	p.stop()
	p.servers.Close()
}

// Name returns the pool's name in the config.
func (p *Pool) Name() string { return p.options.Name }

// RefreshInterval returns the time between two looks at a server's models.
func (p *Pool) RefreshInterval() time.Duration { return p.options.Refresh }

// HasGRPC reports whether some address is one of gRPC, which a decoupled model needs.
func (p *Pool) HasGRPC() bool { return slices.ContainsFunc(p.options.Addresses, isGRPC) }

// Settle waits until each server is known to be down or has told its models, but not long for one that does not answer.
func (p *Pool) Settle(ctx context.Context) { p.servers.Settle(ctx) }

// publish replaces the catalog with what is now known of the servers. The caller holds p.mu.
func (p *Pool) publish() {
	next := &catalog{replicas: map[string][]*replica{}, listed: map[string]bool{}}
	for _, member := range p.servers.Servers() {
		s := serverOf(member)
		for _, entry := range s.index {
			next.listed[entry.GetName()] = true
		}
		for model, replicas := range s.models {
			next.replicas[model] = append(next.replicas[model], replicas...)
			next.listed[model] = true
		}
	}
	for _, replicas := range next.replicas {
		slices.SortStableFunc(replicas, func(a, b *replica) int { return CompareVersions(b.version, a.version) })
	}
	p.catalog.Store(next)
	p.wakeWaiters()
}

// wakeWaiters calls and drops the OnReady callbacks of the targets that are ready. The caller holds p.mu.
func (p *Pool) wakeWaiters() {
	for target, ready := range p.waiters {
		if target.View().Ready() {
			ready()
			delete(p.waiters, target)
		}
	}
}
