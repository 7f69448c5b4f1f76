package kserve

import (
	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/configs/repository"
	"github.com/tutti-gateway/tutti/dag"
	wire "github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

// maxPriority bounds how many levels a request may be from the usual one.
const maxPriority = 1000

// newRepositoryModel shows a model of a Triton repository as its config says, and as Triton would.
func newRepositoryModel(m *repository.Model) model {
	return model{
		name:     m.Name,
		version:  m.Version,
		endpoint: m.Endpoint,
		plan:     m.Plan,
		profile:  repositoryProfile{m},
		traits: traits{
			batches:   m.Config.GetMaxBatchSize() > 0,
			decoupled: m.Plan != nil && m.Plan.Decoupled(),
			labels:    m.Labels,
		},
	}
}

// repositoryProfile is the profile of a model that has a Triton config of its own.
type repositoryProfile struct{ model *repository.Model }

func (p repositoryProfile) config(int) *pb.ModelConfig { return p.model.Config }

func (p repositoryProfile) batchSize(inputs []wire.Tensor) (int, error) {
	values := make([]tensor.Tensor, len(inputs))
	for i, in := range inputs {
		values[i] = in.Value
	}
	return p.model.Batch(values)
}

// priority counts from the default level of the model's batcher.
func (p repositoryProfile) priority(config *configs.Config, level float64) (int, bool) {
	batcher := priorityBatcher(config, p.model, map[string]bool{})
	if level > float64(batcher.GetPriorityLevels()) {
		return 0, false
	}
	aboveDefault := float64(batcher.GetDefaultPriorityLevel()) - level
	return int(max(-maxPriority, min(aboveDefault, maxPriority))), true
}

// priorityBatcher returns the batcher of a model or, for an ensemble, of the first member that has levels of priority.
func priorityBatcher(config *configs.Config, m *repository.Model, seen map[string]bool) *pb.ModelDynamicBatching {
	if m == nil || seen[m.Name] {
		return nil
	}
	seen[m.Name] = true
	for _, step := range m.Config.GetEnsembleScheduling().GetStep() {
		member := config.Model(step.GetModelName(), "")
		if batcher := priorityBatcher(config, member, seen); batcher.GetPriorityLevels() > 0 {
			return batcher
		}
	}
	return m.Config.GetDynamicBatching()
}

// totals covers only the calls from other ensembles if the model is itself an ensemble.
func (p repositoryProfile) totals() (_ dag.Totals, includesDoors bool) {
	return p.model.Totals(), p.model.Config.GetEnsembleScheduling() == nil
}
