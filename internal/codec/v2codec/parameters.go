package v2codec

import (
	"maps"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/kserve"
)

// The parameters that say how a tensor travels. Package kserve has them as fields.
const (
	keyBinarySize    = "binary_data_size"
	keyBinary        = "binary_data"
	keyBinaryOutputs = "binary_data_output"
	keyClasses       = "classification"
	keyRegion        = "shared_memory_region"
	keyRegionOffset  = "shared_memory_offset"
	keyRegionSize    = "shared_memory_byte_size"
)

// canonical returns a parameter's value as it would be decoded: a bool, a string, a float64, an int64, or a uint64
// that is too large for an int64.
func canonical(key string, value any) (any, error) {
	switch v := value.(type) {
	case bool, int64, float64:
		return v, nil
	case string:
		if utf8.ValidString(v) {
			return v, nil
		}
		return nil, invalidf("parameter %.80q is not valid UTF-8", key)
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
	return nil, invalidf("parameter %.80q is a %T: expected a bool, a number or a string", key, value)
}

// checkReserved checks the parameters of a request that the protocol gives a meaning.
func checkReserved(p kserve.Parameters) error {
	for key, given := range p {
		value, err := canonical(key, given)
		if err != nil {
			return err
		}
		if err := checkReservedValue(key, value); err != nil {
			return err
		}
	}
	return refuseSharedMemory(p)
}

func checkReservedValue(key string, value any) error {
	switch key {
	case kserve.SequenceID:
		if _, isString := value.(string); !isString && !isNatural(value) {
			return invalidf("parameter %s must be a string or an integer from 0", key)
		}
	case kserve.Priority, kserve.QueueTimeout:
		if !isNatural(value) {
			return invalidf("parameter %s must be an integer from 0", key)
		}
	case kserve.SequenceStart, kserve.SequenceEnd, kserve.EmptyFinalResponse:
		if _, isBool := value.(bool); !isBool {
			return invalidf("parameter %s must be true or false", key)
		}
	default:
		if strings.HasPrefix(key, "triton_") {
			return invalidf("parameter %.80q: keys that begin with triton_ are reserved", key)
		}
	}
	return nil
}

// isNatural reports whether a canonical value is an integer from 0.
func isNatural(value any) bool {
	switch number := value.(type) {
	case int64:
		return number >= 0
	case uint64:
		return true
	}
	return false
}

func refuseSharedMemory(p kserve.Parameters) error {
	for key := range p {
		if strings.HasPrefix(key, "shared_memory_") {
			return invalidf("parameter %.80q: shared memory is not offered here, so send the data in the message", key)
		}
	}
	return nil
}

// putParameter adds a decoded parameter, within the limits. It makes the map if that is nil.
func putParameter(p *kserve.Parameters, key string, value any) (err error) {
	if len(*p) >= kserve.MaxParameters || len(key) > maxNameBytes {
		return invalidf("the limit is %d parameters, with keys of %d bytes", kserve.MaxParameters, maxNameBytes)
	}
	if *p == nil {
		*p = kserve.Parameters{}
	}
	(*p)[key], err = canonical(key, value)
	return err
}

// dropParameters removes decoded parameters, and leaves nil in place of an empty map.
func dropParameters(p *kserve.Parameters, keys ...string) {
	for _, key := range keys {
		delete(*p, key)
	}
	if len(*p) == 0 {
		*p = nil
	}
}

// takeBool removes a parameter and returns its value, or false if it is not there.
func takeBool(p *kserve.Parameters, key string) (bool, error) {
	value, given := (*p)[key]
	b, ok := value.(bool)
	dropParameters(p, key)
	if given && !ok {
		return false, invalidf("parameter %s must be true or false", key)
	}
	return b, nil
}

// takeCount removes a parameter and returns its value, or -1 if it is not there.
func takeCount(p *kserve.Parameters, key string) (int, error) {
	value, given := (*p)[key]
	if !given {
		return -1, nil
	}
	n, ok := value.(int64)
	dropParameters(p, key)
	if !ok || n < 0 || n > math.MaxInt {
		return 0, invalidf("parameter %s must be an integer from 0", key)
	}
	return int(n), nil
}

// withParameter returns a copy of p that has one more parameter.
func withParameter(p kserve.Parameters, key string, value any) kserve.Parameters {
	more := make(kserve.Parameters, len(p)+1)
	maps.Copy(more, p)
	more[key] = value
	return more
}

// withShared returns p with the parameters that name a span of shared memory, if s is not nil.
func withShared(p kserve.Parameters, s *kserve.Shared) kserve.Parameters {
	if s == nil {
		return p
	}
	p = withParameter(p, keyRegion, s.Region)
	p[keyRegionOffset] = s.Offset
	p[keyRegionSize] = s.Size
	return p
}

// outputParameters returns the parameters of an output that both protocols share.
func outputParameters(o kserve.Output) kserve.Parameters {
	if o.Classes > 0 {
		return withParameter(o.Parameters, keyClasses, o.Classes)
	}
	return withShared(o.Parameters, o.Shared)
}

// decodedOutput returns a requested output, with the parameters that kserve.Output has fields for moved into those.
func decodedOutput(name string, p kserve.Parameters) (out kserve.Output, err error) {
	out = kserve.Output{Name: name}
	out.Binary, err = takeBool(&p, keyBinary)
	if err != nil {
		return out, err
	}
	out.Classes, err = takeCount(&p, keyClasses)
	if err != nil {
		return out, err
	}
	out.Classes = max(out.Classes, 0)
	out.Parameters = p
	return out, refuseSharedMemory(p)
}

// SequenceID returns the sequence id among parameters that were decoded from JSON: a string, or a whole number from 1.
// It is empty if there is no such id.
func SequenceID(parameters map[string]any) string {
	switch id := parameters[kserve.SequenceID].(type) {
	case string:
		return id
	case float64:
		if id >= 1 && id <= tensorjson.MaxExact && id == math.Trunc(id) {
			return strconv.FormatInt(int64(id), 10)
		}
	}
	return ""
}
