package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/telemetry"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/kafka"
	"github.com/tutti-gateway/tutti/gateway/mqtt"
	"github.com/tutti-gateway/tutti/gateway/socket"
)

const (
	headerTimeout  = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
)

// ports are a server's listeners, any of which may be nil, and what answers on them.
type ports struct {
	http, grpc, metrics, mqtt net.Listener
	descriptors               *socket.Descriptors
	failed                    chan error              // has the error with which each server ends
	stops                     []func(context.Context) // each shuts one door down
}

// listen opens the ports. They must be closed, also after an error.
func listen(s *settings) (*ports, error) {
	p := &ports{failed: make(chan error, 4), descriptors: socket.NewDescriptors()}
	wanted := []struct {
		flag, address string
		listener      *net.Listener
	}{
		{"http", s.http, &p.http},
		{"grpc", s.grpc, &p.grpc},
		{"metrics", s.metrics, &p.metrics},
		{"mqtt", s.mqtt, &p.mqtt},
	}
	for _, port := range wanted {
		if port.address == "" {
			continue
		}
		listener, err := net.Listen("tcp", port.address)
		if err != nil {
			return p, fmt.Errorf("%w: choose another address with --%s", err, port.flag)
		}
		*port.listener = p.descriptors.Listener(listener)
	}
	return p, nil
}

func (p *ports) close() {
	defer p.descriptors.Close()
	for _, listener := range []net.Listener{p.http, p.grpc, p.metrics, p.mqtt} {
		if listener != nil {
			_ = listener.Close() // its server may have done so
		}
	}
}

// serve starts the HTTP and gRPC servers, which answer probes while the service has no config.
func (p *ports) serve(
	s *settings, tlsConfig *tls.Config, service *gateway.Service, observer *telemetry.Telemetry, reload func(context.Context) error,
) {
	handler := httpDoors(s, service, observer, reload)
	if policy := s.cors(); policy != nil {
		handler = policy.Handler(handler)
	}
	options := []grpc.ServerOption{grpc.MaxHeaderListSize(maxHeaderBytes), p.descriptors.GRPCOption()}
	if tlsConfig != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(tlsConfig)))
	}
	if p.http != nil {
		listener := socket.Listener(p.http)
		if tlsConfig != nil {
			listener = tls.NewListener(listener, tlsConfig)
		}
		p.serveHTTP(s, listener, handler)
	}
	if p.metrics != nil {
		p.serveHTTP(s, p.metrics, probeDoors(service, observer, s.metricsSites(p.metrics)))
	}
	if p.grpc != nil {
		server := grpcDoor(s, service, observer, options...)
		p.stops = append(p.stops, server.Shutdown)
		go func() { p.failed <- server.Serve(p.grpc) }()
	}
}

func (p *ports) serveHTTP(s *settings, listener net.Listener, handler http.Handler) {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: min(headerTimeout, s.bodyTimeout),
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ConnContext:       socket.ConnContext,
		// A caller who sends or reads slowly holds a place among the requests under way, so its request must time out.
		ReadTimeout:  s.bodyTimeout,
		WriteTimeout: s.bodyTimeout + s.limits.Timeout + gateway.WriteTimeout,
		// net/http logs a line for each failed handshake, which anyone can cause.
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	socket.Watch(server)
	p.stops = append(p.stops, func(ctx context.Context) {
		if server.Shutdown(ctx) != nil {
			slog.Warn("requests were cut off by --drain-timeout")
			_ = server.Close() // the listener is closed already
		}
	})
	go func() { p.failed <- server.Serve(listener) }()
}

// serveStreams opens the doors for Kafka and MQTT, once the service has a config.
func (p *ports) serveStreams(ctx context.Context, s *streamSettings, tlsConfig *tls.Config, service *gateway.Service) error {
	if listener := p.mqtt; listener != nil {
		server, err := mqtt.NewServer(service, s.mqttServer)
		if err != nil {
			return err
		}
		if tlsConfig != nil {
			listener = tls.NewListener(listener, tlsConfig)
		}
		p.stops = append(p.stops, server.Shutdown)
		go func() { p.failed <- server.Serve(listener) }()
	}
	if s.mqttClient.Broker != "" {
		client, err := mqtt.Connect(ctx, service, s.mqttClient)
		if err != nil {
			return err
		}
		p.stops = append(p.stops, client.Shutdown)
	}
	if len(s.kafka.Brokers) > 0 {
		door, err := kafka.Connect(ctx, service, s.kafka)
		if err != nil {
			return err
		}
		p.stops = append(p.stops, door.Shutdown)
	}
	return nil
}

// drain takes no more connections, and lets the requests under way finish for a while.
func (p *ports) drain(timeout time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	var draining sync.WaitGroup
	for _, stop := range p.stops {
		draining.Go(func() { stop(ctx) })
	}
	draining.Wait()
}

// describe returns the addresses, for the log.
func (p *ports) describe(s *settings, secure bool) []any {
	scheme := "http://"
	if secure {
		scheme = "https://"
	}
	var fields []any
	if p.http != nil && s.onlyHealth {
		fields = append(fields, "health", scheme+p.http.Addr().String()+"/health")
	} else if p.http != nil {
		fields = append(fields, "url", scheme+p.http.Addr().String()+"/predict")
	}
	if p.grpc != nil {
		fields = append(fields, "grpc", p.grpc.Addr().String())
	}
	if p.metrics != nil {
		fields = append(fields, "metrics", p.metrics.Addr().String())
	}
	if p.mqtt != nil {
		fields = append(fields, "mqtt", p.mqtt.Addr().String())
	}
	return fields
}
