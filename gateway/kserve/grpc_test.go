package kserve_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	wire "github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

func expectStatus(t *testing.T, err error, code codes.Code, parts ...string) {
	t.Helper()
	if status.Code(err) != code {
		t.Fatalf("expected %s, but got %v", code, err)
	}
	expectParts(t, status.Convert(err).Message(), parts...)
}

func TestReadiness(t *testing.T) {
	s := listen(t, testLimits())
	ctx := t.Context()
	health := grpc_health_v1.NewHealthClient(s.conn)
	watch := must(health.Watch(ctx, nil))
	state := func() string {
		return fmt.Sprint(must(s.ServerLive(ctx, nil)).GetLive(), must(s.ServerReady(ctx, nil)).GetReady(),
			must(s.ModelReady(ctx, &pb.ModelReadyRequest{Name: "probe"})).GetReady(),
			must(health.Check(ctx, nil)).GetStatus(), must(health.List(ctx, nil)).GetStatuses()[""].GetStatus(),
			must(watch.Recv()).GetStatus())
	}
	expectParts(t, state(), "true false false NOT_SERVING NOT_SERVING NOT_SERVING")
	for _, name := range []string{"json", "grpc"} {
		v2Doors[name](t, s, ask("probe", "a"), http.StatusServiceUnavailable)
	}
	s.load(t)
	expectParts(t, state(), "true true true SERVING SERVING SERVING")
	for _, r := range []*pb.ModelReadyRequest{{Name: "pending"}, {Name: "nope"}, {Name: "probe", Version: "2"}, {}} {
		if must(s.ModelReady(ctx, r)).GetReady() {
			t.Errorf("%v is ready", r)
		}
	}
	s.server.Shutdown(ctx) // the watcher must not hold it up
	expectParts(t, must(watch.Recv()).GetStatus().String(), "NOT_SERVING")
}

func TestReflection(t *testing.T) {
	stream := must(grpc_reflection_v1.NewServerReflectionClient(start(t).conn).ServerReflectionInfo(t.Context()))
	_ = stream.Send(&grpc_reflection_v1.ServerReflectionRequest{MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_ListServices{}})
	expectParts(t, must(stream.Recv()).String(), "inference.GRPCInferenceService", "grpc.health.v1.Health")
	_ = stream.Send(&grpc_reflection_v1.ServerReflectionRequest{
		MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_FileContainingSymbol{
			FileContainingSymbol: "inference.GRPCInferenceService",
		},
	})
	expectParts(t, must(stream.Recv()).String(), "ModelStreamInfer", "max_batch_size")
}

func TestWhatIsNotOffered(t *testing.T) {
	s := start(t)
	refused := 0
	for _, method := range pb.GRPCInferenceService_ServiceDesc.Methods {
		if name := method.MethodName; strings.Contains(name, "SharedMemory") || strings.Contains(name, "Setting") ||
			strings.HasPrefix(name, "RepositoryModel") {
			err := s.conn.Invoke(t.Context(), "/inference.GRPCInferenceService/"+name, &emptypb.Empty{}, &emptypb.Empty{})
			expectStatus(t, err, codes.Unimplemented, "tutti ")
			refused++
		}
	}
	if refused != 10 {
		t.Errorf("%d calls were tried", refused)
	}
}

func TestMalformedMessages(t *testing.T) {
	s := start(t)
	for says, spoil := range map[string]func(*pb.ModelInferRequest){
		"negative":     func(m *pb.ModelInferRequest) { m.Inputs[0].Shape[0] = -1 },
		"overflows":    func(m *pb.ModelInferRequest) { m.Inputs[0].Shape = []int64{1 << 40, 1 << 40} },
		`input "text"`: func(m *pb.ModelInferRequest) { m.RawInputContents[0] = []byte("\xff\xff\xff\x7fa") },
		"raw contents": func(m *pb.ModelInferRequest) { m.RawInputContents = append(m.RawInputContents, nil) },
		"shared memory": func(m *pb.ModelInferRequest) {
			m.Inputs[0].Parameters = map[string]*pb.InferParameter{
				"shared_memory_region": {ParameterChoice: &pb.InferParameter_StringParam{StringParam: "r"}},
			}
		},
	} {
		m := message(ask("probe", "a"))
		spoil(m)
		_, err := s.ModelInfer(t.Context(), m)
		expectStatus(t, err, codes.InvalidArgument, says)
	}
}

func TestCompressedMessages(t *testing.T) {
	s := start(t)
	for _, encoding := range []string{wire.Gzip, wire.Deflate} {
		_, err := s.ModelInfer(t.Context(), message(ask("probe", "a")), grpc.UseCompressor(encoding))
		expectStatus(t, err, codes.OK)
		_, err = s.ModelInfer(t.Context(), message(ask("probe", strings.Repeat("a", 8<<20))), grpc.UseCompressor(encoding))
		expectStatus(t, err, codes.ResourceExhausted, "decompression", "65536")
	}
}

func TestMessageThatNeverArrives(t *testing.T) {
	limits := testLimits()
	limits.Timeout = 50 * time.Millisecond
	silent := must(listen(t, limits).load(t).conn.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true},
		pb.GRPCInferenceService_ModelInfer_FullMethodName))
	expectStatus(t, silent.RecvMsg(&pb.ModelInferResponse{}), codes.DeadlineExceeded)
}

func TestStatisticsCountEveryDoor(t *testing.T) {
	s := start(t)
	began := time.Now()
	for _, door := range v2Doors {
		door(t, s, ask("act", "a", "b"), 0)
		door(t, s, ask("act", "panic"), http.StatusInternalServerError)
	}
	s.send(t, http.MethodPost, "/predict/act", strings.NewReader("a"))
	next := must(s.service.Config().Recompile(t.Context())) // the totals outlive a config
	if err := s.service.Start(t.Context(), next); err != nil {
		t.Fatal(err)
	}
	got := must(s.ModelStatistics(t.Context(), &pb.ModelStatisticsRequest{Name: "act"})).GetModelStats()[0]
	times := got.GetInferenceStats()
	if got.GetInferenceCount() != 9 || got.GetExecutionCount() != 5 || times.GetSuccess().GetCount() != 5 ||
		times.GetQueue().GetCount() != 5 ||
		times.GetFail().GetCount() != 4 || times.GetSuccess().GetNs() == 0 || got.GetLastInference() < uint64(began.UnixMilli()) {
		t.Errorf("got %v", got)
	}
}

func TestCallerWhoLeaves(t *testing.T) {
	s := start(t)
	ctx, leave := context.WithCancel(t.Context())
	go func() { _, _ = s.ModelInfer(ctx, message(ask("act", "wait"))) }()
	stream := must(s.ModelStreamInfer(ctx))
	_ = stream.Send(message(ask("act", "wait")))
	<-s.entered
	<-s.entered
	leave()
	s.service.Close()
	if s.service.Statistics("act").Failed.Count != 2 {
		t.Errorf("%+v", s.service.Statistics("act"))
	}
}
