package triton

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tutti-gateway/tutti/backends/triton/internal/servers"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// sumStatistics adds up the servers' statistics for each version of each model, and changes its argument to do so.
// Memory, which belongs to one device, and the statistics of single responses are left out.
func sumStatistics(all []*pb.ModelStatistics) []*pb.ModelStatistics {
	byModel := func(a, b *pb.ModelStatistics) int {
		return cmp.Or(cmp.Compare(a.GetName(), b.GetName()), servers.CompareVersions(a.GetVersion(), b.GetVersion()))
	}
	slices.SortFunc(all, byModel)

	var sums []*pb.ModelStatistics
	for _, statistics := range all {
		statistics.MemoryUsage = nil
		statistics.ResponseStats = nil
		if last := len(sums) - 1; last >= 0 && byModel(sums[last], statistics) == 0 {
			addStatistics(sums[last], statistics)
		} else {
			sums = append(sums, statistics)
		}
	}
	return sums
}

func addStatistics(sum, more *pb.ModelStatistics) {
	sum.LastInference = max(sum.GetLastInference(), more.GetLastInference())
	more.LastInference = 0 // a time, which addCounts must not add
	addCounts(sum.ProtoReflect(), more.ProtoReflect())

	bySize := func(batch *pb.InferBatchStatistics, size uint64) int { return cmp.Compare(batch.GetBatchSize(), size) }
	for _, batch := range more.GetBatchStats() {
		at, found := slices.BinarySearchFunc(sum.GetBatchStats(), batch.GetBatchSize(), bySize)
		if !found {
			sum.BatchStats = slices.Insert(sum.BatchStats, at, batch)
			continue
		}
		batch.BatchSize = 0 // a key, which addCounts must not add
		addCounts(sum.BatchStats[at].ProtoReflect(), batch.ProtoReflect())
	}
}

// addCounts adds each uint64 of a message to the same field of sum, also in nested messages but not in lists and maps.
func addCounts(sum, more protoreflect.Message) {
	for field, value := range more.Range {
		if field.IsList() || field.IsMap() {
			continue
		}
		switch field.Kind() {
		case protoreflect.MessageKind:
			addCounts(sum.Mutable(field).Message(), value.Message())
		case protoreflect.Uint64Kind:
			sum.Set(field, protoreflect.ValueOfUint64(sum.Get(field).Uint()+value.Uint()))
		}
	}
}
