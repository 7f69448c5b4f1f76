package kserve

import (
	"math"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	wire "github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

const (
	// ensembleVersion is the version of every ensemble.
	ensembleVersion = "1"
	// ensemblePlatform is not "ensemble", which would send perf_analyzer looking for a model behind each step.
	ensemblePlatform = "tutti"
)

// newEnsembleModel shows an ensemble as a model that batches.
func newEnsembleModel(e *endpoint.Endpoint) model {
	return model{
		name:     e.Name,
		version:  ensembleVersion,
		endpoint: e,
		plan:     e.Plan,
		profile:  ensembleProfile{e.Plan},
		traits: traits{
			batches:                true,
			streams:                e.Plan.Streams(),
			listsAbsent:            true,
			queueTimeoutIsDeadline: true, // an ensemble has no single queue
			countedUnready:         true,
		},
	}
}

// ensembleProfile is the profile of a plan that has no Triton config of its own.
type ensembleProfile struct{ plan *dag.Plan }

// config makes up a config from the plan's ports.
func (p ensembleProfile) config(maxRows int) *pb.ModelConfig {
	latest := &pb.ModelVersionPolicy_Latest{NumVersions: 1}
	config := &pb.ModelConfig{
		Name:          p.plan.Name(),
		Platform:      ensemblePlatform,
		MaxBatchSize:  int32(min(maxRows, math.MaxInt32)),
		VersionPolicy: &pb.ModelVersionPolicy{PolicyChoice: &pb.ModelVersionPolicy_Latest_{Latest: latest}},
	}
	if p.plan.Streams() {
		config.ModelTransactionPolicy = &pb.ModelTransactionPolicy{Decoupled: true}
	}

	for _, in := range p.plan.Inputs() {
		config.Input = append(config.Input, &pb.ModelInput{
			Name:     in.Name,
			DataType: v2codec.ConfigDatatype(in.Type.DType),
			Dims:     configDims(in.Type),
			Optional: in.Optional,
		})
	}
	for _, out := range p.plan.Outputs() {
		if out.Hidden {
			continue
		}
		config.Output = append(config.Output, &pb.ModelOutput{
			Name:     out.Name,
			DataType: v2codec.ConfigDatatype(out.Type.DType),
			Dims:     configDims(out.Type),
		})
	}
	return config
}

// configDims returns a row's axes as a Triton config has them, which is without the batch axis.
func configDims(row tensor.Type) []int64 {
	return v2codec.Describe("", wireType(1, row)).GetShape()[1:]
}

// batchSize has nothing to add: each item of the batch is a row, and the service counts and limits rows.
func (ensembleProfile) batchSize([]wire.Tensor) (int, error) { return 0, nil }

// priority knows three levels, with 2 as the usual one.
func (ensembleProfile) priority(_ *configs.Config, level float64) (int, bool) {
	return gateway.High + 1 - int(min(level, 3)), true
}

func (ensembleProfile) totals() (_ dag.Totals, includesDoors bool) { return dag.Totals{}, false }
