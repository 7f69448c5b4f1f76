package triton

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/backends/triton/internal/servers"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// fleet implements remote.Fleet, where its methods are described. Inference is in fleet_infer.go.
type fleet struct{ pools []exposedPool }

// exposedPool is a pool with its key expose.
type exposedPool struct {
	*servers.Pool
	all    bool
	models []string
}

func (p exposedPool) exposes(model string) bool {
	if p.all {
		return p.Lists(model) || p.ModelsUnknown()
	}
	return slices.Contains(p.models, model)
}

func (f *fleet) Has(model string) bool {
	return slices.ContainsFunc(f.pools, func(p exposedPool) bool { return p.exposes(model) })
}

func (f *fleet) Index() []*pb.RepositoryIndexResponse_ModelIndex {
	var names []string
	for _, p := range f.pools {
		names = append(names, p.models...)
		if p.all {
			names = append(names, p.Listed()...)
		}
	}
	slices.Sort(names)

	type entry = pb.RepositoryIndexResponse_ModelIndex
	var index []*entry
	for _, name := range slices.Compact(names) {
		versions := f.versions(name)
		for _, version := range versions {
			index = append(index, &entry{Name: name, Version: version, State: "READY"})
		}
		if len(versions) == 0 {
			index = append(index, &entry{Name: name, State: "UNAVAILABLE", Reason: "no server has it ready"})
		}
	}
	return index
}

// versions returns the versions of a model that are ready in some pool, from the oldest.
func (f *fleet) versions(model string) []string {
	var versions []string
	for _, p := range f.pools {
		if p.exposes(model) {
			versions = append(versions, p.Versions(model)...)
		}
	}
	slices.SortFunc(versions, servers.CompareVersions)
	return slices.Compact(versions)
}

// find returns a model in the first pool that has it ready, and the view in which it was ready.
func (f *fleet) find(model, version string) (*servers.Target, *servers.View, error) {
	var target *servers.Target
	for _, p := range f.pools {
		if !p.exposes(model) {
			continue
		}
		target = p.Target(model, version)
		if view := target.View(); view.Ready() {
			return target, view, nil
		}
	}

	if target == nil {
		return nil, nil, dag.Errorf(dag.NotFound, "unknown model %.80q", model)
	}
	if others := f.versions(model); version != "" && len(others) > 0 {
		return nil, nil, dag.Errorf(dag.NotFound, "%w: expected one of %s", target.Unavailable(), strings.Join(others, ", "))
	}
	return nil, nil, target.Unavailable()
}

func (f *fleet) Ready(model, version string) bool {
	_, _, err := f.find(model, version)
	return err == nil
}

func (f *fleet) Decoupled(model, version string) bool {
	_, view, err := f.find(model, version)
	return err == nil && view.Signature.Decoupled
}

func (f *fleet) Metadata(_ context.Context, model, version string) (*pb.ModelMetadataResponse, error) {
	_, view, err := f.find(model, version)
	if err != nil {
		return nil, err
	}
	metadata := &pb.ModelMetadataResponse{
		Name:     model,
		Versions: []string{version},
		Platform: cmp.Or(view.Config.GetPlatform(), view.Config.GetBackend()),
	}
	if version == "" {
		metadata.Versions = f.versions(model)
	}
	for _, input := range view.Signature.Inputs {
		metadata.Inputs = append(metadata.Inputs, v2codec.Describe(input.Name, input.Type))
	}
	for _, output := range view.Signature.Outputs {
		metadata.Outputs = append(metadata.Outputs, v2codec.Describe(output.Name, output.Type))
	}
	return metadata, nil
}

func (f *fleet) Config(_ context.Context, model, version string) (*pb.ModelConfig, error) {
	_, view, err := f.find(model, version)
	if err != nil {
		return nil, err
	}
	return view.Config, nil
}

func (f *fleet) Statistics(ctx context.Context, model, version string) ([]*pb.ModelStatistics, error) {
	if _, _, err := f.find(model, version); err != nil && model != "" {
		return nil, err
	}
	var all []*pb.ModelStatistics
	for _, p := range f.pools {
		if model != "" && !p.exposes(model) {
			continue
		}
		for _, statistics := range p.Statistics(ctx, model) {
			versionMatches := version == "" || statistics.GetVersion() == version
			if versionMatches && p.exposes(statistics.GetName()) {
				all = append(all, statistics)
			}
		}
	}
	return sumStatistics(all), ctx.Err()
}
