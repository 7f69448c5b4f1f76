package servers

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/kserve/pb"
)

// Identity is a digest of what decides which servers answer: their addresses as configured, and the headers and the TLS
// name by which a proxy may choose among them. It leaves out the pool's name, and the IP addresses behind a host name.
func (p *Pool) Identity() string {
	serverName := ""
	if p.options.Client.TLS != nil {
		serverName = p.options.Client.TLS.ServerName
	}
	addresses := slices.Sorted(slices.Values(p.options.Addresses))
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", addresses, p.options.Client.Header, serverName)))
}

// digestConfigs covers the configs of a model and of its members, without the settings that only say where and when
// they run. So scaling a model keeps its cached answers.
func digestConfigs(configs []*pb.ModelConfig) string {
	sum := sha256.New()
	for _, config := range configs {
		if config == nil { // a member that a gateway hides
			continue
		}
		config = proto.CloneOf(config)
		config.InstanceGroup = nil
		config.MaxBatchSize = min(config.GetMaxBatchSize(), 1)
		config.VersionPolicy = nil
		config.ModelWarmup = nil
		config.MetricTags = nil
		config.ResponseCache = nil
		if config.GetDynamicBatching() != nil {
			config.SchedulingChoice = nil
		}
		data, _ := proto.MarshalOptions{Deterministic: true}.Marshal(config) // a decoded message always encodes
		_, _ = fmt.Fprintf(sum, "%d:%s", len(data), data)                    // writing to a hash never fails
	}
	return fmt.Sprintf("%x", sum.Sum(nil)[:16])
}

// versionOf names what some replicas of one version would answer with. It returns "" if their members' versions differ.
// Their configs may differ, as they do between a CPU's and a GPU's servers.
func versionOf(replicas []*replica) string {
	first := replicas[0]
	var digests []string
	for _, r := range replicas {
		if r.memberVersions != first.memberVersions {
			return ""
		}
		digests = append(digests, r.configDigest)
	}
	slices.Sort(digests)
	return fmt.Sprintf("/%s%s %s", first.version, first.memberVersions, slices.Compact(digests))
}
