package servers

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"

	"github.com/tutti-gateway/tutti/backends/internal/pool"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/client"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

func intercepted(t *testing.T, address string, interceptors ...grpc.DialOption) *Pool {
	t.Helper()
	p, err := Start(Options{
		Options: pool.Options{
			Addresses: []string{"grpc://" + address}, Lookup: net.DefaultResolver.LookupHost,
			Refresh: time.Minute, HealthTimeout: time.Minute, EjectFor: time.Minute, SlowStart: time.Minute,
		},
		Models: []string{"echo", "words"},
		Client: client.Options{GRPC: interceptors},
	})
	if err != nil {
		t.Fatal(err)
	}
	p.Settle(t.Context())
	return p
}

func TestAnAbandonedCallIsCancelledOnlyAfterTheGrace(t *testing.T) {
	address := testenv.Triton(t, testenv.TritonModels(), testenv.Load("echo", "words")...).GRPC
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	// Each inference is handed to the test, and never ends by itself.
	calls := make(chan context.Context)
	release := make(chan struct{})
	hold := func(
		ctx context.Context, method string, in, out any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		if method == pb.GRPCInferenceService_ModelInfer_FullMethodName {
			calls <- ctx
			<-release
		}
		return invoke(ctx, method, in, out, conn, options...)
	}
	p := intercepted(t, address, grpc.WithUnaryInterceptor(hold))
	defer p.Close()
	defer close(release)

	deadline := time.Now().Add(time.Hour)
	ctx, cancel := context.WithDeadline(t.Context(), deadline)
	defer cancel()
	failed := make(chan error)
	go func() {
		_, err := p.Target("echo", "").Infer(ctx,
			Call{Request: &kserve.Request{Inputs: []kserve.Tensor{{Name: "text", Value: tensor.New([]string{"a"}, 1, 1)}}}})
		failed <- err
	}()
	var sent context.Context
	select {
	case sent = <-calls:
	case err := <-failed:
		t.Fatal(err)
	}
	if got, _ := sent.Deadline(); !got.Equal(deadline.Add(grace)) {
		t.Errorf("the server's deadline is %v after the caller's", got.Sub(deadline))
	}
	left := time.Now()
	cancel()
	if !errors.Is(<-failed, context.Canceled) {
		t.Error("the caller did not get its own error")
	}
	<-sent.Done()
	if time.Since(left) < grace {
		t.Errorf("the call was cancelled after %v", time.Since(left))
	}
}

func TestAClosingPoolWaitsForAbandonedCalls(t *testing.T) {
	address := testenv.Triton(t, testenv.TritonModels(), testenv.Load("echo", "words")...).GRPC
	for model, input := range map[string]kserve.Tensor{
		"echo":  {Name: "text", Value: tensor.New([]string{"a"}, 1, 1)},
		"words": {Name: "text_input", Value: tensor.New([]string{"a"}, 1)},
	} {
		ctx, leave := context.WithCancel(t.Context())
		atEnd := make(chan connectivity.State, 1)
		hold := func(sent context.Context, conn *grpc.ClientConn) error {
			leave()
			<-sent.Done()
			atEnd <- conn.GetState()
			return sent.Err()
		}
		unary := func(
			ctx context.Context, method string, in, out any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
		) error {
			if method == pb.GRPCInferenceService_ModelInfer_FullMethodName {
				return hold(ctx, conn)
			}
			return invoke(ctx, method, in, out, conn, options...)
		}
		stream := func(ctx context.Context, _ *grpc.StreamDesc, conn *grpc.ClientConn, _ string, _ grpc.Streamer,
			_ ...grpc.CallOption) (grpc.ClientStream, error) {
			return nil, hold(ctx, conn)
		}
		p := intercepted(t, address, grpc.WithUnaryInterceptor(unary), grpc.WithStreamInterceptor(stream))
		_, err := p.Target(model, "").Infer(ctx,
			Call{Request: &kserve.Request{Inputs: []kserve.Tensor{input}}, OnResponse: func(*kserve.Response) error {
				return nil
			}})
		p.Close()
		if !errors.Is(err, context.Canceled) {
			t.Fatalf("%s: %v", model, err)
		}
		if <-atEnd == connectivity.Shutdown {
			t.Errorf("%s: the connection was closed under the call", model)
		}
	}
}
