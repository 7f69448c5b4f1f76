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
	// spareConnections is how many past the limit may wait to be told so. Any more are closed at once.
	spareConnections = 128
)

// Server speaks MQTT 3.1, 3.1.1 and 5, but is no broker: an answer goes to the connection that asked, subscribed or
// not, and nothing passes from one connection to another or outlives it.
type Server struct {
	service *gateway.Service
	options ServerOptions
	desks   desks
	// others refuses the topics that no route has.
	others *message.Desk
	// wire writes packets. Its broker is never run.
	wire *mochi.Server
	// seats has a token for each connection that is served, and spare for each that is being refused.
	seats, spare chan struct{}
	warn         func(words string, args ...any)

	// reading ends when the drain begins, and working when its time is up.
	reading, working         context.Context
	stopReading, stopWorking context.CancelFunc
	mu                       sync.Mutex // orders new connections before the drain
	connections              sync.WaitGroup
}

// NewServer returns a server for a service that has a config. It must be shut down.
func NewServer(service *gateway.Service, options ServerOptions) (*Server, error) {
	everything := Route{Topic: "#"}
	s := &Server{service: service, options: options, others: message.NewDesk(service, serverDoor, everything, codec(options.Konduit))}
	s.desks = newDesks(service, serverDoor, options.Routes, codec(options.Konduit))
	if len(s.desks) == 0 {
		s.desks = desks{s.others}
	}
	if err := cmp.Or(options.Check(), s.desks.check()); err != nil {
		return nil, err
	}
	s.wire = mochi.New(&mochi.Options{Logger: slog.New(slog.DiscardHandler)}) // its log has whole packets, with passwords
	s.wire.Options.Capabilities.MaximumClientWritesPending = 0                // a queue of the broker, made for each connection
	s.wire.Options.ClientNetReadBufferSize = 1
	s.seats = make(chan struct{}, cmp.Or(options.MaxConnections, DefaultMaxConnections))
	s.spare = make(chan struct{}, spareConnections)
	s.warn = message.NewWarner()
	s.working, s.stopWorking = context.WithCancel(context.Background())
	s.reading, s.stopReading = context.WithCancel(s.working)
	return s, nil
}

// Serve answers on a listener until Shutdown, and then returns nil.
func (s *Server) Serve(listener net.Listener) error {
	defer context.AfterFunc(s.reading, func() { _ = listener.Close() })()
	for tries := 0; ; {
		socket, err := listener.Accept()
		switch {
		case err == nil:
			tries = 0
			s.attach(socket)
		case s.reading.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default: // such as too many open files
			message.Pause(s.reading, tries)
			tries++
		}
	}
}

func (s *Server) attach(socket net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	place := s.seats
	if len(place) == cap(place) {
		s.warn("MQTT connections are refused at their limit", "limit", cap(place))
		place = s.spare
	}
	if s.reading.Err() != nil || len(place) == cap(place) {
		_ = socket.Close()
		return
	}
	place <- struct{}{}
	s.connections.Go(func() {
		defer func() { <-place }()
		s.converse(socket, place == s.seats)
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
