package worker

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tutti-gateway/tutti/kserve/pb"
)

// instance is one of the instances of a model's instance_group, as the model is told of it. Each has one worker.
type instance struct {
	name, kind string
	device     int32
}

// instancesOf returns the instances of a config. It stops at one more than maxInstances.
func instancesOf(config *pb.ModelConfig) (all []instance) {
	groups := config.GetInstanceGroup()
	if len(groups) == 0 {
		groups = []*pb.ModelInstanceGroup{{}}
	}
	for g, group := range groups {
		kind := "CPU"
		devices := []int32{0}
		if group.GetKind() != pb.ModelInstanceGroup_KIND_AUTO {
			kind = strings.TrimPrefix(group.GetKind().String(), "KIND_")
		}
		if kind == "GPU" && len(group.GetGpus()) > 0 {
			devices = group.GetGpus()
		}
		name := cmp.Or(group.GetName(), fmt.Sprintf("%s_%d", config.GetName(), g))
		for i := range max(1, group.GetCount()) {
			for _, device := range devices {
				all = append(all, instance{name: fmt.Sprintf("%s_%d", name, i), kind: kind, device: device})
				if len(all) > maxInstances {
					return all
				}
			}
		}
	}
	return all
}
