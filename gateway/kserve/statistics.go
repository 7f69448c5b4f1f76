package kserve

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tutti-gateway/tutti/backends/triton/remote"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// statistics returns the statistics of some models. An empty name stands for all models, and an empty version for all
// of a model's versions.
func (p controlPlane) statistics(ctx context.Context, name, version string) (*pb.ModelStatisticsResponse, error) {
	models, err := p.catalog()
	if err != nil {
		return nil, err
	}
	var asked model
	if name != "" {
		asked, err = models.findReady(name, version)
		if err != nil {
			return nil, err
		}
	}

	var list []*pb.ModelStatistics
	wantsRemote := name == "" || asked.isRemote()
	if wantsRemote && remote.FleetOf(models.config.Set) != nil {
		list, err = p.fleetStatistics(ctx, name, asked.version)
		if err != nil {
			return nil, err
		}
	}
	for _, m := range models.localModels() {
		versionMatches := version == "" || m.version == asked.version
		isAsked := m.name == name && versionMatches
		wanted := name == "" || isAsked
		if wanted && m.hasStatistics() {
			list = append(list, statisticsOf(p.service, m))
		}
	}
	sortByName(list)
	return &pb.ModelStatisticsResponse{ModelStats: list}, nil
}

// fleetStatistics asks the remote servers. It takes a lease, since the config must stay open meanwhile.
func (p controlPlane) fleetStatistics(ctx context.Context, name, version string) ([]*pb.ModelStatistics, error) {
	lease, err := p.service.Hold(p.caller)
	if err != nil {
		return nil, err
	}
	defer lease.Release()
	fleet := remote.FleetOf(lease.Config.Set)
	if fleet == nil { // the config has been reloaded since the caller looked
		return nil, nil
	}

	ctx, cancel := context.WithTimeout(ctx, lease.Limits().Timeout)
	defer cancel()
	list, err := fleet.Statistics(ctx, name, version)
	models := catalogOf(lease)
	return slices.DeleteFunc(list, func(s *pb.ModelStatistics) bool { return !models.showsRemote(s.GetName()) }), err
}

// hasStatistics reports whether statisticsOf may be called for a local model.
func (m model) hasStatistics() bool { return m.traits.countedUnready || m.ready() == nil }

// statisticsOf returns a local model's statistics, with every entry filled in, as perf_analyzer needs. Triton counts a
// batch's time once for each request in it, so compute_infer is the time that requests spent outside a queue.
func statisticsOf(service *gateway.Service, m model) *pb.ModelStatistics {
	fromDoors := service.Statistics(m.plan.Name())
	totals, includesDoors := m.profile.totals()
	succeeded := gateway.Total{Count: totals.Calls - totals.Failures, Took: totals.Took}
	failed := gateway.Total{Count: totals.Failures}
	if !includesDoors {
		succeeded.Count += fromDoors.Succeeded.Count
		succeeded.Took += fromDoors.Succeeded.Took
		failed.Count += fromDoors.Failed.Count
		failed.Took += fromDoors.Failed.Took
		totals.Rows += fromDoors.Rows
	}

	cache := m.plan.Metrics().Totals()
	queued := min(totals.Queue, succeeded.Took)
	ofSuccesses := func(took time.Duration) *pb.StatisticDuration {
		return &pb.StatisticDuration{Count: succeeded.Count, Ns: uint64(took)}
	}
	return &pb.ModelStatistics{
		Name:           m.name,
		Version:        m.version,
		LastInference:  uint64(max(fromDoors.Last.UnixMilli(), 0)),
		InferenceCount: totals.Rows,
		ExecutionCount: cmp.Or(totals.Executions, succeeded.Count),
		InferenceStats: &pb.InferStatistics{
			Success:       ofSuccesses(succeeded.Took),
			Fail:          &pb.StatisticDuration{Count: failed.Count, Ns: uint64(failed.Took)},
			Queue:         ofSuccesses(queued),
			ComputeInput:  ofSuccesses(0),
			ComputeInfer:  ofSuccesses(succeeded.Took - queued),
			ComputeOutput: ofSuccesses(0),
			CacheHit:      &pb.StatisticDuration{Count: totals.Hits + cache.Hits},
			CacheMiss:     &pb.StatisticDuration{Count: totals.Misses + cache.Misses},
		},
	}
}
