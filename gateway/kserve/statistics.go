package kserve

import (
	"context"
	"slices"
	"time"

	"github.com/tutti-gateway/tutti/backends/triton/remote"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// statistics takes an empty name for all models, and an empty version for all of a model's.
func (g guest) statistics(ctx context.Context, name, version string) (*pb.ModelStatisticsResponse, error) {
	c, err := g.catalog()
	if err != nil {
		return nil, err
	}
	var asked model
	if name != "" {
		asked, err = c.usable(name, version)
		if err != nil {
			return nil, err
		}
	}
	var list []*pb.ModelStatistics
	if asked.plan == nil && remote.FleetOf(c.config.Set) != nil {
		list, err = g.fleetStatistics(ctx, name, asked.version)
		if err != nil {
			return nil, err
		}
	}
	for _, m := range c.own() {
		if m.counted() && (name == "" || m.name == name && (version == "" || m.version == asked.version)) {
			list = append(list, statisticsOf(g.service, m))
		}
	}
	return &pb.ModelStatisticsResponse{ModelStats: byName(list)}, nil
}

// fleetStatistics asks the servers, for which the config must stay open.
func (g guest) fleetStatistics(ctx context.Context, name, version string) ([]*pb.ModelStatistics, error) {
	lease, err := g.service.Hold(g.caller)
	if err != nil {
		return nil, err
	}
	defer lease.Release()
	fleet := remote.FleetOf(lease.Config.Set)
	if fleet == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, lease.Limits().Timeout)
	defer cancel()
	list, err := fleet.Statistics(ctx, name, version)
	return slices.DeleteFunc(list, func(s *pb.ModelStatistics) bool { return !catalogOf(lease).showsRemote(s.GetName()) }), err
}

// counted reports whether one of the config's own models has statistics.
func (m model) counted() bool { return m.stored == nil || m.ready() == nil }

// statisticsOf fills in every entry, as perf_analyzer needs. Triton counts a batch's time once for each request in it,
// so compute_infer is the time of the requests outside a queue.
func statisticsOf(service *gateway.Service, m model) *pb.ModelStatistics {
	direct := service.Statistics(m.plan.Name())
	var t dag.Totals
	if m.stored != nil {
		t = m.stored.Totals()
	}
	succeeded := gateway.Total{Count: t.Calls - t.Failures, Took: t.Took}
	failed := gateway.Total{Count: t.Failures}
	if m.stored == nil || m.stored.Config.GetEnsembleScheduling() != nil {
		succeeded.Count = succeeded.Count + direct.Succeeded.Count
		succeeded.Took = succeeded.Took + direct.Succeeded.Took
		failed.Count = failed.Count + direct.Failed.Count
		failed.Took = direct.Failed.Took
		t.Rows += direct.Rows
	}
	if t.Executions == 0 {
		t.Executions = succeeded.Count
	}
	cache := m.plan.Metrics().Totals()
	each := func(took time.Duration) *pb.StatisticDuration {
		return &pb.StatisticDuration{Count: succeeded.Count, Ns: uint64(took)}
	}
	queue := min(t.Queue, succeeded.Took)
	return &pb.ModelStatistics{
		Name: m.name, Version: m.version, LastInference: uint64(max(direct.Last.UnixMilli(), 0)),
		InferenceCount: t.Rows, ExecutionCount: t.Executions,
		InferenceStats: &pb.InferStatistics{
			Success: each(succeeded.Took), Fail: &pb.StatisticDuration{Count: failed.Count, Ns: uint64(failed.Took)},
			Queue: each(queue), ComputeInput: each(0), ComputeInfer: each(succeeded.Took - queue), ComputeOutput: each(0),
			CacheHit: &pb.StatisticDuration{Count: t.Hits + cache.Hits}, CacheMiss: &pb.StatisticDuration{Count: t.Misses + cache.Misses},
		},
	}
}
