package mqtt

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"

	mochi "github.com/mochi-mqtt/server/v2"

	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/message"
)

const (
	serverDoor = "mqtt_server"
	// spareConnections is how many connections past the limit may wait for their refusal. Any more are closed at once.
	spareConnections = 128
)

// Server speaks MQTT 3.1, 3.1.1 and 5, but is no broker: an answer goes to the connection that asked, subscribed or
// not, and nothing passes from one connection to another or outlives it.
type Server struct {
	service *gateway.Service
	options ServerOptions
	router  router
	// catchAll refuses the topics that no route matches. A server with no routes answers every topic with it.
	catchAll *message.Handler
	// mochi is used only to write packets. Its broker is never run.
	mochi *mochi.Server
	// slots has a token for each connection that is served, and spareSlots for each that is being refused.
	slots, spareSlots chan struct{}
	warn              message.Warner

	// reading ends when the drain begins, and working when the drain's time is up.
	reading, working         context.Context
	stopReading, stopWorking context.CancelFunc
	mu                       sync.Mutex // orders new connections before the drain
	connections              sync.WaitGroup
}

// NewServer returns a server for a service that has a config. It must be shut down.
func NewServer(service *gateway.Service, options ServerOptions) (*Server, error) {
	codec := codecFor(options.Konduit)
	s := &Server{
		service:  service,
		options:  options,
		router:   newRouter(service, serverDoor, options.Routes, codec),
		catchAll: message.NewHandler(service, serverDoor, Route{Topic: "#"}, codec),
		warn:     message.NewWarner(),
	}
	if len(s.router) == 0 {
		s.router = router{s.catchAll}
	}
	if err := cmp.Or(options.Check(), s.router.check()); err != nil {
		return nil, err
	}

	s.mochi = newPacketWriter()
	s.slots = make(chan struct{}, cmp.Or(options.MaxConnections, DefaultMaxConnections))
	s.spareSlots = make(chan struct{}, spareConnections)
	s.working, s.stopWorking = context.WithCancel(context.Background())
	s.reading, s.stopReading = context.WithCancel(s.working)
	return s, nil
}

// newPacketWriter returns the library's server, set up so that a connection takes no memory for what only a broker needs.
func newPacketWriter() *mochi.Server {
	// The library's log has whole packets, with their passwords.
	server := mochi.New(&mochi.Options{Logger: slog.New(slog.DiscardHandler)})
	server.Options.Capabilities.MaximumClientWritesPending = 0
	server.Options.ClientNetReadBufferSize = 1
	return server
}

// Serve answers on a listener until Shutdown, and then returns nil.
func (s *Server) Serve(listener net.Listener) error {
	defer context.AfterFunc(s.reading, func() { _ = listener.Close() })()
	for tries := 0; ; {
		socket, err := listener.Accept()
		switch {
		case err == nil:
			tries = 0
			s.startConn(socket)
		case s.reading.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default: // such as too many open files
			message.Backoff(s.reading, tries)
			tries++
		}
	}
}

// startConn serves a new connection in the background. Past the limit, the connection is refused or just closed.
func (s *Server) startConn(socket net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	slots := s.slots
	withinLimit := len(slots) < cap(slots)
	if !withinLimit {
		s.warn("MQTT connections are refused at their limit", "limit", cap(slots))
		slots = s.spareSlots
	}
	if s.reading.Err() != nil || len(slots) == cap(slots) {
		_ = socket.Close()
		return
	}

	slots <- struct{}{}
	s.connections.Go(func() {
		defer func() { <-slots }()
		s.serveConn(socket, withinLimit)
	})
}

// Shutdown takes no more requests, answers those under way until ctx ends, and hangs up.
func (s *Server) Shutdown(ctx context.Context) {
	s.mu.Lock()
	s.stopReading()
	s.mu.Unlock()
	defer s.stopWorking()
	defer context.AfterFunc(ctx, s.stopWorking)()
	s.connections.Wait()
}
