package servers

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"

	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/client"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

func TestAnAbandonedCallIsCancelledOnlyAfterTheGrace(t *testing.T) {
	address := testenv.Triton(t, testenv.TritonModels(), testenv.Load("echo")...).GRPC
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	// Each inference is handed to the test, and never ends by itself.
	calls, release := make(chan context.Context), make(chan struct{})
	hold := func(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		if method == pb.GRPCInferenceService_ModelInfer_FullMethodName {
			calls <- ctx
			<-release
		}
		return invoke(ctx, method, in, out, conn, options...)
	}
	p, err := Start(Options{
		Addresses: []string{"grpc://" + address}, Models: []string{"echo"}, Lookup: net.DefaultResolver.LookupHost,
		Refresh: time.Minute, HealthTimeout: time.Minute, EjectFor: time.Minute, SlowStart: time.Minute,
		Client: client.Options{GRPC: []grpc.DialOption{grpc.WithUnaryInterceptor(hold)}},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	defer close(release)
	p.Settle(t.Context())

	deadline := time.Now().Add(time.Hour)
	ctx, cancel := context.WithDeadline(t.Context(), deadline)
	defer cancel()
	failed := make(chan error)
	go func() {
		_, err := p.Target("echo", "").Infer(ctx, Call{Request: &kserve.Request{Inputs: []kserve.Tensor{{Name: "text", Value: tensor.New([]string{"a"}, 1, 1)}}}})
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
	if cancel(); !errors.Is(<-failed, context.Canceled) {
		t.Error("the caller did not get its own error")
	}
	if <-sent.Done(); time.Since(left) < grace {
		t.Errorf("the call was cancelled after %v", time.Since(left))
	}
}
