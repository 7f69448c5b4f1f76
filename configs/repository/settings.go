package repository

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/kserve/pb"
)

// validate makes the checks that Triton makes of a config, apart from the tensors and the steps.
func (m *Model) validate() {
	c := m.Config
	if c.GetName() != m.Name {
		m.faultf(m.at("name", c.GetName()), "the name is %q, and must be that of its folder, %q, or be left out", c.GetName(), m.Name)
	}
	if c.GetMaxBatchSize() < 0 {
		m.faultf(m.at("max_batch_size"), "max_batch_size must not be negative")
	}
	if name := c.GetDefaultModelFilename(); name != "" {
		m.checkLocal("default_model_filename", name)
	}
	m.validateEnsembleSettings()
	m.validateInstanceGroups()
	m.validateScheduling()
}

func (m *Model) validateEnsembleSettings() {
	c := m.Config
	platformAgrees := m.isEnsemble() == (c.GetPlatform() == ensemblePlatform)
	ensembleHasBackend := m.isEnsemble() && c.GetBackend() != ""
	if !platformAgrees || ensembleHasBackend {
		m.faultf(m.at("platform"),
			`an ensemble has platform: "ensemble", ensemble_scheduling and no backend, and no other model has the first two`)
	}
	hasBackendSettings := c.GetInstanceGroup() != nil || c.GetOptimization() != nil || c.GetModelWarmup() != nil
	if m.isEnsemble() && hasBackendSettings {
		m.faultf(m.at("instance_group"),
			"an ensemble has no instance_group, optimization or model_warmup: they belong to the models of its steps")
	}
}

func (m *Model) validateInstanceGroups() {
	for _, group := range m.Config.GetInstanceGroup() {
		kind := group.GetKind()
		if group.GetCount() < 0 {
			m.faultf(m.at("instance_group", "count"), "instance_group: count must not be negative")
		}
		takesNoGPUs := kind == pb.ModelInstanceGroup_KIND_CPU || kind == pb.ModelInstanceGroup_KIND_MODEL
		if takesNoGPUs && len(group.GetGpus()) > 0 {
			m.faultf(m.at("instance_group", "gpus"), "instance_group: a group of %s has no gpus", kind)
		}
	}
}

func (m *Model) validateScheduling() {
	c := m.Config
	batching := c.GetDynamicBatching()
	for _, size := range batching.GetPreferredBatchSize() {
		if size < 1 || size > c.GetMaxBatchSize() {
			m.faultf(m.at("preferred_batch_size"),
				"preferred_batch_size %d is not from 1 to max_batch_size, which is %d", size, c.GetMaxBatchSize())
		}
	}
	levels := batching.GetPriorityLevels()
	defaultLevel := batching.GetDefaultPriorityLevel()
	if levels > 0 && (defaultLevel < 1 || defaultLevel > levels) {
		m.faultf(m.at("priority_levels"), "default_priority_level must be from 1 to priority_levels, which is %d", levels)
	}
	if c.GetResponseCache().GetEnable() && (c.GetSequenceBatching() != nil || m.decoupled()) {
		m.faultf(m.at("response_cache"), "response_cache does not go with sequence_batching or a decoupled model")
	}
	for _, state := range c.GetSequenceBatching().GetState() {
		for _, initial := range state.GetInitialState() {
			if name := initial.GetDataFile(); name != "" {
				m.checkLocal("data_file", name)
			}
		}
	}
}

// normalize fills in the defaults that Triton shows.
func (m *Model) normalize() {
	c := m.Config
	if c.GetVersionPolicy().GetPolicyChoice() == nil {
		latest := &pb.ModelVersionPolicy_Latest{NumVersions: 1}
		c.VersionPolicy = &pb.ModelVersionPolicy{PolicyChoice: &pb.ModelVersionPolicy_Latest_{Latest: latest}}
	}
	if m.isEnsemble() || m.binding != nil {
		return
	}
	if batching := c.GetDynamicBatching(); batching != nil && len(batching.GetPreferredBatchSize()) == 0 && m.maxBatch() > 0 {
		batching.PreferredBatchSize = []int32{c.GetMaxBatchSize()}
	}
	if oldest := c.GetSequenceBatching().GetOldest(); oldest != nil && len(oldest.GetPreferredBatchSize()) == 0 && m.maxBatch() > 0 {
		oldest.PreferredBatchSize = []int32{c.GetMaxBatchSize()}
	}
	if sequences := c.GetSequenceBatching(); sequences != nil {
		const second = 1_000_000
		sequences.MaxSequenceIdleMicroseconds = cmp.Or(sequences.GetMaxSequenceIdleMicroseconds(), second)
	}
	c.Optimization = cmp.Or(c.GetOptimization(), &pb.ModelOptimizationPolicy{})
	pinned := &pb.ModelOptimizationPolicy_PinnedMemoryBuffer{Enable: true}
	c.Optimization.InputPinnedMemory = cmp.Or(c.GetOptimization().GetInputPinnedMemory(), pinned)
	c.Optimization.OutputPinnedMemory = cmp.Or(c.GetOptimization().GetOutputPinnedMemory(), pinned)
	m.placeInstances()
}

