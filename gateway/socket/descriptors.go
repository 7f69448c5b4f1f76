package socket

import (
	"cmp"
	"errors"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/time/rate"
)

const (
	// grace is how long a new connection is kept for its first request.
	grace = 100 * time.Millisecond
	// acceptPause is the wait before the next try, when no descriptor can be freed.
	acceptPause = 5 * time.Millisecond
	// spareCount is more than one, since another goroutine may take a descriptor that has just been freed.
	spareCount  = 8
	logInterval = 10 * time.Second
)

// Descriptors keeps the connections of all a process's listeners from using up its file descriptors.
//
// Connections may take seven eighths of them, which leaves the rest for models' files, workers and other servers.
// Past that, those that have been idle longest are closed. If descriptors run out with none idle, a few that were held
// back let probes in, and other requests on those connections are refused.
//
// A server must say when a connection has a request under way: see Watch, GRPCOption and BeginRequest.
type Descriptors struct {
	limit int
	// accepts is the clock by which connections are ordered. It is cheaper to read than the time.
	accepts atomic.Int64
	logging rate.Sometimes

	mu       sync.Mutex
	conns    map[net.Addr]*trackedConn // by the identity of RemoteAddr, which is all that gRPC shows
	shedding bool                      // shedExcess is scheduled
	spares   []*os.File
	closed   int // how many have been shed
}

// NewDescriptors returns a guard for the process's limit. It must be closed.
func NewDescriptors() *Descriptors { return newDescriptors(descriptorLimit()) }

func newDescriptors(limit int) *Descriptors {
	d := &Descriptors{limit: limit, conns: map[net.Addr]*trackedConn{}, logging: rate.Sometimes{Interval: logInterval}}
	d.holdSpares()
	return d
}

// Close gives back the descriptors that are held back.
func (d *Descriptors) Close() { d.releaseSpares() }

func (d *Descriptors) maxConns() int { return d.limit - d.limit/8 }

// Listener wraps a TCP listener, whose Accept then makes room where it would have failed.
func (d *Descriptors) Listener(l net.Listener) net.Listener {
	return guardedListener{Listener: l, descriptors: d}
}

type guardedListener struct {
	net.Listener
	descriptors *Descriptors
}

func (l guardedListener) Accept() (net.Conn, error) {
	for {
		accepted, err := l.Listener.Accept()
		if tcp, ok := accepted.(*net.TCPConn); ok {
			return l.descriptors.track(tcp), nil
		}
		if !errors.Is(err, syscall.EMFILE) && !errors.Is(err, syscall.ENFILE) {
			return accepted, err
		}
		l.descriptors.makeRoom()
	}
}

func (d *Descriptors) track(tcp *net.TCPConn) *trackedConn {
	c := &trackedConn{TCPConn: tcp, descriptors: d, accepted: time.Now(), isOnSpare: !d.holdSpares()}
	c.lastUse.Store(d.accepts.Add(1))
	d.mu.Lock()
	defer d.mu.Unlock()
	d.conns[tcp.RemoteAddr()] = c
	if len(d.conns) > d.maxConns() && !d.shedding {
		d.shedding = true
		go d.shedExcess()
	}
	return c
}

// shedExcess goes on until the connections are within their share.
func (d *Descriptors) shedExcess() {
	d.shed()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.shedding = len(d.conns) > d.maxConns()
	if d.shedding {
		time.AfterFunc(grace, d.shedExcess)
	}
}

// makeRoom is called when the system has refused a descriptor.
func (d *Descriptors) makeRoom() {
	closed, hasNew := d.shed()
	if closed > 0 {
		return
	}
	if !hasNew {
		d.releaseSpares()
	}
	time.Sleep(acceptPause)
}

// shed closes the idle connections that are past the share, and a sixteenth of all more, so that it is seldom needed.
// hasNew says that some were spared only for their grace.
func (d *Descriptors) shed() (closed int, hasNew bool) {
	type candidate struct {
		*trackedConn
		order int64
	}
	var idle []candidate
	now := time.Now()
	d.mu.Lock()
	open := len(d.conns)
	for _, c := range d.conns {
		switch {
		case c.requests.Load() > 0:
		case !c.hasServed.Load() && now.Sub(c.accepted) < grace:
			hasNew = true
		default:
			idle = append(idle, candidate{trackedConn: c, order: c.lastUse.Load()})
		}
	}
	d.mu.Unlock()

	slices.SortFunc(idle, func(a, b candidate) int { return cmp.Compare(a.order, b.order) })
	wanted := max(0, open-d.maxConns()) + open/16 + 1
	for _, c := range idle[:min(wanted, len(idle))] {
		if c.requests.Load() == 0 {
			_ = c.Close() // its server may have done so
			closed++
		}
	}
	d.logShortage(open, closed)
	return closed, hasNew
}

func (d *Descriptors) logShortage(open, closed int) {
	d.mu.Lock()
	d.closed += closed
	total := d.closed
	d.mu.Unlock()
	d.logging.Do(func() {
		slog.Warn("too many open files, so idle connections are closed: raise the limit with ulimit -n, or have callers keep fewer",
			"limit", d.limit, "connections", open, "closed_so_far", total)
	})
}

// holdSpares takes the spare descriptors if they are not held, and reports whether they are now.
func (d *Descriptors) holdSpares() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for len(d.spares) < spareCount {
		spare, err := os.Open(os.DevNull)
		if err != nil {
			d.releaseSparesLocked()
			return !errors.Is(err, syscall.EMFILE) && !errors.Is(err, syscall.ENFILE) // a system with no such file does without
		}
		d.spares = append(d.spares, spare)
	}
	return true
}

func (d *Descriptors) releaseSpares() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.releaseSparesLocked()
}

func (d *Descriptors) releaseSparesLocked() {
	for _, spare := range d.spares {
		_ = spare.Close() // it was never used
	}
	d.spares = nil
}

// A trackedConn is a connection that may be shed while it has no request.
type trackedConn struct {
	*net.TCPConn
	descriptors *Descriptors
	accepted    time.Time
	// isOnSpare says that the connection came when only spare descriptors were left.
	isOnSpare bool

	requests  atomic.Int32 // under way
	hasServed atomic.Bool
	lastUse   atomic.Int64 // by Descriptors.accepts
}

func (c *trackedConn) Read(p []byte) (int, error) {
	n, err := c.TCPConn.Read(p)
	c.touch()
	return n, err
}

// Write counts as a use, since a server may be sending a reply after it has ended the request.
func (c *trackedConn) Write(p []byte) (int, error) {
	c.touch()
	return c.TCPConn.Write(p)
}

func (c *trackedConn) touch() {
	if now := c.descriptors.accepts.Load(); c.lastUse.Load() != now {
		c.lastUse.Store(now)
	}
}

func (c *trackedConn) Close() error {
	c.descriptors.mu.Lock()
	delete(c.descriptors.conns, c.RemoteAddr())
	c.descriptors.mu.Unlock()
	return c.TCPConn.Close()
}

// isOnlyForProbes reports whether the connection has a spare descriptor that is still needed.
func (c *trackedConn) isOnlyForProbes() bool { return c.isOnSpare && !c.descriptors.holdSpares() }
