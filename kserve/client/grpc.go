package client

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

type grpcTransport struct {
	options *Options
	conn    *grpc.ClientConn
	pairs   []string // the client's own headers, as metadata
}

// newGRPC returns a transport that connects at its first call. It sets no keepalive, since Triton drops a client
// that pings more often than every five minutes.
func newGRPC(u *url.URL, options *Options) (transport, error) {
	security := insecure.NewCredentials()
	if u.Scheme == "grpcs" {
		security = credentials.NewTLS(options.TLS)
	}
	settings := []grpc.DialOption{
		grpc.WithTransportCredentials(security),
		grpc.WithDefaultCallOptions(
			grpc.ForceCodecV2(v2codec.GRPC{MaxBytes: options.MaxReplyBytes}), grpc.MaxCallRecvMsgSize(options.MaxReplyBytes)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 2 * time.Second},
			MinConnectTimeout: options.ConnectTimeout,
		}),
		// Fixed windows let a large tensor flow at once, and spare small calls the pings that size a dynamic one.
		grpc.WithStaticStreamWindowSize(8 << 20), grpc.WithStaticConnWindowSize(32 << 20),
	}
	if host := options.Header.Get("Host"); host != "" {
		settings = append(settings, grpc.WithAuthority(host))
	}
	if options.Dial != nil {
		settings = append(settings, grpc.WithContextDialer(options.Dial))
	}
	// With passthrough, the name is resolved again for each connection.
	conn, err := grpc.NewClient("passthrough:///"+url.PathEscape(u.Host), append(settings, options.GRPC...)...)
	if err != nil {
		return nil, invalidf("%v", err)
	}
	return &grpcTransport{options: options, conn: conn, pairs: pairsOf(options.Header)}, nil
}

func (g *grpcTransport) close() error { return g.conn.Close() }

// outgoing returns a context that has a call's headers as gRPC metadata.
func (g *grpcTransport) outgoing(ctx context.Context) context.Context {
	pairs := g.pairs
	if ctx.Value(headerKey{}) != nil {
		pairs = pairsOf(g.options.header(ctx))
	}
	if pairs == nil {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, pairs...)
}

// pairsOf returns headers as alternating keys and values. Host is left out, since it is the connection's authority.
func pairsOf(header http.Header) (pairs []string) {
	for key, values := range header {
		for _, value := range values {
			if key != "Host" {
				pairs = append(pairs, strings.ToLower(key), value)
			}
		}
	}
	return pairs
}

func (g *grpcTransport) compression() []grpc.CallOption {
	if g.options.Compression == "" {
		return nil
	}
	return []grpc.CallOption{grpc.UseCompressor(g.options.Compression)}
}

func (g *grpcTransport) invoke(ctx context.Context, path string, in, out proto.Message, options ...grpc.CallOption) error {
	var trailer metadata.MD
	if err := g.conn.Invoke(g.outgoing(ctx), path, in, out, append(options, grpc.Trailer(&trailer))...); err != nil {
		return grpcError(ctx, err, trailer)
	}
	return nil
}

func (g *grpcTransport) call(ctx context.Context, method string, in, out proto.Message) error {
	return g.invoke(ctx, "/"+pb.GRPCInferenceService_ServiceDesc.ServiceName+"/"+method, in, out)
}

func (g *grpcTransport) infer(ctx context.Context, r *kserve.Request) (*kserve.Response, error) {
	in, err := v2codec.RequestProto(r)
	if err != nil {
		return nil, err
	}
	var out pb.ModelInferResponse
	if err := g.invoke(ctx, pb.GRPCInferenceService_ModelInfer_FullMethodName, in, &out, g.compression()...); err != nil {
		return nil, err
	}
	return v2codec.ResponseFromProto(&out, g.options.MaxReplyBytes, r)
}

// grpcError converts the error of a gRPC call. The trailer, which only a server sends, tells a server's UNAVAILABLE
// from a lost connection.
func grpcError(ctx context.Context, err error, trailer metadata.MD) error {
	s := status.Convert(err)
	if ctx.Err() != nil {
		return contextError(ctx.Err())
	}
	canceledAtDeadline := s.Code() == codes.Canceled && isPastDeadline(ctx)
	if s.Code() == codes.DeadlineExceeded || canceledAtDeadline { // the server may notice before the context does
		return contextError(context.DeadlineExceeded)
	}
	broken := s.Code() == codes.Unavailable || strings.Contains(s.Message(), "RST_STREAM")
	if broken && len(trailer) == 0 {
		return connectionError(ctx, errors.New(s.Message()))
	}
	if reason, ok := strings.CutPrefix(s.Message(), "grpc: failed to unmarshal the received message: "); ok {
		return badReply("%s", reason)
	}
	return serverError(grpcCodes[s.Code()], s.Message())
}

func isPastDeadline(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ok && !time.Now().Before(deadline)
}

type grpcStream struct {
	ctx      context.Context
	calls    grpc.BidiStreamingClient[pb.ModelInferRequest, pb.ModelStreamInferResponse]
	maxBytes int
	shared   sync.Map // the open requests that have an output in shared memory, by id
}

func (g *grpcTransport) stream(ctx context.Context) (stream, error) {
	calls, err := pb.NewGRPCInferenceServiceClient(g.conn).ModelStreamInfer(g.outgoing(ctx), g.compression()...)
	if err != nil {
		return nil, grpcError(ctx, err, nil)
	}
	return &grpcStream{ctx: ctx, calls: calls, maxBytes: g.options.MaxReplyBytes}, nil
}

func (s *grpcStream) send(r *kserve.Request) error {
	m, err := v2codec.RequestProto(r)
	if err != nil {
		return err
	}
	if sharesOutputs(r) {
		asked := cloneRequest(&kserve.Request{Outputs: r.Outputs})
		if r.ID == "" {
			return invalidf("on a stream, a request with an output in shared memory needs an ID")
		}
		if _, taken := s.shared.LoadOrStore(r.ID, asked); taken {
			return invalidf("request %.80q is still open on this stream: give each an ID of its own", r.ID)
		}
	}
	switch err := s.calls.Send(m); {
	case errors.Is(err, io.EOF):
		return connectionError(s.ctx, errors.New("the stream has ended, and Recv says why"))
	case err != nil:
		return grpcError(s.ctx, err, nil)
	}
	return nil
}

func (s *grpcStream) closeSend() { _ = s.calls.CloseSend() } // CloseSend never fails

func (s *grpcStream) recv() (*kserve.Response, error) {
	m, err := s.calls.Recv()
	if errors.Is(err, io.EOF) {
		return nil, io.EOF
	}
	if err != nil {
		return nil, grpcError(s.ctx, err, s.calls.Trailer())
	}

	answer := m.GetInferResponse()
	entry, _ := s.shared.Load(answer.GetId())
	asked, _ := entry.(*kserve.Request)
	var response *kserve.Response
	switch {
	case m.GetErrorMessage() != "":
		err = serverError(kserve.Unknown, m.GetErrorMessage())
	case answer == nil:
		err = badReply("it holds neither a response nor an error")
	default:
		response, err = v2codec.ResponseFromProto(answer, s.maxBytes, asked)
	}
	if err != nil {
		response = &kserve.Response{Model: answer.GetModelName(), ID: answer.GetId()}
	}
	moreToCome := response.Parameters[kserve.FinalResponse] == false
	if asked != nil && !moreToCome {
		s.shared.Delete(answer.GetId())
	}
	return response, err
}
