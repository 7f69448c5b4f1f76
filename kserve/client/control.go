package client

import (
	"context"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// cudaHandleBytes is the size of a cudaIpcMemHandle_t.
const cudaHandleBytes = 64

// messagePointer is a *T that is a protobuf message.
type messagePointer[T any] interface {
	*T
	proto.Message
}

// call makes a call other than an inference, on the first server. The request names the method: a
// ModelReadyRequest goes to ModelReady.
func call[Out any, P messagePointer[Out]](ctx context.Context, c *Client, in proto.Message) (P, error) {
	method := strings.TrimSuffix(string(in.ProtoReflect().Descriptor().Name()), "Request")
	out := P(new(Out))
	if err := c.attempt(ctx, func(ctx context.Context) error { return c.servers[0].call(ctx, method, in, out) }); err != nil {
		return nil, err
	}
	return out, nil
}

// checkName refuses what would lead elsewhere as part of a URL's path, on both protocols so that they agree.
func checkName(what, name string) error {
	if name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
		return invalidf("%.80q is no name of a %s: it must not be empty, . or .., or hold a /", name, what)
	}
	return nil
}

func checkModel(name, version string) error {
	if version != "" {
		if err := checkName("version", version); err != nil {
			return err
		}
	}
	return checkName("model", name)
}

// Live reports whether the server runs.
func (c *Client) Live(ctx context.Context) (bool, error) {
	out, err := call[pb.ServerLiveResponse](ctx, c, &pb.ServerLiveRequest{})
	return out.GetLive(), err
}

// Ready reports whether the server takes inferences. By default Triton says no while any of its models is not ready.
func (c *Client) Ready(ctx context.Context) (bool, error) {
	out, err := call[pb.ServerReadyResponse](ctx, c, &pb.ServerReadyRequest{})
	return out.GetReady(), err
}

// ModelReady reports whether a model takes inferences. For an unknown model it returns false, and no error.
// Here and elsewhere, an empty version is the one that the server chooses.
func (c *Client) ModelReady(ctx context.Context, model, version string) (bool, error) {
	if err := checkModel(model, version); err != nil {
		return false, err
	}
	out, err := call[pb.ModelReadyResponse](ctx, c, &pb.ModelReadyRequest{Name: model, Version: version})
	if code := kserve.CodeOf(err); code == kserve.NotFound || code == kserve.NotReady {
		return false, nil
	}
	return out.GetReady(), err
}

// ServerMetadata returns the server's name, version and extensions.
func (c *Client) ServerMetadata(ctx context.Context) (*pb.ServerMetadataResponse, error) {
	return call[pb.ServerMetadataResponse](ctx, c, &pb.ServerMetadataRequest{})
}

// ModelMetadata returns a model's versions and tensors, whose shapes include any batch axis. See kserve.ParseDatatype.
func (c *Client) ModelMetadata(ctx context.Context, model, version string) (*pb.ModelMetadataResponse, error) {
	if err := checkModel(model, version); err != nil {
		return nil, err
	}
	return call[pb.ModelMetadataResponse](ctx, c, &pb.ModelMetadataRequest{Name: model, Version: version})
}

// ModelConfig returns a model's configuration, as the server completed it.
func (c *Client) ModelConfig(ctx context.Context, model, version string) (*pb.ModelConfig, error) {
	if err := checkModel(model, version); err != nil {
		return nil, err
	}
	out, err := call[pb.ModelConfigResponse](ctx, c, &pb.ModelConfigRequest{Name: model, Version: version})
	if err == nil && out.GetConfig() == nil {
		return nil, badReply("it holds no configuration")
	}
	return out.GetConfig(), err
}

// Statistics returns the totals of each version of a model, or of all models if model is empty.
func (c *Client) Statistics(ctx context.Context, model, version string) ([]*pb.ModelStatistics, error) {
	allModels := model == "" && version == ""
	if err := checkModel(model, version); err != nil && !allModels {
		return nil, err
	}
	out, err := call[pb.ModelStatisticsResponse](ctx, c, &pb.ModelStatisticsRequest{Name: model, Version: version})
	if kserve.CodeOf(err) == kserve.Invalid && strings.HasSuffix(err.Error(), "is not available") {
		return nil, kserve.Errorf(kserve.NotFound, "%v", err)
	}
	return out.GetModelStats(), err
}

// Index lists the versions of the models in the server's repository, or only those whose state is READY.
func (c *Client) Index(ctx context.Context, onlyReady bool) ([]*pb.RepositoryIndexResponse_ModelIndex, error) {
	out, err := call[pb.RepositoryIndexResponse](ctx, c, &pb.RepositoryIndexRequest{Ready: onlyReady})
	return out.GetModels(), err
}

// An Override replaces what the repository has for a model. The zero value replaces nothing.
type Override struct {
	Config *pb.ModelConfig
	// Files go by their path in the model's folder, such as 1/model.onnx. They need a Config.
	Files map[string][]byte
}

