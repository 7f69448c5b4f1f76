//go:build linux

package client_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/client"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

func TestServerThatFreezesDiesAndReturns(t *testing.T) {
	ctx := t.Context()
	server := testenv.Triton(t, testenv.TritonModels(), testenv.Load("double")...)
	type user struct {
		plain, spread *client.Client
		batch         *client.Batch
		stream        *client.Stream
		call          *client.Call
	}
	var users []*user
	for protocol, address := range server.URLs() {
		u := &user{plain: open(t, address, client.Options{})}
		u.spread = open(t, address, client.Options{Retries: 1, Replicas: []string{triton.Get(t).URLs()[protocol]}})
		u.stream = must(u.plain.Stream(ctx))
		u.batch = must(u.plain.NewBatch(ctx, "double", client.BatchOptions{SharedMemory: true}))
		users = append(users, u)
		must(u.spread.InferAll(ctx, double(nil), double(nil)))
	}
	eventually(t, "the server got half of the calls", func() bool { return executions(t, users[0].plain, "double") == 2 })
	runBatch := func(b *client.Batch) error {
		b.Reset()
		x := must(b.Input("x"))
		return errors.Join(x.SetDim(0, 1), client.Set(x, [][]float32{{1}}), b.Infer(ctx, nil))
	}
	for _, u := range users {
		check(runBatch(u.batch))
	}

	server.Freeze()
	for _, u := range users {
		u.call = u.plain.InferAsync(ctx, double(nil))
		check(u.stream.Send(double(nil)))
		short, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		wantError(t, failure(u.plain.Ready(short)), kserve.Timeout, "")
		cancel()
	}

	server.Kill()
	for _, u := range users {
		wantError(t, failure(u.call.Wait()), kserve.Unreachable, "")
		response, err := u.stream.Recv()
		wantError(t, err, kserve.Unreachable, "")
		if response != nil {
			t.Error("the stream has not ended")
		}
		err = failure(u.plain.Live(ctx))
		wantError(t, err, kserve.Unreachable, "")
		if own, ok := errors.AsType[*kserve.Error](err); !ok || strings.Contains(own.Message, "127.0.0.1") {
			t.Errorf("the message names the address: %v", err)
		}
		wantError(t, runBatch(u.batch), kserve.Unreachable, "")
		must(u.spread.InferAll(ctx, double(nil), double(nil), double(nil)))
		wantError(t, failure(u.spread.Infer(ctx, sequence(1, 1)[0])), kserve.Unreachable, "")
	}

	server.Restart(t)
	for _, u := range users {
		eventually(t, "the client connected again", func() bool { return failure(u.plain.Infer(ctx, double(nil))) == nil })
		check(runBatch(u.batch))
		check(u.batch.Close(ctx))
	}
}

func TestBadAddressesAndOptions(t *testing.T) {
	for address, phrase := range map[string]string{
		"": "malformed", "localhost:8000": "malformed", "127.0.0.1:8000": "malformed", "ftp://localhost:1": "ftp://",
		"grpc://localhost": "HOST:PORT", "grpc://localhost:1/v2": "no path", "http://me:secret@localhost": "Authorization",
	} {
		err := failure(client.New(address, client.Options{}))
		wantError(t, err, kserve.Invalid, phrase)
		if strings.Contains(err.Error(), "secret") {
			t.Errorf("the message has the password: %v", err)
		}
	}
	wantError(t, failure(client.New("http://localhost", client.Options{Compression: "br"})), kserve.Invalid, "gzip or deflate")
	wantError(t, failure(client.New("http://localhost", client.Options{Retries: -1})), kserve.Invalid, "negative")
	wantError(t, failure(client.New("grpc://localhost:1", client.Options{TLS: must(client.LoadTLS("", "", ""))})), kserve.Invalid,
		"write grpcs://")
	both(t, client.Options{}, func(t *testing.T, c *client.Client) {
		for _, header := range []http.Header{{"X-A": {"b\r\nX-C: d"}}, {"X A": {"b"}}} {
			wantError(t, failure(c.Live(client.WithHeader(t.Context(), header))), kserve.Invalid, "header")
		}
	})
}

func TestDialPathAndQuery(t *testing.T) {
	for protocol, address := range triton.Get(t).URLs() {
		var dialed atomic.Value
		c := open(t, protocol+"://[::1]:1", client.Options{Dial: func(ctx context.Context, name string) (net.Conn, error) {
			dialed.Store(name)
			return new(net.Dialer).DialContext(ctx, "tcp", strings.TrimPrefix(address, protocol+"://"))
		}})
		wantEqual(t, []any{must(c.Live(t.Context())), dialed.Load()}, []any{true, "[::1]:1"})
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, `{"name": "`+r.Host+r.URL.String()+`"}`)
	}))
	defer server.Close()
	c := open(t, server.URL+"/fleet/?key=1", client.Options{Header: http.Header{"Host": {"front"}}})
	wantEqual(t, must(c.ModelMetadata(t.Context(), "m", "3")).GetName(), "front/fleet/v2/models/m/versions/3?key=1")
}

