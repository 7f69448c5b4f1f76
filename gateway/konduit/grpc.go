package konduit

import (
	"context"
	"log/slog"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tutti-gateway/tutti/configs/konduitfile"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/internal/codec/intake"
)

// RegisterGRPC adds ai.konduit.serving.Inference to a server of package kserve, whose codec passes bytes through.
// Konduit declares the method on DataScheme, but the bytes of the request and of the reply are a DataMap.
func RegisterGRPC(server grpc.ServiceRegistrar, service *gateway.Service) {
	handler := func(_ any, ctx context.Context, receive func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		reply, err := predictGRPC(ctx, service, receive)
		if err != nil {
			return nil, toStatus(ctx, err)
		}
		return reply, nil
	}
	description := &grpc.ServiceDesc{
		ServiceName: "ai.konduit.serving.Inference",
		Methods:     []grpc.MethodDesc{{MethodName: "predict", Handler: handler}},
	}
	server.RegisterService(description, nil)
}

// toStatus returns an error as a gRPC status, and logs it if it is the server's fault.
func toStatus(ctx context.Context, err error) error {
	if _, isStatus := status.FromError(err); isStatus {
		return err
	}
	code := gateway.GRPCCode(err)
	if code == codes.Internal {
		slog.ErrorContext(ctx, "a request failed", "route", "predict", "step", dag.StepOf(err))
	}
	return status.Error(code, web.ShortMessage(err))
}

// predictGRPC answers one call. It admits the caller before it receives the message.
func predictGRPC(ctx context.Context, service *gateway.Service, receive func(any) error) (_ []byte, err error) {
	defer dag.Recover(&err)
	lease, err := service.Admit(gateway.OverGRPC(ctx), "")
	if err != nil {
		return nil, err
	}
	defer lease.Release()

	var message []byte
	if err := receive(intake.Message{Into: &message, Meter: lease.Meter()}); err != nil {
		return nil, err
	}
	in, err := konduitfile.DataProto.Read(message)
	if err != nil {
		return nil, err
	}
	return runPipeline(ctx, lease, in, konduitfile.DataProto)
}
