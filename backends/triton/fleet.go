package triton

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/backends/triton/internal/servers"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// Fleet is the models that a config's pools expose, as if one server had them all. It may be used while its set is
// open. An empty version stands for the newest. Errors have the codes of package dag, and name no address.
// Where several pools expose a model, the first that has it ready answers.
type Fleet struct{ pools []exposure }

type exposure struct {
	*servers.Pool
	all    bool
	models []string
}

func (e exposure) has(model string) bool {
	return e.all && (e.Lists(model) || e.Unheard()) || slices.Contains(e.models, model)
}

// FleetOf returns the fleet of a config, or nil if no pool exposes anything. It is cheap.
func FleetOf(set *dag.Set) *Fleet {
	if all, ok := set.Section(kindName).(*pools); ok {
		return all.exposed
	}
	return nil
}

// Has reports whether a model is the fleet's to answer for, even if no server has it ready just now.
func (f *Fleet) Has(model string) bool {
	return slices.ContainsFunc(f.pools, func(e exposure) bool { return e.has(model) })
}

// Index lists each version of each model once, by name. One is READY if any server has it ready.
func (f *Fleet) Index() (index []*pb.RepositoryIndexResponse_ModelIndex) {
	var names []string
	for _, e := range f.pools {
		if names = append(names, e.models...); e.all {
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

func (f *Fleet) versions(model string) (versions []string) {
	for _, e := range f.pools {
		if e.has(model) {
			versions = append(versions, e.Versions(model)...)
		}
	}
	slices.SortFunc(versions, servers.CompareVersions)
	return slices.Compact(versions)
}

// find returns a model that is ready, and the view in which it was.
func (f *Fleet) find(model, version string) (*servers.Target, *servers.View, error) {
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

// Ready reports whether some server can run a model now.
func (f *Fleet) Ready(model, version string) bool {
	_, _, err := f.find(model, version)
	return err == nil
}

// Metadata returns a model's metadata, with the versions of all servers.
func (f *Fleet) Metadata(_ context.Context, model, version string) (*pb.ModelMetadataResponse, error) {
	_, view, err := f.find(model, version)
	if err != nil {
		return nil, err
	}
	metadata := &pb.ModelMetadataResponse{Name: model, Versions: []string{version}, Platform: cmp.Or(view.Config.GetPlatform(), view.Config.GetBackend())}
	if version == "" {
		metadata.Versions = f.versions(model)
	}
	for _, in := range view.Signature.Inputs {
		metadata.Inputs = append(metadata.Inputs, kserve.Describe(in.Name, in.Type))
	}
	for _, out := range view.Signature.Outputs {
		metadata.Outputs = append(metadata.Outputs, kserve.Describe(out.Name, out.Type))
	}
	return metadata, nil
}

// Config returns a model's configuration. The caller must not change it.
func (f *Fleet) Config(_ context.Context, model, version string) (*pb.ModelConfig, error) {
	_, view, err := f.find(model, version)
	if err != nil {
		return nil, err
	}
	return view.Config, nil
}

// Statistics returns the sums over the servers, for each version. An empty model or version stands for all.
func (f *Fleet) Statistics(ctx context.Context, model, version string) ([]*pb.ModelStatistics, error) {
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

// Infer forwards a request. The response's tensors are marked Binary as the request asks, and the server has done
// any classification. A sequence stays on one server, and shared memory is refused.
func (f *Fleet) Infer(ctx context.Context, request *kserve.Request) (*kserve.Response, error) {
	return f.forward(ctx, request, nil)
}

// Decoupled reports whether a model that is ready may send any number of responses to a request.
func (f *Fleet) Decoupled(model, version string) bool {
	_, view, err := f.find(model, version)
	return err == nil && view.Signature.Decoupled
}

// Stream is Infer for any model. It gives emit each response that has an output, as it comes, and returns after the
// last. An error of emit cancels the request, and is returned. No other server is tried once a response has come.
func (f *Fleet) Stream(ctx context.Context, request *kserve.Request, emit func(*kserve.Response) error) error {
	response, err := f.forward(ctx, request, func(response *kserve.Response) error { return emit(markBinary(request, response)) })
	if response != nil {
		return emit(response)
	}
	return err
}

// forward returns the one response of a model, or gives each those of a decoupled one.
func (f *Fleet) forward(ctx context.Context, request *kserve.Request, each func(*kserve.Response) error) (response *kserve.Response, err error) {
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
		if turn, err = target.Sequence(ctx, id); err == nil {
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
