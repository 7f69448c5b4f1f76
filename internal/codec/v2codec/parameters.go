package v2codec

import (
	"maps"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/kserve"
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

// checkReserved checks the parameters of a request that have a meaning.
func checkReserved(p kserve.Parameters) error {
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
		case key == kserve.SequenceID && !natural && !isString:
			return invalidf("parameter %s must be a string or an integer from 0", key)
		case (key == kserve.Priority || key == kserve.QueueTimeout) && !natural:
			return invalidf("parameter %s must be an integer from 0", key)
		case (key == kserve.SequenceStart || key == kserve.SequenceEnd || key == kserve.EmptyFinalResponse) && !isBool:
			return invalidf("parameter %s must be true or false", key)
		case strings.HasPrefix(key, "triton_") && key != kserve.EmptyFinalResponse:
			return invalidf("parameter %.80q: keys that begin with triton_ are reserved", key)
		}
	}
	return refuseSharedMemory(p)
}

func refuseSharedMemory(p kserve.Parameters) error {
	for key := range p {
		if strings.HasPrefix(key, "shared_memory_") {
			return invalidf("parameter %.80q: shared memory is not offered here, so send the data in the message", key)
		}
	}
	return nil
}

// put adds a decoded parameter.
func put(p *kserve.Parameters, key string, value any) (err error) {
	if len(*p) >= kserve.MaxParameters || len(key) > maxNameBytes {
		return invalidf("the limit is %d parameters, with keys of %d bytes", kserve.MaxParameters, maxNameBytes)
	}
	if *p == nil {
		*p = kserve.Parameters{}
	}
	(*p)[key], err = canonical(key, value)
	return err
}

// drop removes a decoded parameter.
func drop(p *kserve.Parameters, keys ...string) {
	for _, key := range keys {
		delete(*p, key)
	}
	if len(*p) == 0 {
		*p = nil
	}
}

func takeBool(p *kserve.Parameters, key string) (bool, error) {
	value, given := (*p)[key]
	b, ok := value.(bool)
	drop(p, key)
	if given && !ok {
		return false, invalidf("parameter %s must be true or false", key)
	}
	return b, nil
}

// takeCount returns -1 for a parameter that is not there.
func takeCount(p *kserve.Parameters, key string) (int, error) {
	value, given := (*p)[key]
	if !given {
		return -1, nil
	}
	n, ok := value.(int64)
	drop(p, key)
	if !ok || n < 0 || n > math.MaxInt {
		return 0, invalidf("parameter %s must be an integer from 0", key)
	}
	return int(n), nil
}

// with returns a copy that has one more parameter.
func with(p kserve.Parameters, key string, value any) kserve.Parameters {
	more := make(kserve.Parameters, len(p)+1)
	maps.Copy(more, p)
	more[key] = value
	return more
}

func withShared(p kserve.Parameters, s *kserve.Shared) kserve.Parameters {
	if s == nil {
		return p
	}
	p = with(p, keyRegion, s.Region)
	p[keyRegionOffset] = s.Offset
	p[keyRegionSize] = s.Size
	return p
}

// outputParameters returns the parameters of an output that both protocols share.
func outputParameters(o kserve.Output) kserve.Parameters {
	if o.Classes > 0 {
		return with(o.Parameters, keyClasses, o.Classes)
	}
	return withShared(o.Parameters, o.Shared)
}

// decodedOutput moves the parameters that have a field into it.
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
