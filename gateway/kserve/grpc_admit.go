package kserve

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/tap"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/codec/intake"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// This file decides who may make a gRPC call, and does so before the call's message is read.

// skipsIdentify has the calls whose caller is not identified here: those of health, which need no credentials, and
// ModelInfer, which identifies its caller as it takes a lease.
var skipsIdentify = map[string]bool{
	pb.GRPCInferenceService_ServerLive_FullMethodName:  true,
	pb.GRPCInferenceService_ServerReady_FullMethodName: true,
	pb.GRPCInferenceService_ModelInfer_FullMethodName:  true,
	grpc_health_v1.Health_Check_FullMethodName:         true,
	grpc_health_v1.Health_List_FullMethodName:          true,
	grpc_health_v1.Health_Watch_FullMethodName:         true,
}

// serviceDesc returns the generated description, with its handlers wrapped to turn a caller away before the message is
// read. An interceptor could not do that, since it runs after the decoding.
func (d *grpcDoor) serviceDesc() *grpc.ServiceDesc {
	desc := pb.GRPCInferenceService_ServiceDesc
	desc.Methods = slices.Clone(desc.Methods)
	for i, method := range desc.Methods {
		switch name := "/" + desc.ServiceName + "/" + method.MethodName; {
		case name == pb.GRPCInferenceService_ModelInfer_FullMethodName:
			desc.Methods[i].Handler = d.withLease(method.Handler)
		case !skipsIdentify[name]:
			desc.Methods[i].Handler = d.withIdentify(method.Handler)
		}
	}
	return &desc
}

// withIdentify wraps a generated handler so that it refuses an unknown caller.
func (d *grpcDoor) withIdentify(generated grpc.MethodHandler) grpc.MethodHandler {
	return func(server any, ctx context.Context, receive func(any) error, interceptor grpc.UnaryServerInterceptor) (any, error) {
		if err := d.identify(ctx); err != nil {
			return nil, err
		}
		return generated(server, ctx, receive, interceptor)
	}
}

// withLease wraps a generated handler so that it calls a copy of the door that holds a lease.
func (d *grpcDoor) withLease(generated grpc.MethodHandler) grpc.MethodHandler {
	return func(_ any, ctx context.Context, receive func(any) error, interceptor grpc.UnaryServerInterceptor) (_ any, err error) {
		defer dag.Recover(&err) // the interceptor does not cover the decoding
		leased := *d
		leased.lease, err = d.service.Hold(gateway.OverGRPC(ctx))
		if err != nil {
			return nil, toStatus(ctx, err).Err()
		}
		defer leased.lease.Release()
		receiveOnLease := func(into any) error { return receive(intake.Message{Into: into, Meter: leased.lease.Meter()}) }
		return generated(&leased, ctx, receiveOnLease, interceptor)
	}
}

// identify returns the status that refuses an unknown caller, or nil.
func (d *grpcDoor) identify(ctx context.Context) error {
	if _, err := d.service.Identify(gateway.OverGRPC(ctx)); err != nil {
		return toStatus(ctx, err).Err()
	}
	return nil
}

type controlPlaneKey struct{}

// controlPlaneOf returns the caller's controlPlane, which interceptUnary has put in the context.
func controlPlaneOf(ctx context.Context) controlPlane {
	return ctx.Value(controlPlaneKey{}).(controlPlane)
}

// interceptUnary gives a call its controlPlane, and turns the call's error or panic into a status.
func (d *grpcDoor) interceptUnary(
	ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler,
) (response any, err error) {
	defer func() {
		if err != nil {
			err = toStatus(ctx, err).Err()
		}
	}()
	defer dag.Recover(&err)

	if !skipsIdentify[info.FullMethod] {
		plane, err := newControlPlane(d.service, gateway.OverGRPC(ctx))
		if err != nil {
			return nil, err
		}
		ctx = context.WithValue(ctx, controlPlaneKey{}, plane)
	}
	return handler(ctx, request)
}

// interceptStream refuses an unknown caller at once, with a status. Each request on a stream is admitted by itself too.
func (d *grpcDoor) interceptStream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if !skipsIdentify[info.FullMethod] {
		if err := d.identify(stream.Context()); err != nil {
			return err
		}
	}
	return handler(server, stream)
}

// limitArrival ends an inference whose message never arrives whole, since that holds a lease. It allows one timeout for
// arriving and one for running. Of gRPC's hooks, only a tap runs early enough to interrupt the receiving.
func limitArrival(timeout time.Duration) tap.ServerInHandle {
	return func(ctx context.Context, info *tap.Info) (context.Context, error) {
		ctx, interrupt := context.WithCancelCause(ctx)
		ctx = context.WithValue(ctx, interruptKey{}, interrupt)
		isInfer := info.FullMethodName == pb.GRPCInferenceService_ModelInfer_FullMethodName
		isKonduitPredict := strings.HasSuffix(info.FullMethodName, "/predict")
		if !isInfer && !isKonduitPredict {
			return ctx, nil
		}
		ctx, cancel := context.WithTimeout(ctx, 2*timeout)
		_ = cancel // gRPC cancels the parent when the call ends
		return ctx, nil
	}
}

type interruptKey struct{}

var errSlowMessage = errors.New("the message did not arrive in time")

// limitMessage ends a call after some time, unless the timer is stopped. A large message holds memory as it arrives.
func limitMessage(ctx context.Context, within time.Duration) *time.Timer {
	return time.AfterFunc(within, func() {
		if interrupt, ok := ctx.Value(interruptKey{}).(context.CancelCauseFunc); ok {
			interrupt(errSlowMessage)
		}
	})
}
