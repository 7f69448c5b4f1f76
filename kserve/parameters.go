package kserve

import (
	"maps"
	"math"
	"strings"
	"unicode/utf8"
)

// Parameters go with a message or a tensor. A decoded value is a bool, a string, a float64, an int64, or a uint64 where
// it is too large for that. Other Go integers and float32 may be given too.
//
// The keys that say how a tensor travels are fields of Tensor, Output and Request, and never appear here.
type Parameters map[string]any

// The parameters that Triton gives a meaning.
const (
	SequenceID    = "sequence_id"    // a string, or an integer above 0
	SequenceStart = "sequence_start" // bool
	SequenceEnd   = "sequence_end"   // bool
	Priority      = "priority"       // an integer, of which 1 is the most urgent
	QueueTimeout  = "timeout"        // the microseconds that a request may wait in the model's queue
	// EmptyFinalResponse, a bool, asks a gRPC stream to mark the end of a decoupled model's responses with an empty
	// one. It is left out over HTTP, where Triton refuses it.
	EmptyFinalResponse = "triton_enable_empty_final_response"
	// FinalResponse, a bool in a response on a stream, says whether it is the last to its request.
	FinalResponse = "triton_final_response"
)

const (
	keyBinarySize    = "binary_data_size"
	keyBinary        = "binary_data"
	keyBinaryOutputs = "binary_data_output"
	keyClasses       = "classification"
	keyRegion        = "shared_memory_region"
	keyRegionOffset  = "shared_memory_offset"
	keyRegionSize    = "shared_memory_byte_size"
)

// canonical returns a value as it would be decoded.
func canonical(key string, value any) (any, error) {
	switch v := value.(type) {
	case bool, int64, float64:
		return v, nil
	case string:
		if utf8.ValidString(v) {
			return v, nil
		}
		return nil, invalid("parameter %.80q is not valid UTF-8", key)
	case uint64:
		if v > math.MaxInt64 {
			return v, nil
		}
		return int64(v), nil
	case uint:
		return canonical(key, uint64(v))
	case int:
		return int64(v), nil
	case int32:
		return int64(v), nil
	case uint32:
		return int64(v), nil
	case int16:
		return int64(v), nil
	case uint16:
		return int64(v), nil
	case int8:
		return int64(v), nil
	case uint8:
		return int64(v), nil
	case float32:
		return float64(v), nil
	}
	return nil, invalid("parameter %.80q is a %T: expected a bool, a number or a string", key, value)
}

// checkReserved checks the parameters of a request that have a meaning.
func (p Parameters) checkReserved() error {
	for key, given := range p {
		value, err := canonical(key, given)
		if err != nil {
			return err
		}
		signed, natural := value.(int64)
		_, large := value.(uint64)
		_, isBool := value.(bool)
		_, isString := value.(string)
		natural = natural && signed >= 0 || large
		switch {
		case key == SequenceID && !natural && !isString:
			return invalid("parameter %s must be a string or an integer from 0", key)
		case (key == Priority || key == QueueTimeout) && !natural:
			return invalid("parameter %s must be an integer from 0", key)
		case (key == SequenceStart || key == SequenceEnd || key == EmptyFinalResponse) && !isBool:
			return invalid("parameter %s must be true or false", key)
		case strings.HasPrefix(key, "triton_") && key != EmptyFinalResponse:
			return invalid("parameter %.80q: keys that begin with triton_ are reserved", key)
		}
	}
	return p.refuseSharedMemory()
}

func (p Parameters) refuseSharedMemory() error {
	for key := range p {
		if strings.HasPrefix(key, "shared_memory_") {
			return invalid("parameter %.80q: shared memory is not offered here, so send the data in the message", key)
		}
	}
	return nil
}

// put adds a decoded parameter.
func (p *Parameters) put(key string, value any) (err error) {
	if len(*p) >= MaxParameters || len(key) > maxNameBytes {
		return invalid("the limit is %d parameters, with keys of %d bytes", MaxParameters, maxNameBytes)
	}
	if *p == nil {
		*p = Parameters{}
	}
	(*p)[key], err = canonical(key, value)
	return err
}

// drop removes a decoded parameter.
func (p *Parameters) drop(keys ...string) {
	for _, key := range keys {
		delete(*p, key)
	}
	if len(*p) == 0 {
		*p = nil
	}
}

func (p *Parameters) takeBool(key string) (bool, error) {
	value, given := (*p)[key]
	b, ok := value.(bool)
	if p.drop(key); given && !ok {
		return false, invalid("parameter %s must be true or false", key)
	}
	return b, nil
}

// takeCount returns -1 for a parameter that is not there.
func (p *Parameters) takeCount(key string) (int, error) {
	value, given := (*p)[key]
	if !given {
		return -1, nil
	}
	n, ok := value.(int64)
	if p.drop(key); !ok || n < 0 || n > math.MaxInt {
		return 0, invalid("parameter %s must be an integer from 0", key)
	}
	return int(n), nil
}

// with returns a copy that has one more parameter.
func (p Parameters) with(key string, value any) Parameters {
	more := make(Parameters, len(p)+1)
	maps.Copy(more, p)
	more[key] = value
	return more
}

func (p Parameters) withShared(s *Shared) Parameters {
	if s == nil {
		return p
	}
	p = p.with(keyRegion, s.Region)
	p[keyRegionOffset], p[keyRegionSize] = s.Offset, s.Size
	return p
}

// wire returns the parameters of an output that both protocols share.
func (o Output) wire() Parameters {
	if o.Classes > 0 {
		return o.Parameters.with(keyClasses, o.Classes)
	}
	return o.Parameters.withShared(o.Shared)
}

// decodedOutput moves the parameters that have a field into it.
func decodedOutput(name string, p Parameters) (out Output, err error) {
	out = Output{Name: name}
	if out.Binary, err = p.takeBool(keyBinary); err != nil {
		return out, err
	}
	if out.Classes, err = p.takeCount(keyClasses); err != nil {
		return out, err
	}
	out.Classes, out.Parameters = max(out.Classes, 0), p
	return out, p.refuseSharedMemory()
}
