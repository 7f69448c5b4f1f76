// Package pool spreads calls over the servers of any protocol.
//
// A Pool resolves its addresses to servers (discovery.go) and checks their health (health.go). What a call goes to
// is a Replica: one model on one server. Do picks a replica (pick.go) by its calls under way and its latency
// (latency.go), makes an attempt on it (attempt.go), and retries (retry.go) or hedges (hedge.go) within the model's
// budget. A replica that hangs is passed over until it answers a trial (stall.go), and one that fails calls which others
// answer is ejected for a while (replica.go). What the model refuses is not sent again (refusal.go).
//
// The package knows no messages. A backend supplies a Protocol, which connects to servers and classifies errors, and
// decides which replicas can serve each Call. Calls never wait for the watching goroutines.
package pool

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"
)

// ControlTimeout bounds a request that is neither a call nor a health check, such as a DNS lookup or a list of models.
const ControlTimeout = 5 * time.Second

// Options describe a pool. The durations must be above zero.
type Options struct {
	Name string
	// Addresses are URLs, which the caller has checked. Each IP address of a host name is a server.
	Addresses []string
	// Refresh is the time between lookups of a name, and between calls of Conn.Refresh.
	Refresh time.Duration
	// HealthTimeout is how long a server may answer nothing before its calls are taken from it.
	HealthTimeout time.Duration
	// EjectFor is how long a failing replica is passed over the first time.
	EjectFor time.Duration
	// SlowStart is how long a replica that has come back takes to reach its full share.
	SlowStart time.Duration
	// Lookup returns the IP addresses of a host.
	Lookup func(ctx context.Context, host string) ([]string, error)
}

// Pool is a set of servers.
type Pool struct {
	options   Options
	protocol  Protocol
	telemetry *Telemetry

	stop       context.CancelFunc
	gauges     metric.Registration
	goroutines sync.WaitGroup

	// firstChecks counts the addresses and servers that have not been checked yet. settled closes when it reaches zero.
	firstChecks sync.WaitGroup
	settled     chan struct{}
	// settleDeadline is when Settle stops waiting for servers that do not answer.
	settleDeadline time.Time

	servers atomic.Pointer[[]*Server] // replaced under mu, and never changed in place
	models  sync.Map                  // a *model for each name

	mu sync.Mutex
	// unresolved says, by the index of an address, why its name has no server.
	unresolved map[int]error
}

// New returns a pool that has no servers until Start is called.
func New(options Options, protocol Protocol, telemetry *Telemetry) *Pool {
	p := &Pool{
		options:    options,
		protocol:   protocol,
		telemetry:  telemetry,
		settled:    make(chan struct{}),
		unresolved: map[int]error{},
	}
	p.servers.Store(new([]*Server))
	return p
}

// Start begins to find and watch the servers, without waiting for them. A started pool must be closed.
func (p *Pool) Start() {
	ctx, stop := context.WithCancel(context.Background())
	p.stop = stop
	p.settleDeadline = time.Now().Add(p.options.HealthTimeout + 2*time.Second)
	p.registerGauges()

	p.firstChecks.Add(len(p.options.Addresses))
	for index := range p.options.Addresses {
		p.Go(func() { p.discover(ctx, index) })
	}
	p.Go(func() {
		p.firstChecks.Wait()
		close(p.settled)
	})
}

// Close ends the watching, and closes each server's Conn. No call may be under way.
func (p *Pool) Close() {
	p.stop()
	p.goroutines.Wait()
	_ = p.gauges.Unregister() // nothing is left to do about a failure
}

// Go runs f in a goroutine that Close waits for.
func (p *Pool) Go(f func()) { p.goroutines.Go(f) }

// Settle waits until each server is known to be down or has been refreshed, but not long for one that does not answer.
func (p *Pool) Settle(ctx context.Context) { sleep(ctx, time.Until(p.settleDeadline), p.settled) }

// Servers returns the servers, up or down, in the order of their addresses. The caller must not change the slice.
func (p *Pool) Servers() []*Server { return *p.servers.Load() }

// EachServer calls f concurrently for every server that is up, and waits.
// The context of f ends after ControlTimeout, or when its server stops answering.
func (p *Pool) EachServer(ctx context.Context, f func(context.Context, *Server)) {
	var calls sync.WaitGroup
	for _, server := range p.Servers() {
		up := server.up.Load()
		if up == nil {
			continue
		}
		calls.Go(func() {
			ctx, release := up.bind(ctx)
			defer release()
			ctx, cancel := context.WithTimeout(ctx, ControlTimeout)
			defer cancel()
			f(ctx, server)
		})
	}
	calls.Wait()
}

// sleep waits for a duration or until wake is ready, and reports whether ctx is still alive.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-wake:
	}
	return ctx.Err() == nil
}
