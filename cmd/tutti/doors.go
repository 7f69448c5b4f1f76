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
	"github.com/tutti-gateway/tutti/gateway/kserve"
	"github.com/tutti-gateway/tutti/gateway/openapi"
	"github.com/tutti-gateway/tutti/gateway/rest"
)

// httpDoors is the one list of the doors on the HTTP port.
func httpDoors(service *gateway.Service, seen *telemetry.Telemetry, reload func(context.Context) error) http.Handler {
	router := rest.New(service, seen.Middleware()...)
	kserve.AddRoutes(router, service)
	compat.AddRoutes(router, service)
	console.AddRoutes(router, service)
	openapi.AddRoutes(router, service)
	seen.Registry.MustRegister(kserve.NewCollector(service))
	admin.AddRoutes(router, service, seen.Metrics(), reload)
	return router
}

// probeDoors are those on the port of --metrics, which asks for no key or certificate.
func probeDoors(service *gateway.Service, seen *telemetry.Telemetry) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", seen.Metrics())
	mux.Handle("GET /v2/health/", rest.New(service))
	return mux
}

func grpcDoor(service *gateway.Service, seen *telemetry.Telemetry, options ...grpc.ServerOption) *kserve.GRPCServer {
	return kserve.NewGRPCServer(service, append(options, seen.GRPCOptions()...)...)
}