// Load loads a model, or loads it again, and returns once it is ready. Triton must be in explicit model-control mode.
func (c *Client) Load(ctx context.Context, model string, override Override) error {
	if err := checkModel(model, ""); err != nil {
		return err
	}
	parameters := map[string]*pb.ModelRepositoryParameter{}
	if override.Config != nil {
		text, err := v2codec.MarshalJSON(override.Config)
		if err != nil {
			return err
		}
		parameters["config"] = &pb.ModelRepositoryParameter{
			ParameterChoice: &pb.ModelRepositoryParameter_StringParam{StringParam: string(text)},
		}
	}
	for path, content := range override.Files {
		parameters["file:"+path] = &pb.ModelRepositoryParameter{
			ParameterChoice: &pb.ModelRepositoryParameter_BytesParam{BytesParam: append([]byte{}, content...)},
		}
	}
	_, err := call[pb.RepositoryModelLoadResponse](ctx, c, &pb.RepositoryModelLoadRequest{ModelName: model, Parameters: parameters})
	return err
}

// Unload begins to unload a model and, with dependents, the models that were loaded for it.
func (c *Client) Unload(ctx context.Context, model string, dependents bool) error {
	if err := checkModel(model, ""); err != nil {
		return err
	}
	parameters := map[string]*pb.ModelRepositoryParameter{
		"unload_dependents": {ParameterChoice: &pb.ModelRepositoryParameter_BoolParam{BoolParam: dependents}},
	}
	_, err := call[pb.RepositoryModelUnloadResponse](ctx, c, &pb.RepositoryModelUnloadRequest{ModelName: model, Parameters: parameters})
	return err
}

// RegisterSystemMemory names the first size bytes of the POSIX shared-memory object key. NewRegion does this for an
// object of its own. A region takes no offset, with which Triton 2.51 reads the wrong bytes: give each tensor one.
func (c *Client) RegisterSystemMemory(ctx context.Context, name, key string, size uint64) error {
	if err := checkName("region", name); err != nil {
		return err
	}
	request := &pb.SystemSharedMemoryRegisterRequest{Name: name, Key: key, ByteSize: size}
	_, err := call[pb.SystemSharedMemoryRegisterResponse](ctx, c, request)
	return err
}

// UnregisterSystemMemory undoes RegisterSystemMemory. An empty name stands for all regions, other clients' too.
func (c *Client) UnregisterSystemMemory(ctx context.Context, name string) error {
	if err := checkName("region", name); err != nil && name != "" {
		return err
	}
	_, err := call[pb.SystemSharedMemoryUnregisterResponse](ctx, c, &pb.SystemSharedMemoryUnregisterRequest{Name: name})
	return err
}

// SystemMemory lists the regions of system memory that the server knows, by name.
func (c *Client) SystemMemory(ctx context.Context) ([]*pb.SystemSharedMemoryStatusResponse_RegionStatus, error) {
	out, err := call[pb.SystemSharedMemoryStatusResponse](ctx, c, &pb.SystemSharedMemoryStatusRequest{})
	return sortedValues(out.GetRegions()), err
}

// RegisterCUDAMemory names GPU memory by the bytes of its cudaIpcMemHandle_t. NewCUDARegion allocates that too.
func (c *Client) RegisterCUDAMemory(ctx context.Context, name string, handle []byte, device int, size uint64) error {
	if err := checkName("region", name); err != nil {
		return err
	}
	if len(handle) != cudaHandleBytes {
		return invalidf("a CUDA IPC handle has %d bytes, but got %d", cudaHandleBytes, len(handle))
	}
	request := &pb.CudaSharedMemoryRegisterRequest{Name: name, RawHandle: handle, DeviceId: int64(device), ByteSize: size}
	_, err := call[pb.CudaSharedMemoryRegisterResponse](ctx, c, request)
	return err
}

// UnregisterCUDAMemory is as UnregisterSystemMemory, for GPU memory.
func (c *Client) UnregisterCUDAMemory(ctx context.Context, name string) error {
	if err := checkName("region", name); err != nil && name != "" {
		return err
	}
	_, err := call[pb.CudaSharedMemoryUnregisterResponse](ctx, c, &pb.CudaSharedMemoryUnregisterRequest{Name: name})
	return err
}

// CUDAMemory is as SystemMemory, for GPU memory.
func (c *Client) CUDAMemory(ctx context.Context) ([]*pb.CudaSharedMemoryStatusResponse_RegionStatus, error) {
	out, err := call[pb.CudaSharedMemoryStatusResponse](ctx, c, &pb.CudaSharedMemoryStatusRequest{})
	return sortedValues(out.GetRegions()), err
}

// sortedValues returns a map's values, sorted by their keys.
func sortedValues[T any](m map[string]T) (values []T) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}
