//go:build linux

package v2codec_test

import (
	"context"
	"fmt"
	"net"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding"

	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

type echoServer struct {
	pb.UnimplementedGRPCInferenceServiceServer
}

func (echoServer) ModelInfer(_ context.Context, m *pb.ModelInferRequest) (*pb.ModelInferResponse, error) {
	request, err := v2codec.RequestFromProto(m, 0)
	if err != nil {
		return nil, err
	}
	return v2codec.ResponseProto(&kserve.Response{Model: request.Model, Outputs: request.Inputs})
}

func userCPU(b *testing.B) int64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return usage.Utime.Nano()
}

// BenchmarkGRPCCodec compares GRPC with gRPC's own codec, over a whole call that echoes a tensor on loopback.
// It reports the user CPU time of client and server together.
func BenchmarkGRPCCodec(b *testing.B) {
	for _, floats := range []int{384, 32 * 384, 3 * 224 * 224, 3 * 640 * 640} {
		request := &kserve.Request{Model: "m", Inputs: []kserve.Tensor{{Name: "x", Value: tensor.Zeros(tensor.FP32, floats)}}}
		b.Run(fmt.Sprintf("%dB/generated", 4*floats), func(b *testing.B) { benchmarkEcho(b, encoding.GetCodecV2("proto"), request) })
		b.Run(fmt.Sprintf("%dB/ours", 4*floats), func(b *testing.B) { benchmarkEcho(b, v2codec.GRPC{}, request) })
	}
}

func benchmarkEcho(b *testing.B, codec encoding.CodecV2, request *kserve.Request) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	server := grpc.NewServer(grpc.ForceServerCodecV2(codec), grpc.MaxRecvMsgSize(kserve.DefaultMaxBytes))
	pb.RegisterGRPCInferenceServiceServer(server, echoServer{})
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	conn := must(grpc.NewClient("passthrough:///"+listener.Addr().String(),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(codec), grpc.MaxCallRecvMsgSize(kserve.DefaultMaxBytes))))
	defer func() { _ = conn.Close() }()
	client := pb.NewGRPCInferenceServiceClient(conn)

	b.ReportAllocs()
	before := userCPU(b)
	for b.Loop() {
		reply := must(client.ModelInfer(b.Context(), must(v2codec.RequestProto(request))))
		must(v2codec.ResponseFromProto(reply, 0, request))
	}
	b.ReportMetric(float64(userCPU(b)-before)/float64(b.N), "user-ns/op")
}
