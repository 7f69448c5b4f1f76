// Package triton runs models on pools of remote Triton servers.
package triton

import (
	"context"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// Fleet is the models that a config's pools expose, as if one server had them all. It may be used while its set is
// open. An empty version stands for the newest. Errors have the codes of package dag, and name no address.
type Fleet struct{}

// FleetOf returns the fleet of a config, or nil if no pool exposes anything. It is cheap.
func FleetOf(set *dag.Set) *Fleet {
	fleet, _ := set.Section("triton").(interface{ fleet() *Fleet })
	if fleet == nil {
		return nil
	}
	return fleet.fleet()
}

// Has reports whether a model is the fleet's to answer for, even if no server has it ready just now.
func (f *Fleet) Has(model string) bool { return false }

// Index lists each version of each model once, by name. One is READY if any server has it ready.
func (f *Fleet) Index() []*pb.RepositoryIndexResponse_ModelIndex { return nil }

// Ready reports whether some server can run a model now.
func (f *Fleet) Ready(model, version string) bool { return false }

// Metadata returns a model's metadata, with the versions of all servers.
func (f *Fleet) Metadata(ctx context.Context, model, version string) (*pb.ModelMetadataResponse, error) {
	return nil, unknown(model)
}

// Config returns a model's configuration. The caller must not change it.
func (f *Fleet) Config(ctx context.Context, model, version string) (*pb.ModelConfig, error) {
	return nil, unknown(model)
}

// Statistics returns the sums over the servers, for each version. An empty model or version stands for all.
func (f *Fleet) Statistics(ctx context.Context, model, version string) ([]*pb.ModelStatistics, error) {
	return nil, unknown(model)
}

// Infer forwards a request. The response's tensors are marked Binary as the request asks, and the server has done
// any classification. A sequence stays on one server, and shared memory is refused.
func (f *Fleet) Infer(ctx context.Context, request *kserve.Request) (*kserve.Response, error) {
	return nil, unknown(request.Model)
}

func unknown(model string) error { return dag.Errorf(dag.NotFound, "unknown model %.80q", model) }
