package kserve

import (
	"cmp"
	"context"
	"slices"

	"github.com/tutti-gateway/tutti/backends/triton/remote"
	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	wire "github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

// model is what a name in the protocol stands for. A local model has an endpoint, a plan and a profile, and is made by
// newEnsembleModel or newRepositoryModel. A remote model has a fleet instead.
type model struct {
	name string
	// version is, for a remote model, the version that was asked for.
	version string

	endpoint *endpoint.Endpoint
	// plan is the endpoint's. It is nil for a model that did not compile.
	plan    *dag.Plan
	profile profile
	traits  traits

	fleet remote.Fleet
}

// profile is what the protocol needs to know of a local model, beyond its endpoint. The catalog chooses a profile as it
// finds the model, so that no other code asks where the model came from.
type profile interface {
	// config returns the model's Triton config, which the caller must not change. maxRows is the service's limit.
	config(maxRows int) *pb.ModelConfig
	// batchSize refuses a batch that the model does not take. Otherwise it returns the value for gateway.Lease.Batch.
	batchSize(inputs []wire.Tensor) (int, error)
	// priority translates one of Triton's levels, of which 1 is the most urgent, for gateway.Lease.Prioritize.
	// It reports false for a level that the model ignores.
	priority(config *configs.Config, level float64) (int, bool)
	// totals returns what the model has counted for itself, and whether that includes the requests from doors.
	totals() (_ dag.Totals, includesDoors bool)
}

// traits is the part of a local model's profile that is plain data.
type traits struct {
	// batches says that the first axis of each tensor is the batch.
	batches bool
	// decoupled says that the model refuses a call that takes just one response.
	decoupled bool
	// streams says that a request on a stream may get any number of responses.
	streams bool
	// listsAbsent says that a response names, in a parameter, the outputs that no row has.
	listsAbsent bool
	// queueTimeoutIsDeadline says that Triton's timeout parameter bounds the whole request, and not just its wait.
	queueTimeoutIsDeadline bool
	// countedUnready says that the model has statistics even while it is not ready.
	countedUnready bool
	// labels has the names of each output's classes, for classification.
	labels map[string][]string
}

func (m model) isRemote() bool { return m.fleet != nil }

// ready returns why the model cannot answer now, or nil.
func (m model) ready() error {
	if !m.isRemote() {
		return m.endpoint.Ready()
	}
	if !m.fleet.Ready(m.name, m.version) {
		return dag.Errorf(dag.Unavailable, "no server has model %.80q ready", m.name)
	}
	return nil
}

// decoupled reports whether Triton would refuse to answer a request with just one response.
func (m model) decoupled() bool {
	if m.isRemote() {
		return m.fleet.Decoupled(m.name, m.version)
	}
	return m.traits.decoupled
}

// streams reports whether a request on a stream may get any number of responses.
func (m model) streams() bool { return m.decoupled() || m.traits.streams }

// config returns the model's Triton config, which the caller must not change.
func (m model) config(ctx context.Context, maxRows int) (*pb.ModelConfig, error) {
	if m.isRemote() {
		return m.fleet.Config(ctx, m.name, m.version)
	}
	return m.profile.config(maxRows), nil
}

// metadata describes the model's inputs and outputs.
func (m model) metadata(ctx context.Context) (*pb.ModelMetadataResponse, error) {
	if m.isRemote() {
		return m.fleet.Metadata(ctx, m.name, m.version)
	}

	config := m.profile.config(1)
	describe := func(name string, datatype pb.DataType, dims []int64) *pb.ModelMetadataResponse_TensorMetadata {
		dtype, _ := v2codec.ParseConfigDatatype(datatype) // the model has compiled, so its datatypes are valid
		if config.GetMaxBatchSize() > 0 {
			dims = slices.Concat([]int64{tensor.Variable}, dims)
		}
		return &pb.ModelMetadataResponse_TensorMetadata{Name: name, Datatype: wire.Datatype(dtype), Shape: dims}
	}
	metadata := &pb.ModelMetadataResponse{
		Name:     m.name,
		Versions: []string{m.version},
		Platform: cmp.Or(config.GetPlatform(), config.GetBackend()),
	}
	for _, in := range config.GetInput() {
		metadata.Inputs = append(metadata.Inputs, describe(in.GetName(), in.GetDataType(), in.GetDims()))
	}
	for _, out := range config.GetOutput() {
		metadata.Outputs = append(metadata.Outputs, describe(out.GetName(), out.GetDataType(), out.GetDims()))
	}
	return metadata, nil
}
