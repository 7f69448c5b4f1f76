package pool

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

var errNoAnswerYet = errors.New("it has not answered yet")

// Server is one IP address and port.
type Server struct {
	pool         *Pool
	addressIndex int
	url          *url.URL
	ip           string
	name         string
	conn         Conn

	up        atomic.Pointer[uptime] // nil while the server is down
	downCause atomic.Pointer[error]  // why the server was last down
	suspect   atomic.Bool            // a call has been lost since the last health check
	removed   atomic.Bool            // the server's name no longer resolves to its IP address
	late      atomic.Bool            // the server was missing at the start or has been down, so its replicas start slowly

	load      atomic.Int64  // calls under way
	answers   atomic.Uint64 // tells a busy server from a frozen one
	roundTrip atomic.Int64  // the usual time of a health check, in nanoseconds

	checkWanted   chan struct{}
	refreshWanted chan struct{}
}

func newServer(p *Pool, addressIndex int, address *url.URL, ip string) *Server {
	s := &Server{
		pool:          p,
		addressIndex:  addressIndex,
		url:           address,
		ip:            ip,
		name:          displayName(address),
		checkWanted:   make(chan struct{}, 1),
		refreshWanted: make(chan struct{}, 1),
	}
	if ip != address.Hostname() {
		s.name += " at " + ip
	}
	s.conn = p.protocol.Connect(s)
	return s
}

// displayName leaves out the path and the query, which may hold a key.
func displayName(address *url.URL) string { return address.Scheme + "://" + address.Host }

// Name identifies the server to operators. It holds an address, so a caller must never see it.
func (s *Server) Name() string { return s.name }

// Address returns the configured address. It keeps the host's name, for TLS and for the Host header.
func (s *Server) Address() string { return s.url.String() }

// AddressIndex returns the position of the server's address in Options.Addresses.
func (s *Server) AddressIndex() int { return s.addressIndex }

// Conn returns what Protocol.Connect made for the server.
func (s *Server) Conn() Conn { return s.conn }

// Up reports whether the server passed its last health check.
func (s *Server) Up() bool { return s.up.Load() != nil }

// Dial connects to the server's own IP address, on the port of hostPort.
func (s *Server) Dial(ctx context.Context, hostPort string) (net.Conn, error) {
	_, port, err := net.SplitHostPort(hostPort)
	if err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(s.ip, port))
}

// RecordAnswer notes a sign of life within a call, such as a chunk of a stream.
func (s *Server) RecordAnswer() { s.answers.Add(1) }

// RefreshSoon has Conn.Refresh called before its usual time.
func (s *Server) RefreshSoon() { notify(s.refreshWanted) }

// Linger runs finish in the background, to end a call whose caller has gone.
// The call counts towards the server's load until then, so the Conn stays open.
func (s *Server) Linger(finish func()) {
	s.load.Add(1)
	s.pool.Go(func() {
		defer s.load.Add(-1)
		finish()
	})
}

// Redact replaces the words of a message that give away the server's address.
func (s *Server) Redact(message string) string {
	words := strings.Split(message, " ")
	for i, word := range words {
		if s.isNamedIn(word) {
			words[i] = "(the server)"
		}
	}
	return strings.Join(words, " ")
}

func (s *Server) isNamedIn(word string) bool {
	if strings.Contains(word, s.ip) {
		return true
	}
	host := s.url.Hostname()
	if strings.Contains(host, ".") {
		return strings.Contains(word, host)
	}
	// A name without a dot may be an ordinary word too.
	return strings.Contains(word, host+":") || strings.Contains(word, "//"+host)
}

// Status is a server at one moment, or an address whose name does not resolve.
type Status struct {
	Name string
	// Err says why the server is down, and is nil while it is up.
	Err error
	// Calls counts the calls under way.
	Calls int
	// RoundTrip is the usual time of a health check.
	RoundTrip time.Duration
}

// Status returns the server's status.
func (s *Server) Status() Status {
	status := Status{Name: s.name, Calls: int(s.load.Load()), RoundTrip: s.RoundTrip()}
	if !s.Up() {
		status.Err = *cmp.Or(s.downCause.Load(), &errNoAnswerYet)
	}
	return status
}

// RoundTrip returns the usual time of a health check.
func (s *Server) RoundTrip() time.Duration { return time.Duration(s.roundTrip.Load()) }

// uptime is a context that ends when a server stops answering, and so ends the calls that wait for the server.
type uptime struct{ context.Context }

// bind returns a child of ctx that also ends with the uptime.
func (u *uptime) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(u.Context, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// notify wakes the reader of a channel that has room for one value, without blocking.
func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
