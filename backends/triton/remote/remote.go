// Package remote is what doors and commands see of a config's pools of Triton servers, so that they do not link the backend.
package remote

import (
	"context"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// Kind is the name of the step kind, and of its section of the config.
const Kind = "triton"

// Pools is the section that Kind names: the top-level key of a config that lists its pools.
type Pools interface {
	Fleet() Fleet
	Status(ctx context.Context) []PoolStatus
}

// FleetOf returns the fleet of a config, or nil if no pool exposes anything. FleetOf is cheap enough for each request.
func FleetOf(set *dag.Set) Fleet {
	if pools, ok := set.Section(Kind).(Pools); ok {
		return pools.Fleet()
	}
	return nil
}

// Fleet is the models that a config's pools expose, as if one server had them all. It may be used while its set is
// open. An empty version stands for the newest. Errors have the codes of package dag, and name no address.
// Where several pools expose a model, the first that has it ready answers.
type Fleet interface {
	// Has reports whether a model is the fleet's to answer for, even if no server has it ready just now.
	Has(model string) bool
	// Index lists each version of each model once, by name. A version is READY if any server has it ready.
	Index() []*pb.RepositoryIndexResponse_ModelIndex
	// Ready reports whether some server can run a model now.
	Ready(model, version string) bool
	// Metadata returns a model's metadata, with the versions of all servers.
	Metadata(ctx context.Context, model, version string) (*pb.ModelMetadataResponse, error)
	// Config returns a model's configuration. The caller must not change it.
	Config(ctx context.Context, model, version string) (*pb.ModelConfig, error)
	// Statistics returns the sums over the servers, for each version. An empty model or version stands for all.
	Statistics(ctx context.Context, model, version string) ([]*pb.ModelStatistics, error)
	// Infer forwards a request. The response's tensors are marked Binary as the request asks, and the server has done
	// any classification. A sequence stays on one server, and shared memory is refused.
	Infer(ctx context.Context, request *kserve.Request) (*kserve.Response, error)
	// Decoupled reports whether a model that is ready may send any number of responses to a request.
	Decoupled(model, version string) bool
	// Stream is Infer for any model. It gives emit each response that has an output, as it comes, and returns after the
	// last. An error of emit cancels the request, and is returned. No other server is tried once a response has come.
	Stream(ctx context.Context, request *kserve.Request, emit func(*kserve.Response) error) error
}
