package kserve

import (
	"context"
	"runtime/debug"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// controlPlane answers one identified caller's calls that run no model. It takes no lease, so that a server at its limit
// still says what it has.
type controlPlane struct {
	service *gateway.Service
	caller  gateway.Caller
	grant   gateway.Grant
}

// newControlPlane fails for a caller whom the service does not know.
func newControlPlane(service *gateway.Service, caller gateway.Caller) (controlPlane, error) {
	grant, err := service.Identify(caller)
	return controlPlane{service: service, caller: caller, grant: grant}, err
}

// catalog returns the caller's view of the config that is being served.
func (p controlPlane) catalog() (catalog, error) {
	config := p.service.Config()
	if config == nil {
		return catalog{}, gateway.ErrNotReady
	}
	return catalog{config: config, grant: p.grant}, nil
}

func serverMetadata() *pb.ServerMetadataResponse {
	metadata := &pb.ServerMetadataResponse{
		Name: "tutti",
		Extensions: []string{
			"binary_tensor_data", "classification", "generate", "model_configuration", "model_repository",
			"model_repository(unload_dependents)", "parameters", "schedule_policy", "sequence", "statistics",
		},
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		metadata.Version = build.Main.Version
	}
	return metadata
}

// ready returns why a model cannot answer now, or nil.
func (p controlPlane) ready(name, version string) error {
	models, err := p.catalog()
	if err != nil {
		return err
	}
	m, err := models.find(name, version)
	if err != nil {
		return err
	}
	return p.grant.Explain(m.readyToLoad())
}

// metadata describes a model. If no version is asked for, the reply lists all the versions that are ready.
func (p controlPlane) metadata(ctx context.Context, name, version string) (*pb.ModelMetadataResponse, error) {
	models, err := p.catalog()
	if err != nil {
		return nil, err
	}
	m, err := models.findReady(name, version)
	if err != nil {
		return nil, err
	}
	metadata, err := m.metadata(ctx)
	if err != nil {
		return nil, err
	}

	versions := models.config.EndpointVersions(name)
	if version != "" || len(versions) == 0 {
		return metadata, nil
	}
	metadata.Versions = nil
	for _, e := range versions {
		if e.Ready() == nil {
			metadata.Versions = append(metadata.Versions, e.Version)
		}
	}
	return metadata, nil
}

// config returns a model's Triton config, as the caller may read it.
func (p controlPlane) config(ctx context.Context, name, version string) (*pb.ModelConfig, error) {
	models, err := p.catalog()
	if err != nil {
		return nil, err
	}
	m, err := models.findReady(name, version)
	if err != nil {
		return nil, err
	}
	config, err := m.config(ctx, p.service.Limits().Rows)
	if err != nil {
		return nil, err
	}
	return redactConfig(config, p.grant), nil
}

// redactConfig returns a copy of a config, with the paths in its free-form settings as a caller may read them.
// Names stay, since those of ONNX tensors often look like paths.
func redactConfig(original *pb.ModelConfig, grant gateway.Grant) *pb.ModelConfig {
	config := proto.CloneOf(original)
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
