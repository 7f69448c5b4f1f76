package kserve

import (
	"cmp"
	"context"
	"math"
	"runtime/debug"
	"slices"

	"github.com/tutti-gateway/tutti/backends/triton"
	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	wire "github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

const (
	// platform is not "ensemble", which would send perf_analyzer looking for a model behind each step.
	platform = "tutti"

	stateReady       = "READY"
	stateUnavailable = "UNAVAILABLE"
)

func (core) ServerMetadata(context.Context, *pb.ServerMetadataRequest) (*pb.ServerMetadataResponse, error) {
	metadata := &pb.ServerMetadataResponse{Name: "tutti", Extensions: []string{
		"binary_tensor_data", "classification", "model_configuration", "model_repository",
		"parameters", "schedule_policy", "sequence", "statistics",
	}}
	if build, ok := debug.ReadBuildInfo(); ok {
		metadata.Version = build.Main.Version
	}
	return metadata, nil
}

// config needs no lease, so that a server at its limit still says what it has.
func (c core) config() (*configs.Config, error) {
	if config := c.service.Config(); config != nil {
		return config, nil
	}
	return nil, dag.Errorf(dag.Unavailable, "the server is not ready")
}

func (c core) find(name, version string) (model, error) {
	config, err := c.config()
	if err != nil {
		return model{}, err
	}
	return find(config, name, version)
}

// ready returns why a model cannot answer now, or nil.
func (c core) ready(name, version string) error {
	switch m, err := c.find(name, version); {
	case err != nil:
		return err
	case m.plan != nil:
		return m.plan.Pending()
	case !m.fleet.Ready(name, version):
		return dag.Errorf(dag.Unavailable, "no server has model %.80q ready", name)
	}
	return nil
}

// describe answers from a plan whose types are known, or else from the fleet.
func describe[T any](ctx context.Context, c core, name, version string,
	own func(*dag.Plan) T, remote func(*triton.Fleet, context.Context, string, string) (T, error),
) (none T, _ error) {
	m, err := c.find(name, version)
	if err == nil && m.plan == nil { // asking a server needs the config to stay open
		var lease gateway.Lease
		if lease, err = c.service.Hold(nil); err != nil {
			return none, err
		}
		defer lease.Release()
		m, err = find(lease.Config, name, version)
	}
	switch {
	case err != nil:
		return none, err
	case m.plan == nil:
		ctx, cancel := context.WithTimeout(ctx, c.service.Limits().Timeout)
		defer cancel()
		return remote(m.fleet, ctx, name, version)
	case m.plan.Pending() != nil:
		return none, m.plan.Pending()
	}
	return own(m.plan), nil
}

func (c core) ModelMetadata(ctx context.Context, r *pb.ModelMetadataRequest) (*pb.ModelMetadataResponse, error) {
	return describe(ctx, c, r.GetName(), r.GetVersion(), metadataOf, (*triton.Fleet).Metadata)
}

func (c core) ModelConfig(ctx context.Context, r *pb.ModelConfigRequest) (*pb.ModelConfigResponse, error) {
	config, err := describe(ctx, c, r.GetName(), r.GetVersion(), c.configOf, (*triton.Fleet).Config)
	return &pb.ModelConfigResponse{Config: config}, err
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

func describePort(port dag.Port) *pb.ModelMetadataResponse_TensorMetadata {
	return wire.Describe(port.Name, batchType(tensor.Variable, port.Type))
}

func metadataOf(plan *dag.Plan) *pb.ModelMetadataResponse {
	metadata := &pb.ModelMetadataResponse{Name: plan.Name(), Versions: []string{onlyVersion}, Platform: platform}
	for _, in := range plan.Inputs() {
		metadata.Inputs = append(metadata.Inputs, describePort(in))
	}
	for _, out := range plan.Outputs() {
		if !out.Hidden {
			metadata.Outputs = append(metadata.Outputs, describePort(out))
		}
	}
	return metadata
}

func (c core) configOf(plan *dag.Plan) *pb.ModelConfig {
	config := &pb.ModelConfig{
		Name: plan.Name(), Platform: platform, MaxBatchSize: int32(min(c.service.Limits().Rows, math.MaxInt32)),
		VersionPolicy: &pb.ModelVersionPolicy{
			PolicyChoice: &pb.ModelVersionPolicy_Latest_{Latest: &pb.ModelVersionPolicy_Latest{NumVersions: 1}},
		},
	}
	for _, in := range plan.Inputs() {
		config.Input = append(config.Input, &pb.ModelInput{
			Name: in.Name, DataType: wire.ConfigDatatype(in.Type.DType), Dims: describePort(in).GetShape()[1:], Optional: in.Optional,
		})
	}
	for _, out := range plan.Outputs() {
		if !out.Hidden {
			config.Output = append(config.Output, &pb.ModelOutput{
				Name: out.Name, DataType: wire.ConfigDatatype(out.Type.DType), Dims: describePort(out).GetShape()[1:],
			})
		}
	}
	return config
}

func (c core) RepositoryIndex(_ context.Context, r *pb.RepositoryIndexRequest) (*pb.RepositoryIndexResponse, error) {
	if r.GetRepositoryName() != "" {
		return nil, wire.Errorf(wire.Unsupported, "there is one repository: leave repository_name out")
	}
	config, err := c.config()
	if err != nil {
		return nil, err
	}
	return &pb.RepositoryIndexResponse{Models: slices.DeleteFunc(indexOf(config), func(entry *pb.RepositoryIndexResponse_ModelIndex) bool {
		return r.GetReady() && entry.GetState() != stateReady
	})}, nil
}

// indexOf lists the ensembles and the fleet's models, by name.
func indexOf(config *configs.Config) (index []*pb.RepositoryIndexResponse_ModelIndex) {
	for _, plan := range config.Plans() {
		entry := &pb.RepositoryIndexResponse_ModelIndex{Name: plan.Name(), Version: onlyVersion, State: stateReady}
		if err := plan.Pending(); err != nil {
			entry.State, entry.Reason = stateUnavailable, refuse(err).message
		}
		index = append(index, entry)
	}
	if fleet := triton.FleetOf(config.Set); fleet != nil {
		for _, entry := range fleet.Index() {
			if ensembleNamed(config, entry.GetName()) == nil {
				index = append(index, entry)
			}
		}
	}
	slices.SortStableFunc(index, func(a, b *pb.RepositoryIndexResponse_ModelIndex) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return index
}

// ModelStatistics takes an empty name for all models.
func (c core) ModelStatistics(ctx context.Context, r *pb.ModelStatisticsRequest) (*pb.ModelStatisticsResponse, error) {
	if r.GetName() == "" {
		return c.allStatistics(ctx)
	}
	own := func(plan *dag.Plan) []*pb.ModelStatistics { return []*pb.ModelStatistics{c.statisticsOf(plan)} }
	list, err := describe(ctx, c, r.GetName(), r.GetVersion(), own, (*triton.Fleet).Statistics)
	return &pb.ModelStatisticsResponse{ModelStats: list}, err
}

func (c core) allStatistics(ctx context.Context) (*pb.ModelStatisticsResponse, error) {
	config, err := c.config()
	if err != nil {
		return nil, err
	}
	var list []*pb.ModelStatistics
	if triton.FleetOf(config.Set) != nil {
		if list, err = c.fleetStatistics(ctx); err != nil {
			return nil, err
		}
	}
	list = slices.DeleteFunc(list, func(s *pb.ModelStatistics) bool { return ensembleNamed(config, s.GetName()) != nil })
	for _, plan := range config.Plans() {
		list = append(list, c.statisticsOf(plan))
	}
	slices.SortStableFunc(list, func(a, b *pb.ModelStatistics) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return &pb.ModelStatisticsResponse{ModelStats: list}, nil
}

func (c core) fleetStatistics(ctx context.Context) ([]*pb.ModelStatistics, error) {
	lease, err := c.service.Hold(nil)
	if err != nil {
		return nil, err
	}
	defer lease.Release()
	fleet := triton.FleetOf(lease.Config.Set)
	if fleet == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.service.Limits().Timeout)
	defer cancel()
	return fleet.Statistics(ctx, "", "")
}

// statisticsOf counts a whole run as compute_infer. Every entry is there, as perf_analyzer needs.
func (c core) statisticsOf(plan *dag.Plan) *pb.ModelStatistics {
	s := c.service.Statistics(plan.Name())
	duration := func(t gateway.Total) *pb.StatisticDuration {
		return &pb.StatisticDuration{Count: t.Count, Ns: uint64(t.Took)}
	}
	untimed := duration(gateway.Total{Count: s.Succeeded.Count})
	return &pb.ModelStatistics{
		Name: plan.Name(), Version: onlyVersion, LastInference: uint64(max(s.Last.UnixMilli(), 0)),
		InferenceCount: s.Rows, ExecutionCount: s.Succeeded.Count,
		InferenceStats: &pb.InferStatistics{
			Success: duration(s.Succeeded), Fail: duration(s.Failed), ComputeInfer: duration(s.Succeeded),
			Queue: untimed, ComputeInput: untimed, ComputeOutput: untimed,
			CacheHit: &pb.StatisticDuration{}, CacheMiss: &pb.StatisticDuration{},
		},
	}
}
