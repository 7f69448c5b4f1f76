package kserve

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	wire "github.com/tutti-gateway/tutti/kserve"
)

// maxTimeoutMicros is the longest timeout that is kept, which leaves a time.Duration room for a sum.
const maxTimeoutMicros = 1 << 62 / uint64(time.Microsecond)

// reservedParameters are the parameters that clients send to any model. The decoder has checked their types.
var reservedParameters = []string{
	wire.SequenceID, wire.SequenceStart, wire.SequenceEnd, wire.Priority, wire.QueueTimeout, wire.EmptyFinalResponse,
}

// sequenceOf returns the sequence that a request's parameters name. As in Triton, an id of 0 or "" means no sequence.
func sequenceOf(p wire.Parameters) dag.Sequence {
	id := p[wire.SequenceID]
	if id == nil || id == "" || id == int64(0) {
		return dag.Sequence{}
	}
	return dag.Sequence{ID: fmt.Sprint(id), Start: p[wire.SequenceStart] == true, End: p[wire.SequenceEnd] == true}
}

// setParameters passes the caller's parameters on to req, and applies those for priority and timeout.
func (inf *inference) setParameters(req *dag.Request) error {
	given := inf.request.Parameters
	if len(given) == 0 {
		return nil
	}

	req.Parameters = maps.Clone(given)
	for name, value := range given {
		if !inf.passesParameter(name) {
			delete(req.Parameters, name)
			continue
		}
		if number, isNumber := asFloat(value); isNumber { // a plan takes every number as a float64
			if !fitsFloat(value, number) {
				return invalidf("parameter %.80q must be finite and, if it is an integer, within ±2^53", name)
			}
			req.Parameters[name] = number
		}
	}

	inf.setPriority(req, asUnsigned(given[wire.Priority]))
	inf.setQueueTimeout(req, asUnsigned(given[wire.QueueTimeout]))
	return nil
}

// passesParameter reports whether the plan is given a parameter. A reserved parameter is passed only if a step reads it.
// The id of a sequence is passed only in dag.Caller.Sequence, which keeps all 64 bits.
func (inf *inference) passesParameter(name string) bool {
	if name == wire.SequenceID {
		return false
	}
	return !slices.Contains(reservedParameters, name) || slices.Contains(inf.plan.Parameters(), name)
}

// setPriority applies one of Triton's levels of priority, of which 0 stands for the default.
func (inf *inference) setPriority(req *dag.Request, level uint64) {
	req.Caller.PriorityLevel = level
	if level == 0 {
		return
	}
	if priority, known := inf.profile.priority(inf.lease.Config, float64(level)); known {
		inf.lease.Prioritize(priority)
	}
}

// setQueueTimeout applies Triton's timeout, of which 0 stands for none.
func (inf *inference) setQueueTimeout(req *dag.Request, micros uint64) {
	req.Caller.QueueTimeout = time.Duration(min(micros, maxTimeoutMicros)) * time.Microsecond
	if micros == 0 || !inf.traits.queueTimeoutIsDeadline {
		return
	}

	// If the caller has set tutti's timeout too, the shorter holds. One that is no number is left to be refused.
	millis := float64(micros) / 1000
	other, isSet := req.Parameters[dag.TimeoutParameter]
	otherMillis, isNumber := other.(float64)
	otherIsLonger := isNumber && otherMillis > millis
	if !isSet || otherIsLonger {
		req.Parameters[dag.TimeoutParameter] = millis
	}
}

// asUnsigned returns a parameter that the decoder has checked to be an integer from 0, or 0 if the parameter is absent.
func asUnsigned(value any) uint64 {
	if signed, ok := value.(int64); ok {
		return uint64(signed)
	}
	unsigned, _ := value.(uint64)
	return unsigned
}

// asFloat converts a parameter that is any type of number.
func asFloat(value any) (_ float64, isNumber bool) {
	switch v := value.(type) {
	case int64:
		return float64(v), true
	case uint64:
		return float64(v), true
	case float64:
		return v, true
	}
	return 0, false
}

// fitsFloat reports whether the number that asFloat gave for a value is finite, and has not been rounded.
func fitsFloat(value any, number float64) bool {
	if _, isFloat := value.(float64); isFloat {
		return !math.IsNaN(number) && !math.IsInf(number, 0)
	}
	return math.Abs(number) < 1<<53
}
