package servers

import (
	"context"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tutti-gateway/tutti/kserve/client"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

const (
	// pulse is the time between health checks. With the health timeout, it bounds how long a frozen server holds a call.
	pulse = 400 * time.Millisecond
	// leastPulse and leastRefresh space the looks that failing calls ask for.
	leastPulse, leastRefresh = 20 * time.Millisecond, 250 * time.Millisecond
	controlTimeout           = 5 * time.Second
)

// server is one IP address and port.
type server struct {
	pool     *Pool
	rank     int    // of its address in the config
	name     string // for the log, and never for a caller
	host, ip string
	streams  bool // it speaks gRPC
	client   *client.Client
	regions  *regions // nil without shared memory

	up      atomic.Pointer[uptime] // nil while it is down
	doubted atomic.Bool            // it has lost a call since its last health check
	removed atomic.Bool
	load    atomic.Int64 // calls under way
	answers atomic.Uint64
	// roundTrip is the usual time of a health check, in nanoseconds.
	roundTrip atomic.Int64
	check     chan struct{} // asks for a health check
	relearn   chan struct{} // asks for a look at its models

	// Guarded by the pool.
	late   bool  // it has been away, so it starts slowly
	fault  error // why it was last down
	index  []*pb.RepositoryIndexResponse_ModelIndex
	models map[string][]*holder
	faults map[string]bool // the models that could not be learned, so that each is logged once
}

// uptime ends when a server stops answering, which ends the calls that wait for it.
type uptime struct{ context.Context }

// join returns a context that also ends with the uptime.
func (u *uptime) join(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(u.Context, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// bound is join for calls other than inferences, which have a timeout too.
func (u *uptime) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, leave := u.join(ctx)
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	return ctx, func() {
		cancel()
		leave()
	}
}

func newServer(p *Pool, rank int, u *url.URL, ip string) *server {
	s := &server{
		pool: p, rank: rank, name: nameOf(u), host: u.Hostname(), ip: ip, streams: isGRPC(u.Scheme),
		check: make(chan struct{}, 1), relearn: make(chan struct{}, 1), models: map[string][]*holder{}, faults: map[string]bool{},
	}
	if ip != s.host {
		s.name += " at " + ip
	}
	options := p.options.Client
	// The address keeps its name, for TLS and for the Host header.
	options.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		_, port, err := net.SplitHostPort(address)
		if err != nil {
			return nil, err
		}
		return new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(ip, port))
	}
	s.client, _ = client.New(u.String(), options) // Start has tried it
	if p.options.SharedMemory {
		s.regions = &regions{server: s}
	}
	return s
}

// nameOf leaves out the path and the query, which may hold a key.
func nameOf(u *url.URL) string { return u.Scheme + "://" + u.Host }

func isGRPC(address string) bool { return strings.HasPrefix(strings.ToLower(address), "grpc") }

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
