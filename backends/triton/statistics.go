package triton

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tutti-gateway/tutti/backends/triton/internal/servers"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// sumStatistics adds up those of each version of each model, in place. Memory, which is a device's, is left out.
func sumStatistics(all []*pb.ModelStatistics) (sums []*pb.ModelStatistics) {
	order := func(a, b *pb.ModelStatistics) int {
		return cmp.Or(cmp.Compare(a.GetName(), b.GetName()), servers.CompareVersions(a.GetVersion(), b.GetVersion()))
	}
	slices.SortFunc(all, order)
	for _, s := range all {
		s.MemoryUsage = nil
		s.ResponseStats = nil
		if len(sums) == 0 || order(sums[len(sums)-1], s) != 0 {
			sums = append(sums, s)
			continue
		}
		sum := sums[len(sums)-1]
		sum.LastInference = max(sum.GetLastInference(), s.GetLastInference())
		s.LastInference = 0
		addCounts(sum.ProtoReflect(), s.ProtoReflect())
		for _, b := range s.GetBatchStats() {
			at, found := slices.BinarySearchFunc(sum.GetBatchStats(), b.GetBatchSize(), func(b *pb.InferBatchStatistics, size uint64) int {
				return cmp.Compare(b.GetBatchSize(), size)
			})
			if !found {
				sum.BatchStats = slices.Insert(sum.BatchStats, at, b)
				continue
			}
			b.BatchSize = 0
			addCounts(sum.BatchStats[at].ProtoReflect(), b.ProtoReflect())
		}
	}
	return sums
}

func addCounts(sum, more protoreflect.Message) {
	for field, value := range more.Range {
		switch {
		case field.IsList() || field.IsMap():
		case field.Kind() == protoreflect.MessageKind:
			addCounts(sum.Mutable(field).Message(), value.Message())
		case field.Kind() == protoreflect.Uint64Kind:
			sum.Set(field, protoreflect.ValueOfUint64(sum.Get(field).Uint()+value.Uint()))
		}
	}
}
