package kserve

import (
	"context"
	"time"

	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/tutti-gateway/tutti/kserve/pb"
)

// watchInterval is how soon a watcher learns that the service has become ready.
const watchInterval = 200 * time.Millisecond

// healthServer gives the server's readiness under any service name, as Triton does.
type healthServer struct {
	grpc_health_v1.UnsafeHealthServer
	door *grpcDoor
}

func (h healthServer) state() *grpc_health_v1.HealthCheckResponse {
	if h.door.isStopping() || !h.door.service.Ready() {
		return &grpc_health_v1.HealthCheckResponse{Status: grpc_health_v1.HealthCheckResponse_NOT_SERVING}
	}
	return &grpc_health_v1.HealthCheckResponse{Status: grpc_health_v1.HealthCheckResponse_SERVING}
}

func (d *grpcDoor) isStopping() bool {
	select {
	case <-d.stopping:
		return true
	default:
		return false
	}
}

func (h healthServer) Check(context.Context, *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	return h.state(), nil
}

func (h healthServer) List(context.Context, *grpc_health_v1.HealthListRequest) (*grpc_health_v1.HealthListResponse, error) {
	state := h.state()
	return &grpc_health_v1.HealthListResponse{Statuses: map[string]*grpc_health_v1.HealthCheckResponse{
		"": state,
		pb.GRPCInferenceService_ServiceDesc.ServiceName: state,
	}}, nil
}

// Watch sends each change of state. It ends when the server stops, whereas the Watch of grpc-go's health package
// would hold up the exit.
func (h healthServer) Watch(_ *grpc_health_v1.HealthCheckRequest, stream grpc_health_v1.Health_WatchServer) error {
	var last *grpc_health_v1.HealthCheckResponse
	stopped := false
	for {
		if state := h.state(); state.GetStatus() != last.GetStatus() {
			if err := stream.Send(state); err != nil {
				return err
			}
			last = state
		}
		if stopped {
			return toStatus(stream.Context(), errStopping).Err()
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
