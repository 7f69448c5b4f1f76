package kserve

import (
	"context"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

func (d *grpcDoor) ModelInfer(ctx context.Context, message *pb.ModelInferRequest) (*pb.ModelInferResponse, error) {
	inf, err := decodeInference(d.lease, message)
	if err != nil {
		return nil, err
	}
	response, err := inf.answer(ctx)
	if err != nil {
		return nil, err
	}
	return v2codec.ResponseProto(response)
}

// decodeInference decodes a message that the lease has counted, and finds its model.
func decodeInference(lease gateway.Lease, message *pb.ModelInferRequest) (*inference, error) {
	request, err := v2codec.RequestFromProto(message, lease.Limits().BodyBytes)
	if err != nil {
		return nil, err
	}
	m, err := catalogOf(lease).findReady(request.Model, request.Version)
	if err != nil {
		return nil, err
	}
	request.Version = m.version
	return &inference{model: m, lease: lease, request: request}, nil
}

func (*grpcDoor) ServerLive(context.Context, *pb.ServerLiveRequest) (*pb.ServerLiveResponse, error) {
	return &pb.ServerLiveResponse{Live: true}, nil
}

func (d *grpcDoor) ServerReady(context.Context, *pb.ServerReadyRequest) (*pb.ServerReadyResponse, error) {
	return &pb.ServerReadyResponse{Ready: d.service.Ready()}, nil
}

func (*grpcDoor) ServerMetadata(context.Context, *pb.ServerMetadataRequest) (*pb.ServerMetadataResponse, error) {
	return serverMetadata(), nil
}

func (*grpcDoor) ModelReady(ctx context.Context, r *pb.ModelReadyRequest) (*pb.ModelReadyResponse, error) {
	err := controlPlaneOf(ctx).ready(r.GetName(), r.GetVersion())
	if dag.CodeOf(err) == dag.Forbidden {
		return nil, err
	}
	return &pb.ModelReadyResponse{Ready: err == nil}, nil
}

func (*grpcDoor) ModelMetadata(ctx context.Context, r *pb.ModelMetadataRequest) (*pb.ModelMetadataResponse, error) {
	return controlPlaneOf(ctx).metadata(ctx, r.GetName(), r.GetVersion())
}

func (*grpcDoor) ModelConfig(ctx context.Context, r *pb.ModelConfigRequest) (*pb.ModelConfigResponse, error) {
	config, err := controlPlaneOf(ctx).config(ctx, r.GetName(), r.GetVersion())
	return &pb.ModelConfigResponse{Config: config}, err
}

func (*grpcDoor) ModelStatistics(ctx context.Context, r *pb.ModelStatisticsRequest) (*pb.ModelStatisticsResponse, error) {
	return controlPlaneOf(ctx).statistics(ctx, r.GetName(), r.GetVersion())
}

func (*grpcDoor) RepositoryIndex(ctx context.Context, r *pb.RepositoryIndexRequest) (*pb.RepositoryIndexResponse, error) {
	return controlPlaneOf(ctx).index(r)
}

func (*grpcDoor) RepositoryModelLoad(
	ctx context.Context, r *pb.RepositoryModelLoadRequest,
) (*pb.RepositoryModelLoadResponse, error) {
	return &pb.RepositoryModelLoadResponse{}, controlPlaneOf(ctx).load(ctx, r)
}

func (*grpcDoor) RepositoryModelUnload(
	ctx context.Context, r *pb.RepositoryModelUnloadRequest,
) (*pb.RepositoryModelUnloadResponse, error) {
	return &pb.RepositoryModelUnloadResponse{}, controlPlaneOf(ctx).unload(ctx, r)
}

func (*grpcDoor) TraceSetting(context.Context, *pb.TraceSettingRequest) (*pb.TraceSettingResponse, error) {
	return nil, errSettings
}

func (*grpcDoor) LogSettings(context.Context, *pb.LogSettingsRequest) (*pb.LogSettingsResponse, error) {
	return nil, errSettings
}

func (*grpcDoor) SystemSharedMemoryStatus(
	context.Context, *pb.SystemSharedMemoryStatusRequest,
) (*pb.SystemSharedMemoryStatusResponse, error) {
	return nil, errSharedMemory
}

func (*grpcDoor) SystemSharedMemoryRegister(
	context.Context, *pb.SystemSharedMemoryRegisterRequest,
) (*pb.SystemSharedMemoryRegisterResponse, error) {
	return nil, errSharedMemory
}

func (*grpcDoor) SystemSharedMemoryUnregister(
	context.Context, *pb.SystemSharedMemoryUnregisterRequest,
) (*pb.SystemSharedMemoryUnregisterResponse, error) {
	return nil, errSharedMemory
}

func (*grpcDoor) CudaSharedMemoryStatus(
	context.Context, *pb.CudaSharedMemoryStatusRequest,
) (*pb.CudaSharedMemoryStatusResponse, error) {
	return nil, errSharedMemory
}

func (*grpcDoor) CudaSharedMemoryRegister(
	context.Context, *pb.CudaSharedMemoryRegisterRequest,
) (*pb.CudaSharedMemoryRegisterResponse, error) {
	return nil, errSharedMemory
}

func (*grpcDoor) CudaSharedMemoryUnregister(
	context.Context, *pb.CudaSharedMemoryUnregisterRequest,
) (*pb.CudaSharedMemoryUnregisterResponse, error) {
	return nil, errSharedMemory
}
