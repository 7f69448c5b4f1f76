package kserve

import (
	"context"
	"errors"
	"io"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// meteredServer registers services so that the messages of all their calls are charged to the budget, both ways.
type meteredServer struct {
	*grpc.Server
	codec replyCodec
}

func (s meteredServer) RegisterService(given *grpc.ServiceDesc, handler any) {
	desc := *given
	desc.Methods = slices.Clone(desc.Methods)
	for i, method := range desc.Methods {
		desc.Methods[i].Handler = s.meterUnary(method.Handler)
	}
	desc.Streams = slices.Clone(desc.Streams)
	for i, stream := range desc.Streams {
		desc.Streams[i].Handler = s.meterStream(stream.Handler)
	}
	s.Server.RegisterService(&desc, handler)
}

func (s meteredServer) newReceiver(ctx context.Context, unmetered func(any) error) *receiver {
	return &receiver{ctx: ctx, codec: s.codec.GRPC, budget: s.codec.budget, unmetered: unmetered}
}

func (s meteredServer) meterUnary(handler grpc.MethodHandler) grpc.MethodHandler {
	return func(server any, ctx context.Context, receive func(any) error, interceptor grpc.UnaryServerInterceptor) (any, error) {
		r := s.newReceiver(ctx, receive)
		defer r.close()
		message, err := handler(server, ctx, r.receive, interceptor)
		switch {
		case errors.Is(err, io.EOF):
			return nil, status.Error(codes.Internal, "grpc: the call has no request message")
		case err != nil:
			return nil, err
		}
		return reply{ctx, message}, nil
	}
}

func (s meteredServer) meterStream(handler grpc.StreamHandler) grpc.StreamHandler {
	return func(server any, stream grpc.ServerStream) error {
		metered := &meteredStream{ServerStream: stream, receiver: s.newReceiver(stream.Context(), stream.RecvMsg)}
		defer metered.receiver.close()
		return handler(server, metered)
	}
}

type meteredStream struct {
	grpc.ServerStream
	receiver *receiver
}

func (s *meteredStream) RecvMsg(into any) error { return s.receiver.receive(into) }

func (s *meteredStream) SendMsg(message any) error {
	return s.ServerStream.SendMsg(reply{s.Context(), message})
}