// unsupported returns why only Triton can give this model's answers, or nil.
func (m *Model) unsupported() error {
	c := m.Config
	sequences := c.GetSequenceBatching()
	onnx := c.GetBackend() == onnxBackend
	switch {
	case c.GetBackend() == "" && c.GetPlatform() == "":
		return nil
	case strings.HasPrefix(cmp.Or(c.GetBackend(), c.GetPlatform()), "tensorflow"):
		return errors.New("tutti runs TensorFlow only where an overlay binds the model to the kind tensorflow")
	case !onnx && c.GetBackend() != pythonBackend:
		return fmt.Errorf("tutti has no backend %s", cmp.Or(c.GetBackend(), c.GetPlatform()))
	case !onnx && c.GetPlatform() != "" && m.lacksFile():
		return fmt.Errorf("tutti has no handler for the platform %s", c.GetPlatform())
	case c.GetBatchInput() != nil || c.GetBatchOutput() != nil:
		return errors.New("tutti makes no batch_input or batch_output")
	case c.GetModelOperations() != nil:
		return errors.New("tutti loads no model_operations")
	case sequences.GetIterativeSequence():
		return errors.New("tutti has no iterative_sequence")
	case onnx && (sequences.GetState() != nil || sequences.GetControlInput() != nil):
		return errors.New("tutti gives an ONNX model no state or control_input of sequence_batching")
	case onnx && slices.ContainsFunc(c.GetInput(), (*pb.ModelInput).GetAllowRaggedBatch):
		return errors.New("tutti gives an ONNX model no input with allow_ragged_batch")
	}
	return nil
}

// warnOfIgnored names the settings that have no effect here, and change no answer.
func (m *Model) warnOfIgnored() {
	c := m.Config
	batching := c.GetDynamicBatching()
	optimization := c.GetOptimization()
	onnx := c.GetBackend() == onnxBackend
	policy := batching.GetDefaultQueuePolicy()
	anyGroup := func(has func(*pb.ModelInstanceGroup) bool) bool {
		return slices.ContainsFunc(c.GetInstanceGroup(), has)
	}
	ignore := func(set bool, key, why string) {
		if set {
			m.warnf(m.at(key), "%s is ignored: %s", key, why)
		}
	}
	const (
		own     = "it is a setting of Triton's own process"
		runtime = "tutti sets ONNX Runtime up by itself"
		timer   = "an ONNX model takes the rows that wait as soon as a core is free"
	)
	ignore(c.GetModelRepositoryAgents() != nil, "model_repository_agents", "the files are loaded as they are")
	ignore(len(c.GetCcModelFilenames()) > 0, "cc_model_filenames", "the default file is loaded")
	ignore(c.GetModelMetrics() != nil, "model_metrics", own)
	ignore(len(c.GetMetricTags()) > 0, "metric_tags", own)
	ignore(c.GetEnsembleScheduling().GetMaxInflightRequests() > 0, "max_inflight_requests", "each model has a bound on its queue")
	ignore(anyGroup(func(g *pb.ModelInstanceGroup) bool { return g.GetRateLimiter() != nil }), "rate_limiter", own)
	ignore(anyGroup(func(g *pb.ModelInstanceGroup) bool { return g.GetHostPolicy() != "" }), "host_policy", own)
	ignore(anyGroup((*pb.ModelInstanceGroup).GetPassive), "passive", "every instance takes requests")
	ignore(batching.GetPreserveOrdering(), "preserve_ordering", "only the responses on one stream keep their order")
	ignore(len(batching.GetPriorityQueuePolicy()) > 0, "priority_queue_policy", "default_queue_policy holds for all priorities")
	delaysLate := policy.GetTimeoutAction() == pb.ModelQueuePolicy_DELAY && policy.GetDefaultTimeoutMicroseconds() > 0
	ignore(delaysLate, "timeout_action", "a late request keeps its place")
	ignore(optimization.GetCuda() != nil, "cuda", own)
	ignore(optimization.GetExecutionAccelerators() != nil, "execution_accelerators", "rebind the model with the key device to use TensorRT")
	if !onnx {
		return
	}
	ignore(optimization.GetGraph().GetLevel() != 0, "graph", runtime)
	ignore(len(batching.GetPreferredBatchSize()) > 0, "preferred_batch_size", timer)
	ignore(batching.GetMaxQueueDelayMicroseconds() > 0, "max_queue_delay_microseconds", timer)
	ignore(c.GetSequenceBatching() != nil, "sequence_batching", "the model keeps no state")
	for _, key := range slices.Sorted(maps.Keys(c.GetParameters())) {
		if key != precisionParameter {
			m.warnf(m.at("parameters", key), "parameter %q is ignored: %s", key, runtime)
		}
	}
}
