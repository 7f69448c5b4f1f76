package kserve

import (
	"context"
	"time"

	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/tutti-gateway/tutti/kserve/pb"
)

// watchInterval is how soon a watcher learns that the service has become ready.
const watchInterval = 200 * time.Millisecond

// health gives the server's readiness under any service name, as Triton does.
type health struct {
	grpc_health_v1.UnsafeHealthServer
	door *grpcDoor
}

func (h health) state() *grpc_health_v1.HealthCheckResponse {
	state := &grpc_health_v1.HealthCheckResponse{Status: grpc_health_v1.HealthCheckResponse_NOT_SERVING}
	select {
	case <-h.door.stopping:
	default:
		if h.door.service.Ready() {
			state.Status = grpc_health_v1.HealthCheckResponse_SERVING
		}
	}
	return state
}

func (h health) Check(context.Context, *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	return h.state(), nil
}

func (h health) List(context.Context, *grpc_health_v1.HealthListRequest) (*grpc_health_v1.HealthListResponse, error) {
	state := h.state()
	return &grpc_health_v1.HealthListResponse{Statuses: map[string]*grpc_health_v1.HealthCheckResponse{
		"": state, pb.GRPCInferenceService_ServiceDesc.ServiceName: state,
	}}, nil
}

// Watch ends when the server stops, where that of grpc-go's health package would hold up the exit.
func (h health) Watch(_ *grpc_health_v1.HealthCheckRequest, stream grpc_health_v1.Health_WatchServer) error {
	var last *grpc_health_v1.HealthCheckResponse
	for stopped := false; ; {
		if state := h.state(); state.GetStatus() != last.GetStatus() {
			if err := stream.Send(state); err != nil {
				return err
			}
			last = state
		}
		if stopped {
			return word(errStopping).status()
		}
		select {
		case <-stream.Context().Done():
			return stream.Context().Err()
		case <-h.door.stopping:
			stopped = true
		case <-time.After(watchInterval):
		}
	}
}
