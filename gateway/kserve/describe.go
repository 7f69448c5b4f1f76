package kserve

import (
	"cmp"
	"context"
	"math"
	"runtime/debug"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	wire "github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

// platform is not "ensemble", which would send perf_analyzer looking for a model behind each step.
const platform = "tutti"

// guest is a caller who is known, on a route that runs nothing. It takes no lease, so that a server at its limit still
// says what it has.
type guest struct {
	service *gateway.Service
	caller  gateway.Caller
	grant   gateway.Grant
}

func identify(service *gateway.Service, caller gateway.Caller) (guest, error) {
	grant, err := service.Identify(caller)
	return guest{service, caller, grant}, err
}

func (g guest) catalog() (catalog, error) {
	if config := g.service.Config(); config != nil {
		return catalog{config, g.grant}, nil
	}
	return catalog{}, gateway.ErrNotReady
}

func serverMetadata() *pb.ServerMetadataResponse {
	metadata := &pb.ServerMetadataResponse{Name: "tutti", Extensions: []string{
		"binary_tensor_data", "classification", "generate", "model_configuration", "model_repository",
		"model_repository(unload_dependents)", "parameters", "schedule_policy", "sequence", "statistics",
	}}
	if build, ok := debug.ReadBuildInfo(); ok {
		metadata.Version = build.Main.Version
	}
	return metadata
}

// ready returns why a model cannot answer now, or nil.
func (g guest) ready(name, version string) error {
	c, err := g.catalog()
	if err != nil {
		return err
	}
	m, err := c.find(name, version)
	if err != nil {
		return err
	}
	return g.grant.Explain(m.ready())
}

func (g guest) usable(name, version string) (catalog, model, error) {
	c, err := g.catalog()
	if err != nil {
		return c, model{}, err
	}
	m, err := c.usable(name, version)
	return c, m, err
}

func (g guest) metadata(ctx context.Context, name, version string) (*pb.ModelMetadataResponse, error) {
	c, m, err := g.usable(name, version)
	if err != nil {
		return nil, err
	}
	metadata, err := m.metadata(ctx)
	if m.stored != nil && version == "" {
		metadata.Versions = nil
		for _, other := range c.config.Versions(name) {
			if other.Ready() == nil {
				metadata.Versions = append(metadata.Versions, other.Version)
			}
		}
	}
	return metadata, err
}

func (m model) metadata(ctx context.Context) (*pb.ModelMetadataResponse, error) {
	if m.fleet != nil {
		return m.fleet.Metadata(ctx, m.name, m.version)
	}
	config := m.ownConfig(1)
	describe := func(name string, datatype pb.DataType, dims []int64) *pb.ModelMetadataResponse_TensorMetadata {
		dtype, _ := v2codec.ParseConfigDatatype(datatype) // the model has compiled
		if config.GetMaxBatchSize() > 0 {
			dims = slices.Concat([]int64{tensor.Variable}, dims)
		}
		return &pb.ModelMetadataResponse_TensorMetadata{Name: name, Datatype: wire.Datatype(dtype), Shape: dims}
	}
	metadata := &pb.ModelMetadataResponse{Name: m.name, Versions: []string{m.version}, Platform: cmp.Or(config.GetPlatform(), config.GetBackend())}
	for _, in := range config.GetInput() {
		metadata.Inputs = append(metadata.Inputs, describe(in.GetName(), in.GetDataType(), in.GetDims()))
	}
	for _, out := range config.GetOutput() {
		metadata.Outputs = append(metadata.Outputs, describe(out.GetName(), out.GetDataType(), out.GetDims()))
	}
	return metadata, nil
}

func (g guest) config(ctx context.Context, name, version string) (*pb.ModelConfig, error) {
	_, m, err := g.usable(name, version)
	if err != nil {
		return nil, err
	}
	config, err := m.config(ctx, g.service.Limits().Rows)
	if err != nil {
		return nil, err
	}
	return redactConfig(config, g.grant), nil
}

// redactConfig returns a copy of a config, with the paths in its free-form settings as a caller may read them.
// Names stay, since those of ONNX tensors often look like paths.
func redactConfig(whole *pb.ModelConfig, grant gateway.Grant) *pb.ModelConfig {
	config := proto.CloneOf(whole)
	for _, parameter := range config.GetParameters() {
		parameter.StringValue = grant.Redact(parameter.GetStringValue())
	}
	libraries := config.GetModelOperations().GetOpLibraryFilename()
	for i, library := range libraries {
		libraries[i] = grant.Redact(library)
	}
	redactValues := func(parameters map[string]string) {
		for key, value := range parameters {
			parameters[key] = grant.Redact(value)
		}
	}
	accelerators := config.GetOptimization().GetExecutionAccelerators()
	for _, accelerator := range slices.Concat(accelerators.GetCpuExecutionAccelerator(), accelerators.GetGpuExecutionAccelerator()) {
		redactValues(accelerator.GetParameters())
	}
	for _, agent := range config.GetModelRepositoryAgents().GetAgents() {
		redactValues(agent.GetParameters())
	}
	return config
}

// config returns what the caller must not change.
func (m model) config(ctx context.Context, maxRows int) (*pb.ModelConfig, error) {
	if m.fleet != nil {
		return m.fleet.Config(ctx, m.name, m.version)
	}
	return m.ownConfig(maxRows), nil
}

func (m model) ownConfig(maxRows int) *pb.ModelConfig {
	if m.stored != nil {
		return m.stored.Config
	}
	config := &pb.ModelConfig{
		Name: m.name, Platform: platform, MaxBatchSize: int32(min(maxRows, math.MaxInt32)),
		VersionPolicy: &pb.ModelVersionPolicy{
			PolicyChoice: &pb.ModelVersionPolicy_Latest_{Latest: &pb.ModelVersionPolicy_Latest{NumVersions: 1}},
		},
	}
	if m.plan.Streams() {
		config.ModelTransactionPolicy = &pb.ModelTransactionPolicy{Decoupled: true}
	}
	dims := func(port dag.Port) []int64 { return v2codec.Describe("", batchType(1, port.Type)).GetShape()[1:] }
	for _, in := range m.plan.Inputs() {
		config.Input = append(config.Input, &pb.ModelInput{
			Name: in.Name, DataType: v2codec.ConfigDatatype(in.Type.DType), Dims: dims(in), Optional: in.Optional,
		})
	}
	for _, out := range m.plan.Outputs() {
		if !out.Hidden {
			config.Output = append(config.Output, &pb.ModelOutput{Name: out.Name, DataType: v2codec.ConfigDatatype(out.Type.DType), Dims: dims(out)})
		}
	}
	return config
}

// batchType returns the type of some rows together. The protocol has no word for a row with no axes, or with any
// number of them, so each is given one.
func batchType(rows int, row tensor.Type) tensor.Type {
	switch {
	case row.AnyRank:
		return tensor.TypeOf(row.DType, rows, tensor.Variable)
	case row.Rank() == 0:
		return tensor.TypeOf(row.DType, rows, 1)
	}
	return tensor.TypeOf(row.DType, append([]int{rows}, row.Shape...)...)
}
