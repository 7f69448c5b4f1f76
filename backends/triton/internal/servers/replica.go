package servers

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/backends/internal/pool"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

const (
	// maxMembers bounds the models of one Triton ensemble that are looked at.
	maxMembers = 256
	// defaultInstances stands for the instances of a model that does not say, such as an ensemble.
	defaultInstances = 2
	maxInstances     = 256
)

// replica is one version of one model on one server.
type replica struct {
	*pool.Replica
	server    *server
	version   string
	config    *pb.ModelConfig
	signature *Signature
	// memberVersions names the models and versions that run within a Triton ensemble.
	memberVersions string
	// configDigest covers config and the configs of an ensemble's members.
	configDigest string
	// merges says that the server may merge calls, for the model or for a member of an ensemble.
	merges bool
	// mismatched says that a target has refused the replica for its signature, and has logged that.
	mismatched atomic.Bool
}

// describeVersion asks the server about one version of a model, and about the members of an ensemble.
func (s *server) describeVersion(ctx context.Context, model, version string) (*replica, error) {
	config, err := s.client.ModelConfig(ctx, model, version)
	if err != nil {
		return nil, err
	}
	signature, err := newSignature(config)
	if err != nil {
		return nil, err
	}
	configs, memberVersions, err := s.withMembers(ctx, config)
	if err != nil {
		return nil, err
	}
	for _, config := range configs { // an ensemble's own config does not say that a member keeps state
		signature.addSequenceBatching(config.GetSequenceBatching())
	}
	return &replica{
		Replica:        s.NewReplica(model, version),
		server:         s,
		version:        version,
		config:         config,
		signature:      signature,
		memberVersions: memberVersions,
		configDigest:   digestConfigs(configs),
		merges:         slices.ContainsFunc(configs, func(config *pb.ModelConfig) bool { return config.GetDynamicBatching() != nil }),
	}, nil
}

// withMembers returns a model's config, followed by the current configs of its members at any depth, and a text that
// names the members' versions. A member that the server hides, as a gateway may, has a nil config.
func (s *server) withMembers(ctx context.Context, config *pb.ModelConfig) (configs []*pb.ModelConfig, versions string, _ error) {
	seen := map[string]bool{}
	configs = []*pb.ModelConfig{config}
	for i := 0; i < len(configs); i++ { // configs grows
		for _, step := range configs[i].GetEnsembleScheduling().GetStep() {
			key := fmt.Sprintf("%s/%d", step.GetModelName(), step.GetModelVersion())
			if seen[key] || len(seen) == maxMembers {
				continue
			}
			seen[key] = true
			member, version, err := s.describeMember(ctx, step.GetModelName(), step.GetModelVersion())
			if err != nil && !isMissing(err) {
				return nil, "", err
			}
			configs = append(configs, member)
			versions += fmt.Sprintf(" %q/%s", step.GetModelName(), version)
		}
	}
	return configs, versions, nil
}

// describeMember returns the config and the version of an ensemble's member, where a negative number asks for the
// newest. With an error, it returns as much as it has found.
func (s *server) describeMember(ctx context.Context, model string, number int64) (_ *pb.ModelConfig, version string, _ error) {
	if number >= 0 {
		version = strconv.FormatInt(number, 10)
	}
	config, err := s.client.ModelConfig(ctx, model, version)
	if err != nil || version != "" {
		return config, version, err
	}
	metadata, err := s.client.ModelMetadata(ctx, model, "")
	return config, slices.MaxFunc(append(metadata.GetVersions(), ""), CompareVersions), err
}

// sameModel reports whether two replicas of one server would answer alike.
func (r *replica) sameModel(other *replica) bool {
	return r.version == other.version &&
		r.memberVersions == other.memberVersions &&
		r.configDigest == other.configDigest &&
		proto.Equal(r.config, other.config)
}

// callable reports whether the server's protocol can carry the model's answers.
func (r *replica) callable() bool { return !r.signature.Decoupled || r.server.isGRPC }

// mayShare reports whether an error may be that of every call in one of the server's batches.
// A Python model fails them all only by an exception, and otherwise gives each its own error.
func (r *replica) mayShare(err error) bool {
	return err != nil && r.merges && (r.config.GetBackend() != "python" || strings.Contains(err.Error(), raisedPhrase))
}

// instances returns how many calls the replica runs at once.
func (r *replica) instances() int {
	count := 0
	for _, group := range r.config.GetInstanceGroup() {
		count += int(group.GetCount()) * max(1, len(group.GetGpus()))
	}
	if count < 1 {
		return defaultInstances
	}
	return min(count, maxInstances)
}