func TestFaultyHTTPReplies(t *testing.T) {
	output := func(rest string) string { return `{"model_name":"m","outputs":[{"name":"y",` + rest + `}]}` }
	for _, test := range []struct {
		status        int
		header, value string
		body          string
		code          kserve.Code
		phrase        string
	}{
		{200, "", "", output(`"datatype":"FP32","shape":[3],"data":[1,2]`), kserve.BadReply, "takes 3 elements"},
		{200, "", "", output(`"datatype":"FP32","shape":[4294967296,4294967296],"data":[]`), kserve.BadReply, "overflows"},
		{200, "", "", `<html>welcome</html>`, kserve.BadReply, "expected {"},
		{200, "", "", `{"model_name":"m","id":"other"}`, kserve.BadReply, `answers request "other"`},
		{200, v2codec.HeaderLength, "999", `{}`, kserve.BadReply, "the body has 2 bytes"},
		{200, "Content-Encoding", "gzip", `{}`, kserve.BadReply, "not valid gzip"},
		{200, "Content-Length", "999", `{"model_name":`, kserve.Unreachable, "connection"},
		{302, "Location", "/elsewhere", "", kserve.Unknown, "302"},
		{401, "", "", "", kserve.Denied, "401"},
		{429, "", "", `{"error":"busy"}`, kserve.Overloaded, "busy"},
		{500, "", "", `{"error":"bad text: Exceeds maximum queue size"}`, kserve.Internal, "bad text"},
		{502, "", "", `<html>`, kserve.Unreachable, "502"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if test.header != "" {
				w.Header().Set(test.header, test.value)
			}
			w.WriteHeader(test.status)
			_, _ = io.WriteString(w, test.body)
		}))
		r := double(nil)
		r.ID = "mine"
		wantError(t, failure(open(t, server.URL, client.Options{}).Infer(t.Context(), r)), test.code, test.phrase)
		server.Close()
	}
}

type faultyService struct {
	pb.UnimplementedGRPCInferenceServiceServer
}

func (faultyService) ModelInfer(_ context.Context, r *pb.ModelInferRequest) (*pb.ModelInferResponse, error) {
	switch r.GetModelName() {
	case "stopping":
		return nil, status.Error(codes.Unavailable, "draining")
	case "busy":
		return nil, status.Error(codes.ResourceExhausted, "busy")
	}
	return &pb.ModelInferResponse{
		Outputs:           []*pb.ModelInferResponse_InferOutputTensor{{Name: "y", Datatype: "BYTES", Shape: []int64{1}}},
		RawOutputContents: [][]byte{{0xff, 0xff, 0xff, 0xff, 'a'}},
	}, nil
}

func TestFaultyGRPCReplies(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	server := grpc.NewServer(grpc.MaxRecvMsgSize(1 << 20))
	pb.RegisterGRPCInferenceServiceServer(server, faultyService{})
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	c := open(t, "grpc://"+listener.Addr().String(), client.Options{})
	infer := func(model string) error { return failure(c.Infer(t.Context(), request(model, "x", one(1)))) }
	wantError(t, infer("stopping"), kserve.NotReady, "draining")
	wantError(t, infer("busy"), kserve.Overloaded, "busy")
	wantError(t, infer("broken"), kserve.BadReply, "length of element 0")
	wantError(t, failure(c.Infer(t.Context(), request("m", "x", image(1)))), kserve.TooLarge, "1048576")
	wantError(t, failure(c.Live(t.Context())), kserve.Unsupported, "")
}

func TestAQueuedRequestMayBeChanged(t *testing.T) {
	bodies := make(chan string)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		bodies <- string(must(io.ReadAll(r.Body))) // so the second request waits until the first is taken
		_, _ = io.WriteString(w, `{"model_name": "m"}`)
	}))
	defer server.Close()
	stream := must(open(t, server.URL, client.Options{}).Stream(t.Context()))
	defer stream.Close()
	span := &kserve.Shared{Region: "r", Size: 4, Type: tensor.TypeOf(tensor.FP32, 1)}
	parameters := kserve.Parameters{"n": 1}
	r := &kserve.Request{
		Model: "m", Parameters: parameters,
		Inputs:  []kserve.Tensor{{Name: "x", Parameters: parameters, Shared: span}},
		Outputs: []kserve.Output{{Name: "y", Parameters: parameters, Shared: span}},
	}
	check(errors.Join(stream.Send(r), stream.Send(r)))
	parameters["n"] = 77
	span.Offset = 77
	span.Type.Shape[0] = 77
	if sent := <-bodies + <-bodies; strings.Contains(sent, "77") {
		t.Errorf("the change reached %s", sent)
	}
}
