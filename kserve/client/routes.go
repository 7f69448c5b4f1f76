package client

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

const (
	systemPath = "/systemsharedmemory"
	cudaPath   = "/cudasharedmemory"
)

func modelPath(name, version string) string {
	path := "/models"
	if name != "" {
		path += "/" + url.PathEscape(name)
	}
	if version != "" {
		path += "/versions/" + url.PathEscape(version)
	}
	return path
}

func regionPath(kind, name string) string {
	if name == "" {
		return kind
	}
	return kind + "/region/" + url.PathEscape(name)
}

type object = map[string]any

// call does over HTTP what the gRPC call with these messages does.
func (h *httpTransport) call(ctx context.Context, method string, in, out proto.Message) (err error) {
	switch in := in.(type) {
	case *pb.ServerLiveRequest:
		out.(*pb.ServerLiveResponse).Live, err = h.probe(ctx, "/health/live")
	case *pb.ServerReadyRequest:
		out.(*pb.ServerReadyResponse).Ready, err = h.probe(ctx, "/health/ready")
	case *pb.ModelReadyRequest:
		out.(*pb.ModelReadyResponse).Ready, err = h.probe(ctx, modelPath(in.GetName(), in.GetVersion())+"/ready")
	case *pb.ServerMetadataRequest:
		err = h.get(ctx, "", out)
	case *pb.ModelMetadataRequest:
		err = h.get(ctx, modelPath(in.GetName(), in.GetVersion()), out)
	case *pb.ModelConfigRequest:
		config := &pb.ModelConfig{}
		out.(*pb.ModelConfigResponse).Config = config
		err = h.get(ctx, modelPath(in.GetName(), in.GetVersion())+"/config", config)
	case *pb.ModelStatisticsRequest:
		err = h.get(ctx, modelPath(in.GetName(), in.GetVersion())+"/stats", out)
	case *pb.RepositoryIndexRequest:
		err = h.post(ctx, "/repository/index", object{"ready": in.GetReady()}, out)
	case *pb.RepositoryModelLoadRequest:
		err = h.post(ctx, "/repository"+modelPath(in.GetModelName(), "")+"/load", controlBody(in.GetParameters()), nil)
	case *pb.RepositoryModelUnloadRequest:
		err = h.post(ctx, "/repository"+modelPath(in.GetModelName(), "")+"/unload", controlBody(in.GetParameters()), nil)
	case *pb.SystemSharedMemoryStatusRequest:
		status := out.(*pb.SystemSharedMemoryStatusResponse)
		status.Regions, err = regions[pb.SystemSharedMemoryStatusResponse_RegionStatus](ctx, h, systemPath)
	case *pb.SystemSharedMemoryRegisterRequest:
		body := object{"key": in.GetKey(), "offset": in.GetOffset(), "byte_size": in.GetByteSize()}
		err = h.post(ctx, regionPath(systemPath, in.GetName())+"/register", body, nil)
	case *pb.SystemSharedMemoryUnregisterRequest:
		err = h.post(ctx, regionPath(systemPath, in.GetName())+"/unregister", object{}, nil)
	case *pb.CudaSharedMemoryStatusRequest:
		status := out.(*pb.CudaSharedMemoryStatusResponse)
		status.Regions, err = regions[pb.CudaSharedMemoryStatusResponse_RegionStatus](ctx, h, cudaPath)
	case *pb.CudaSharedMemoryRegisterRequest:
		body := object{"raw_handle": object{"b64": in.GetRawHandle()}, "device_id": in.GetDeviceId(), "byte_size": in.GetByteSize()}
		err = h.post(ctx, regionPath(cudaPath, in.GetName())+"/register", body, nil)
	case *pb.CudaSharedMemoryUnregisterRequest:
		err = h.post(ctx, regionPath(cudaPath, in.GetName())+"/unregister", object{}, nil)
	default:
		err = kserve.Errorf(kserve.Unsupported, "%s has no HTTP route", method)
	}
	return err
}

// probe reads a health route. Servers say no with 400, 404 or 503, and some with false in a body.
func (h *httpTransport) probe(ctx context.Context, path string) (bool, error) {
	status, text, err := h.exchange(ctx, http.MethodGet, path, nil)
	if status == http.StatusBadRequest || status == http.StatusNotFound || status == http.StatusServiceUnavailable {
		return false, nil
	}
	body := struct{ Live, Ready bool }{Live: true, Ready: true}
	_ = json.Unmarshal(text, &body) // Triton sends no body
	return err == nil && body.Live && body.Ready, err
}

func (h *httpTransport) get(ctx context.Context, path string, out proto.Message) error {
	_, text, err := h.exchange(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	return readError(ctx, v2codec.UnmarshalJSON(text, out))
}

func (h *httpTransport) post(ctx context.Context, path string, body object, out proto.Message) error {
	text, err := json.Marshal(body)
	if err != nil {
		return invalidf("%v", err)
	}
	_, text, err = h.exchange(ctx, http.MethodPost, path, text)
	if err != nil || out == nil {
		return err
	}
	return readError(ctx, v2codec.UnmarshalJSON(text, out))
}

// controlBody returns the JSON of a load or an unload, whose parameters are bare values.
func controlBody(parameters map[string]*pb.ModelRepositoryParameter) object {
	plain := object{}
	for key, parameter := range parameters {
		for _, value := range parameter.ProtoReflect().Range {
			plain[key] = value.Interface() // bytes become base64, as the route wants them
		}
	}
	return object{"parameters": plain}
}

type regionStatus[T any] interface {
	*T
	GetName() string
}

// regions returns the server's regions by name, as gRPC has them. Over HTTP they come as a list.
func regions[T any, P regionStatus[T]](ctx context.Context, h *httpTransport, kind string) (map[string]P, error) {
	_, text, err := h.exchange(ctx, http.MethodGet, kind+"/status", nil)
	if err != nil {
		return nil, err
	}
	// Reading the list as an index first holds it to the limits of any message.
	if err := v2codec.UnmarshalJSON(text, &pb.RepositoryIndexResponse{}); err != nil {
		return nil, readError(ctx, err)
	}
	var list []P
	if err := json.Unmarshal(text, &list); err != nil || slices.Contains(list, nil) {
		return nil, badReply("expected a list of regions")
	}
	byName := make(map[string]P, len(list))
	for _, region := range list {
		byName[region.GetName()] = region
	}
	return byName, nil
}
