package kserve

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/configs/repository"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	wire "github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// maxPriority bounds how many levels a request may be from the usual one.
const maxPriority = 1000

// maxMicros is the longest timeout that is kept, which leaves a time.Duration room for a sum.
const maxMicros = 1 << 62 / uint64(time.Microsecond)

// sequenceOf reads parameters whose types the decoder has checked. As in Triton, an id of 0 or "" is none.
func sequenceOf(p wire.Parameters) dag.Sequence {
	id := p[wire.SequenceID]
	if id == nil || id == "" || id == int64(0) {
		return dag.Sequence{}
	}
	return dag.Sequence{ID: fmt.Sprint(id), Start: p[wire.SequenceStart] == true, End: p[wire.SequenceEnd] == true}
}

// reserved are the parameters that clients send to any model. A plan is given one only if a step reads it, and the
// id of a sequence only in Request.Sequence, which keeps all its 64 bits.
var reserved = []string{wire.SequenceID, wire.SequenceStart, wire.SequenceEnd, wire.Priority, wire.QueueTimeout, wire.EmptyFinalResponse}

// setParameters gives req the request's, as a plan takes them.
func (x *inference) setParameters(req *dag.Request) error {
	given := x.request.Parameters
	if len(given) == 0 {
		return nil
	}
	req.Parameters = maps.Clone(given)
	for name, value := range given {
		if name == wire.SequenceID || slices.Contains(reserved, name) && !slices.Contains(x.plan.Parameters(), name) {
			delete(req.Parameters, name)
		} else if f, ok := number(value); ok {
			if _, isFloat := value.(float64); !isFloat && math.Abs(f) >= 1<<53 || !(math.Abs(f) <= math.MaxFloat64) {
				return invalidf("parameter %.80q must be finite and, if it is an integer, within ±2^53", name)
			}
			req.Parameters[name] = f
		}
	}
	req.Caller.PriorityLevel = natural(given[wire.Priority])
	if req.Caller.PriorityLevel > 0 {
		x.prioritize(float64(req.Caller.PriorityLevel))
	}
	micros := natural(given[wire.QueueTimeout])
	req.Caller.QueueTimeout = time.Duration(min(micros, maxMicros)) * time.Microsecond
	if micros > 0 && x.stored == nil { // an ensemble has no one queue, so it is a deadline too
		limit := float64(micros) / 1000
		own, set := req.Parameters[dag.TimeoutParameter]
		if millis, ok := own.(float64); !set || ok && millis > limit {
			req.Parameters[dag.TimeoutParameter] = limit
		}
	}
	return nil
}

// natural returns a parameter that the decoder has checked to be an integer from 0, or 0 if it is absent.
func natural(value any) uint64 {
	if signed, ok := value.(int64); ok {
		return uint64(signed)
	}
	large, _ := value.(uint64)
	return large
}

// prioritize takes one of Triton's levels, of which 1 is the most urgent. An ensemble has three, with 2 as the usual.
func (x *inference) prioritize(level float64) {
	if x.stored == nil {
		x.lease.Prioritize(gateway.High + 1 - int(min(level, 3)))
	} else if queue := levelsOf(x.lease.Config, x.stored, map[string]bool{}); level <= float64(queue.GetPriorityLevels()) {
		x.lease.Prioritize(int(max(-maxPriority, min(float64(queue.GetDefaultPriorityLevel())-level, maxPriority))))
	}
}

// levelsOf returns the batcher of a model or, for an ensemble, of the first member that has levels of priority.
func levelsOf(config *configs.Config, m *repository.Model, seen map[string]bool) *pb.ModelDynamicBatching {
	if m == nil || seen[m.Name] {
		return nil
	}
	seen[m.Name] = true
	for _, step := range m.Config.GetEnsembleScheduling().GetStep() {
		if queue := levelsOf(config, config.Model(step.GetModelName(), ""), seen); queue.GetPriorityLevels() > 0 {
			return queue
		}
	}
	return m.Config.GetDynamicBatching()
}

func number(value any) (float64, bool) {
	switch v := value.(type) {
	case int64:
		return float64(v), true
	case uint64:
		return float64(v), true
	}
	f, ok := value.(float64)
	return f, ok
}
