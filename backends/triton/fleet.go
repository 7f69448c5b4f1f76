package triton

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/backends/triton/internal/servers"
	"github.com/tutti-gateway/tutti/backends/triton/remote"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// fleet implements remote.Fleet.
type fleet struct{ pools []exposure }

type exposure struct {
	*servers.Pool
	all    bool
	models []string
}

func (e exposure) has(model string) bool {
	return e.all && (e.Lists(model) || e.Unheard()) || slices.Contains(e.models, model)
}

// Fleet implements remote.Pools.
func (ps *pools) Fleet() remote.Fleet {
	if ps.exposed == nil {
		return nil
	}
	return ps.exposed
}

func (f *fleet) Has(model string) bool {
	return slices.ContainsFunc(f.pools, func(e exposure) bool { return e.has(model) })
}

func (f *fleet) Index() (index []*pb.RepositoryIndexResponse_ModelIndex) {
	var names []string
	for _, e := range f.pools {
		names = append(names, e.models...)
		if e.all {
			names = append(names, e.Listed()...)
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		versions := f.versions(name)
		for _, version := range versions {
			index = append(index, &pb.RepositoryIndexResponse_ModelIndex{Name: name, Version: version, State: "READY"})
		}
		if len(versions) == 0 {
			index = append(index, &pb.RepositoryIndexResponse_ModelIndex{Name: name, State: "UNAVAILABLE", Reason: "no server has it ready"})
		}
	}
	return index
}

func (f *fleet) versions(model string) (versions []string) {
	for _, e := range f.pools {
		if e.has(model) {
			versions = append(versions, e.Versions(model)...)
		}
	}
	slices.SortFunc(versions, servers.CompareVersions)
	return slices.Compact(versions)
}

// find returns a model that is ready, and the view in which it was.
func (f *fleet) find(model, version string) (*servers.Target, *servers.View, error) {
	var away *servers.Target
	for _, e := range f.pools {
		if !e.has(model) {
			continue
		}
		away = e.Target(model, version)
		if view := away.View(); view.Ready() {
			return away, view, nil
		}
	}
	switch {
	case away == nil:
		return nil, nil, dag.Errorf(dag.NotFound, "unknown model %.80q", model)
	case version != "" && len(f.versions(model)) > 0:
		return nil, nil, dag.Errorf(dag.NotFound, "%w: expected one of %s", away.Unavailable(), strings.Join(f.versions(model), ", "))
	default:
		return nil, nil, away.Unavailable()
	}
}

func (f *fleet) Ready(model, version string) bool {
	_, _, err := f.find(model, version)
	return err == nil
}

func (f *fleet) Metadata(_ context.Context, model, version string) (*pb.ModelMetadataResponse, error) {
	_, view, err := f.find(model, version)
	if err != nil {
		return nil, err
	}
	metadata := &pb.ModelMetadataResponse{Name: model, Versions: []string{version}, Platform: cmp.Or(view.Config.GetPlatform(), view.Config.GetBackend())}
	if version == "" {
		metadata.Versions = f.versions(model)
	}
	for _, in := range view.Signature.Inputs {
		metadata.Inputs = append(metadata.Inputs, v2codec.Describe(in.Name, in.Type))
	}
	for _, out := range view.Signature.Outputs {
		metadata.Outputs = append(metadata.Outputs, v2codec.Describe(out.Name, out.Type))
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
	for _, e := range f.pools {
		if model == "" || e.has(model) {
			all = append(all, slices.DeleteFunc(e.Statistics(ctx, model), func(s *pb.ModelStatistics) bool {
				return !e.has(s.GetName()) || version != "" && s.GetVersion() != version
			})...)
		}
	}
	return sumStatistics(all), ctx.Err()
}

func (f *fleet) Infer(ctx context.Context, request *kserve.Request) (*kserve.Response, error) {
	return f.forward(ctx, request, nil)
}

func (f *fleet) Decoupled(model, version string) bool {
	_, view, err := f.find(model, version)
	return err == nil && view.Signature.Decoupled
}

func (f *fleet) Stream(ctx context.Context, request *kserve.Request, emit func(*kserve.Response) error) error {
	response, err := f.forward(ctx, request, func(response *kserve.Response) error { return emit(markBinary(request, response)) })
	if response != nil {
		return emit(response)
	}
	return err
}

// forward returns the one response of a model, or gives each those of a decoupled one.
func (f *fleet) forward(ctx context.Context, request *kserve.Request, each func(*kserve.Response) error) (response *kserve.Response, err error) {
	if sharesMemory(request) {
		return nil, dag.Errorf(dag.Invalid, "shared memory is not offered here, so send the data in the message")
	}
	target, view, err := f.find(request.Model, request.Version)
	if err != nil {
		return nil, err
	}
	if view.Signature.Decoupled && each == nil {
		return nil, dag.Errorf(dag.Invalid, "model %q is decoupled, so it may send any number of responses: use a stream", request.Model)
	}
	for _, asked := range request.Outputs { // Triton 2.51 divides by the size of a BYTES element, and dies
		outputs := view.Signature.Outputs
		if at := servers.Index(outputs, asked.Name); asked.Classes > 0 && at >= 0 && outputs[at].Type.DType.IsText() {
			return nil, dag.Errorf(dag.Invalid, "classification needs numbers, and output %q is BYTES", asked.Name)
		}
	}
	call := servers.Call{Request: request, Each: each}
	if id := request.Parameters[kserve.SequenceID]; id == nil || id == "" || id == any(int64(0)) {
		response, err = target.Infer(ctx, call)
	} else {
		var turn *servers.Sequence
		turn, err = target.Sequence(ctx, id)
		if err == nil {
			defer turn.Release()
			response, err = turn.Infer(ctx, call)
		}
	}
	if response == nil || err != nil {
		return nil, err
	}
	return markBinary(request, response), nil
}

func markBinary(request *kserve.Request, response *kserve.Response) *kserve.Response {
	for i := range response.Outputs {
		out := &response.Outputs[i]
		out.Binary = len(request.Outputs) == 0 && request.Binary ||
			slices.ContainsFunc(request.Outputs, func(asked kserve.Output) bool { return asked.Name == out.Name && asked.Binary })
	}
	return response
}

func sharesMemory(request *kserve.Request) bool {
	shares := func(span *kserve.Shared, p kserve.Parameters) bool {
		return span != nil || slices.ContainsFunc(slices.Collect(maps.Keys(p)), func(key string) bool { return strings.HasPrefix(key, "shared_memory_") })
	}
	return shares(nil, request.Parameters) ||
		slices.ContainsFunc(request.Inputs, func(t kserve.Tensor) bool { return shares(t.Shared, t.Parameters) }) ||
		slices.ContainsFunc(request.Outputs, func(o kserve.Output) bool { return shares(o.Shared, o.Parameters) })
}
