package main

import (
	"context"
	"net/http"

	"google.golang.org/grpc"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/telemetry"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/admin"
	"github.com/tutti-gateway/tutti/gateway/compat"
	"github.com/tutti-gateway/tutti/gateway/console"
	"github.com/tutti-gateway/tutti/gateway/konduit"
	"github.com/tutti-gateway/tutti/gateway/kserve"
	"github.com/tutti-gateway/tutti/gateway/openapi"
	"github.com/tutti-gateway/tutti/gateway/rest"
)

// customEndpoints are the endpoints that a Konduit config may name. A build of your own adds them here.
var customEndpoints = konduit.Registry{}

// httpDoors is the one list of the doors on the HTTP port.
func httpDoors(s *settings, service *gateway.Service, observer *telemetry.Telemetry, reload func(context.Context) error) http.Handler {
	if s.onlyHealth {
		return kafkaHealth(service)
	}
	middleware := observer.Middleware()
	if s.konduit != nil {
		middleware = append(middleware, konduit.Middleware(service, s.konduit, customEndpoints))
	}
	router := rest.New(service, middleware...)
	kserve.AddRoutes(router, service)
	compat.AddRoutes(router, service)
	console.AddRoutes(router, service)
	openapi.AddRoutes(router, service)
	observer.Registry.MustRegister(kserve.NewCollector(service))
	admin.AddRoutes(router, service, observer.Metrics(), reload)
	return router
}

// kafkaHealth is the listener that Konduit has beside a Kafka consumer.
func kafkaHealth(service *gateway.Service) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path != "/health":
			http.Error(w, "there is no such route: GET /health", http.StatusNotFound)
		case !service.Ready():
			http.Error(w, "the server is not ready", http.StatusServiceUnavailable)
		default:
			_, _ = w.Write([]byte("Kafka server running")) // it fails only for a caller who has left
		}
	})
}

// probeDoors returns the routes on the port of --metrics, which asks for no key or certificate.
func probeDoors(service *gateway.Service, observer *telemetry.Telemetry, sites gateway.Sites) http.Handler {
	mux := http.NewServeMux()
	metrics := observer.Metrics()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		if err := sites.Check(r); err != nil {
			http.Error(w, err.Error(), gateway.HTTPStatus(err))
			return
		}
		metrics.ServeHTTP(w, r)
	})
	mux.Handle("GET /v2/health/", rest.New(service))
	return mux
}

// grpcDoor returns the server of the gRPC port.
func grpcDoor(s *settings, service *gateway.Service, observer *telemetry.Telemetry, options ...grpc.ServerOption) *kserve.GRPCServer {
	server := kserve.NewGRPCServer(service, append(options, observer.GRPCOptions()...)...)
	if s.konduit != nil {
		konduit.RegisterGRPC(server, service)
	}
	return server
}
