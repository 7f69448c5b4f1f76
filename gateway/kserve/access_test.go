package kserve_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// guarded returns a server whose one key, k, may use the model act.
func guarded(t *testing.T) *tutti {
	s := start(t)
	s.service.Guard(func(credential string) (gateway.Grant, error) {
		if credential != "k" {
			return gateway.Grant{}, dag.Errorf(dag.Unauthenticated, "no key")
		}
		return gateway.Grant{Ensembles: []string{"act", "prob"}}, nil
	})
	return s
}

func TestEveryRouteNeedsCredentials(t *testing.T) {
	s := guarded(t)
	for _, route := range s.router.Routes() {
		path := strings.NewReplacer(":model", "probe", ":version", "1").Replace(route.Path)
		if !strings.HasPrefix(path, "/v2") || strings.HasPrefix(path, "/v2/health") {
			continue
		}
		if reply, text := s.send(t, route.Method, path, nil); reply.StatusCode != http.StatusUnauthorized {
			t.Errorf("%s with no key: %d %s", path, reply.StatusCode, text)
		}
		reply, text := s.send(t, route.Method, path, nil, "Authorization", "Bearer k")
		ofModel := strings.Contains(path, "probe") && !strings.Contains(path, "trace")
		if ofModel != (reply.StatusCode == http.StatusForbidden) ||
			!ofModel && strings.Contains(text, "probe") {
			t.Errorf("%s: %d %s", path, reply.StatusCode, text)
		}
	}
	for call, want := range map[string]string{
		"POST /v2/repository/index":           `[{"name":"act","state":"READY","version":"1"}]`,
		"GET /v2/models/prob":                 `expected one of: act"`,
		"GET /v2/models/act/stats":            `"name":"act"`,
		"POST /v2/repository/models/act/load": `the right \"admin\"`,
	} {
		method, path, _ := strings.Cut(call, " ")
		_, text := s.send(t, method, path, nil, "Authorization", "Bearer k")
		expectParts(t, text, want)
	}
}

func TestEveryCallNeedsCredentials(t *testing.T) {
	s := guarded(t)
	ctx := t.Context()
	for _, method := range pb.GRPCInferenceService_ServiceDesc.Methods {
		want := codes.Unauthenticated
		if method.MethodName == "ServerLive" || method.MethodName == "ServerReady" {
			want = codes.OK
		}
		expectStatus(t, s.conn.Invoke(ctx, "/inference.GRPCInferenceService/"+method.MethodName, &emptypb.Empty{}, &emptypb.Empty{}), want)
		if want != codes.OK { // and before its message has come
			silent := must(s.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true},
				"/inference.GRPCInferenceService/"+method.MethodName))
			expectStatus(t, silent.RecvMsg(&emptypb.Empty{}), want)
		}
	}
	must(grpc_health_v1.NewHealthClient(s.conn).Check(ctx, nil))
	_, err := drain(must(s.ModelStreamInfer(ctx)))
	expectStatus(t, err, codes.Unauthenticated)

	ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer k")
	must(s.ModelInfer(ctx, message(ask("act", "a"))))
	_, err = s.ModelInfer(ctx, message(ask("probe", "a")))
	expectStatus(t, err, codes.PermissionDenied)
	_, err = s.ModelReady(ctx, &pb.ModelReadyRequest{Name: "probe"})
	expectStatus(t, err, codes.PermissionDenied)
	_, err = s.RepositoryModelUnload(ctx, &pb.RepositoryModelUnloadRequest{ModelName: "act"})
	expectStatus(t, err, codes.PermissionDenied, "admin")
	stream := must(s.ModelStreamInfer(ctx))
	_ = stream.Send(message(ask("probe", "a")))
	expectParts(t, must(stream.Recv()).GetErrorMessage(), "may not use")
}

func TestBodiesCountAsUnderWay(t *testing.T) {
	limits := testLimits()
	limits.ActiveBytes = 40 << 10
	s := listen(t, limits).load(t)
	stream := must(s.ModelStreamInfer(t.Context()))
	push(stream, "wait"+longText[4:], "")
	s.expectEntered(t, 1)
	for _, name := range []string{"json", "binary", "grpc"} {
		_, refusal := v2Doors[name](t, s, ask("probe", longText), http.StatusTooManyRequests)
		expectParts(t, refusal, "limit of 40960 bytes")
	}
	reply, _ := s.send(t, http.MethodPost, "/v2/models/probe/generate", io.MultiReader(strings.NewReader(longText)))
	if reply.StatusCode != http.StatusTooManyRequests || reply.Header.Get("Retry-After") == "" {
		t.Errorf("%d %v", reply.StatusCode, reply.Header)
	}
}

func TestTritonsMetrics(t *testing.T) {
	s := listen(t, testLimits())
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(kserve.NewCollector(s.service))
	if families := must(registry.Gather()); len(families) > 0 {
		t.Errorf("before there is a config: %v", families)
	}
	overGRPC(t, s.load(t), ask("act", "a", "b"), 0)
	overGRPC(t, s, ask("act", "fail"), http.StatusInternalServerError)
	got := map[string]float64{}
	for _, family := range must(registry.Gather()) {
		if first := family.GetMetric()[0]; first.GetLabel()[0].GetValue() == "act" && first.GetLabel()[1].GetValue() == "1" {
			got[strings.TrimPrefix(family.GetName(), "nv_inference_")] = first.GetCounter().GetValue()
		}
	}
	if got["request_success"] != 1 || got["request_failure"] != 1 || got["count"] != 2 || got["exec_count"] != 1 ||
		got["request_duration_us"] == 0 {
		t.Error(got)
	}
}
