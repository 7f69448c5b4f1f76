package kserve

import (
	"context"
	"math"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

const (
	handshakeTimeout = 10 * time.Second
	// pingInterval is how long a connection may be silent before it is checked.
	pingInterval = 2 * time.Minute
	// minClientPing is under the 10 seconds that grpc-go's keepalive allows, so that no such client is turned away.
	minClientPing = 5 * time.Second
	// spareStreams lets a connection pass the service's limit, so that callers are refused and not left to wait.
	spareStreams = 128
	// connectionWindow only paces a connection. What its calls hold is bounded by their own windows.
	connectionWindow = 16 << 20
)

// GRPCServer is the gRPC door, with gRPC's health and reflection services.
type GRPCServer struct {
	server meteredServer
	stop   context.CancelFunc
}

// grpcDoor implements the protocol's gRPC service.
type grpcDoor struct {
	pb.UnsafeGRPCInferenceServiceServer
	service *gateway.Service
	// stopping is closed when the server shuts down.
	stopping <-chan struct{}
	// lease is set only in the copy of the door that answers one ModelInfer. See withLease.
	lease gateway.Lease
}

// NewGRPCServer returns a server that answers from a service. The options, such as credentials, are applied after
// the server's own. An interceptor must be a chained one.
func NewGRPCServer(service *gateway.Service, options ...grpc.ServerOption) *GRPCServer {
	limits := service.Limits()
	stopping, stop := context.WithCancel(context.Background())
	door := &grpcDoor{service: service, stopping: stopping.Done()}
	codec := replyCodec{GRPC: v2codec.GRPC{MaxBytes: limits.BodyBytes}, budget: service.Memory(), conns: new(connections)}

	defaults := []grpc.ServerOption{
		grpc.ForceServerCodecV2(codec),
		grpc.StaticStreamWindowSize(flowWindow),
		grpc.StaticConnWindowSize(connectionWindow),
		grpc.MaxRecvMsgSize(limits.BodyBytes),
		grpc.MaxConcurrentStreams(uint32(min(limits.Requests, math.MaxInt32) + spareStreams)),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingInterval}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: minClientPing, PermitWithoutStream: true}),
		grpc.InTapHandle(limitArrival(limits.Timeout)),
		grpc.UnaryInterceptor(door.interceptUnary),
		grpc.StreamInterceptor(door.interceptStream),
	}
	server := meteredServer{grpc.NewServer(append(defaults, options...)...), codec}
	server.RegisterService(door.serviceDesc(), door)
	grpc_health_v1.RegisterHealthServer(server, healthServer{door: door})
	reflection.Register(server)
	return &GRPCServer{server: server, stop: stop}
}

// RegisterService adds another door's service, before Serve.
func (s *GRPCServer) RegisterService(description *grpc.ServiceDesc, handler any) {
	s.server.RegisterService(description, handler)
}

// Serve answers on a listener until Shutdown, and closes it.
func (s *GRPCServer) Serve(listener net.Listener) error {
	return s.server.Serve(knownListener{listener, s.server.codec.conns})
}

// Shutdown takes no more requests, on open streams either, and lets those under way finish until ctx ends.
func (s *GRPCServer) Shutdown(ctx context.Context) {
	s.stop()
	defer context.AfterFunc(ctx, s.server.Stop)()
	s.server.GracefulStop()
}
