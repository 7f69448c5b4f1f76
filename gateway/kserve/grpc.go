package kserve

import (
	"context"
	"math"
	"net"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/tap"

	"github.com/tutti-gateway/tutti/dag"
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
)

// GRPCServer is the gRPC door, with gRPC's health and reflection services.
type GRPCServer struct {
	server *grpc.Server
	stop   context.CancelFunc
}

// NewGRPCServer returns a server that answers from a service. The options, such as credentials, follow its own.
// An interceptor must be a chained one.
func NewGRPCServer(service *gateway.Service, options ...grpc.ServerOption) *GRPCServer {
	limits := service.Limits()
	stopping, stop := context.WithCancel(context.Background())
	door := &grpcDoor{service: service, stopping: stopping.Done()}
	server := grpc.NewServer(append([]grpc.ServerOption{
		grpc.ForceServerCodecV2(v2codec.GRPC{MaxBytes: limits.BodyBytes}),
		grpc.MaxRecvMsgSize(limits.BodyBytes),
		grpc.MaxConcurrentStreams(uint32(min(limits.Requests, math.MaxInt32) + spareStreams)),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingInterval}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: minClientPing, PermitWithoutStream: true}),
		grpc.InTapHandle(limitArrival(limits.Timeout)),
		grpc.UnaryInterceptor(door.guard),
		grpc.StreamInterceptor(door.guardStream),
	}, options...)...)
	server.RegisterService(door.description(), door)
	grpc_health_v1.RegisterHealthServer(server, health{door: door})
	reflection.Register(server)
	return &GRPCServer{server, stop}
}

// RegisterService adds another door's service, before Serve.
func (s *GRPCServer) RegisterService(description *grpc.ServiceDesc, handler any) {
	s.server.RegisterService(description, handler)
}

// Serve answers on a listener until Shutdown, and closes it.
func (s *GRPCServer) Serve(listener net.Listener) error { return s.server.Serve(listener) }

// Shutdown takes no more requests, on open streams either, and lets those under way finish until ctx ends.
func (s *GRPCServer) Shutdown(ctx context.Context) {
	s.stop()
	defer context.AfterFunc(ctx, s.server.Stop)()
	s.server.GracefulStop()
}

// limitArrival ends an inference whose message never arrives whole, since it holds a place among those under way.
// It allows one timeout for arriving and one for running. No later hook can interrupt the receiving.
func limitArrival(timeout time.Duration) tap.ServerInHandle {
	return func(ctx context.Context, info *tap.Info) (context.Context, error) {
		if info.FullMethodName == pb.GRPCInferenceService_ModelInfer_FullMethodName || strings.HasSuffix(info.FullMethodName, "/predict") {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, 2*timeout)
			_ = cancel // gRPC cancels the parent when the call ends
		}
		return ctx, nil
	}
}

// open are the calls that need no guest: those of health, which need no credentials, and one that has its lease.
var open = map[string]bool{
	pb.GRPCInferenceService_ServerLive_FullMethodName:  true,
	pb.GRPCInferenceService_ServerReady_FullMethodName: true,
	pb.GRPCInferenceService_ModelInfer_FullMethodName:  true,
	grpc_health_v1.Health_Check_FullMethodName:         true,
	grpc_health_v1.Health_List_FullMethodName:          true,
	grpc_health_v1.Health_Watch_FullMethodName:         true,
}

type guestKey struct{}

// guestOf returns the guest that guard has let in.
func guestOf(ctx context.Context) guest { return ctx.Value(guestKey{}).(guest) }

// guard identifies a caller, and turns a call's error or panic into a status.
func (d *grpcDoor) guard(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (response any, err error) {
	defer func() {
		if err != nil {
			err = refuse(ctx, err).status()
		}
	}()
	defer dag.Recover(&err)
	if !open[info.FullMethod] {
		g, err := identify(d.service, gateway.OverGRPC(ctx))
		if err != nil {
			return nil, err
		}
		ctx = context.WithValue(ctx, guestKey{}, g)
	}
	return handler(ctx, request)
}

// guardStream refuses an unknown caller at once, with the code. Each request on a stream is admitted by itself too.
func (d *grpcDoor) guardStream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if !open[info.FullMethod] {
		if _, err := d.service.Identify(gateway.OverGRPC(stream.Context())); err != nil {
			return refuse(stream.Context(), err).status()
		}
	}
	return handler(server, stream)
}

type grpcDoor struct {
	pb.UnsafeGRPCInferenceServiceServer
	service  *gateway.Service
	stopping <-chan struct{}
	// lease is set in the copy of the door that answers one ModelInfer.
	lease gateway.Lease
}

// description is the generated one, but for turning a caller away before its message is read.
func (d *grpcDoor) description() *grpc.ServiceDesc {
	description := pb.GRPCInferenceService_ServiceDesc
	description.Methods = slices.Clone(description.Methods)
	for i, method := range description.Methods {
		switch name := "/" + description.ServiceName + "/" + method.MethodName; {
		case name == pb.GRPCInferenceService_ModelInfer_FullMethodName:
			description.Methods[i].Handler = d.leased(method.Handler)
		case !open[name]:
			description.Methods[i].Handler = d.identified(method.Handler)
		}
	}
	return &description
}

func (d *grpcDoor) identified(generated grpc.MethodHandler) grpc.MethodHandler {
	return func(server any, ctx context.Context, receive func(any) error, interceptor grpc.UnaryServerInterceptor) (any, error) {
		if _, err := d.service.Identify(gateway.OverGRPC(ctx)); err != nil {
			return nil, refuse(ctx, err).status()
		}
		return generated(server, ctx, receive, interceptor)
	}
}

func (d *grpcDoor) leased(generated grpc.MethodHandler) grpc.MethodHandler {
	return func(_ any, ctx context.Context, receive func(any) error, interceptor grpc.UnaryServerInterceptor) (_ any, err error) {
		defer dag.Recover(&err) // the interceptor does not cover the decoding
		leased := *d
		leased.lease, err = d.service.Hold(gateway.OverGRPC(ctx))
		if err != nil {
			return nil, refuse(ctx, err).status()
		}
		defer leased.lease.Release()
		return generated(&leased, ctx, receive, interceptor)
	}
}
