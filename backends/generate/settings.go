package generate

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/tutti-gateway/tutti/backends/generate/internal/decode"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
)

const (
	maxTemperature = 100
	maxTopK        = 1 << 24
	maxSeed        = tensorjson.MaxExact
	maxStops       = 16
	maxStopBytes   = 256
)

// settings are the keys that a request may also set.
type settings struct {
	MaxNewTokens int      `key:"max_new_tokens" min:"1" max:"16384" doc:"The most tokens in an answer. A request may ask for fewer."`
	Temperature  *float64 `key:"temperature" min:"0" max:"100" doc:"0 always takes the likeliest token, and above 0 it samples. Left out, it is 1 if top_k or top_p is set, and otherwise 0."`
	TopK         int      `key:"top_k" min:"0" max:"16777216" doc:"Samples only from this many of the likeliest tokens. 0 is all."`
	TopP         *float64 `key:"top_p" min:"0" max:"1" doc:"Samples only from the likeliest tokens that together have this probability."`
	Seed         *int64   `key:"seed" min:"0" max:"9007199254740991" doc:"Makes a sampled answer repeatable, and so lets it be cached."`
	Stop         []string `key:"stop" doc:"Ends an answer with the token that completes one of these strings."`
}

var parameterNames = []string{"max_new_tokens", "temperature", "top_k", "top_p", "seed", "stop"}

// check reports the faults that the keys' tags cannot express.
func (s settings) check() error {
	if err := checkStops(s.Stop); err != nil {
		return dag.KeyErrorf("stop", "it %w", err)
	}
	return nil
}

// withParameters returns the settings of a request. A parameter that is null counts as left out.
func (s settings) withParameters(parameters map[string]any) (settings, error) {
	for _, name := range parameterNames {
		if value := parameters[name]; value != nil {
			if err := s.set(name, value); err != nil {
				return s, dag.Errorf(dag.Invalid, "parameter %q %w", name, err)
			}
		}
	}
	return s, nil
}

// set changes the setting that a parameter names. Its error continues a sentence that begins with that name.
func (s *settings) set(name string, value any) (err error) {
	switch name {
	case "max_new_tokens":
		s.MaxNewTokens, err = parseInteger(value, 1, s.MaxNewTokens)
	case "temperature":
		s.Temperature, err = parseNumber(value, maxTemperature)
	case "top_k":
		s.TopK, err = parseInteger(value, 0, maxTopK)
	case "top_p":
		s.TopP, err = parseNumber(value, 1)
	case "seed":
		s.Seed = new(int64)
		*s.Seed, err = parseInteger[int64](value, 0, maxSeed)
	case "stop":
		s.Stop, err = parseStops(value)
	}
	return err
}

func parseInteger[T int | int64](value any, least, most T) (T, error) {
	n, ok := value.(float64)
	if !ok || n != math.Trunc(n) || n < float64(least) || n > float64(most) {
		return 0, fmt.Errorf("is %s, expected an integer from %d to %d", describeJSON(value), least, most)
	}
	return T(n), nil
}

func parseNumber(value any, most float64) (*float64, error) {
	if n, ok := value.(float64); ok && n >= 0 && n <= most {
		return &n, nil
	}
	return nil, fmt.Errorf("is %s, expected a number from 0 to %v", describeJSON(value), most)
}

// parseStops takes a lone string too, since a KServe parameter cannot be a list.
func parseStops(value any) (texts []string, err error) {
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	for _, item := range items {
		text, ok := item.(string)
		if !ok {
			return nil, fmt.Errorf("has %s, expected a string or a list of strings", describeJSON(item))
		}
		texts = append(texts, text)
	}
	return texts, checkStops(texts)
}

func checkStops(texts []string) error {
	if len(texts) > maxStops {
		return fmt.Errorf("has %d strings, and the limit is %d", len(texts), maxStops)
	}
	for _, text := range texts {
		if text == "" {
			return errors.New("has an empty string, which would end every answer at once")
		}
		if len(text) > maxStopBytes {
			return fmt.Errorf("has a string of %d bytes, and the limit is %d", len(text), maxStopBytes)
		}
	}
	return nil
}

// describeJSON describes a JSON value without quoting a user's text.
func describeJSON(value any) string {
	switch value.(type) {
	case nil:
		return "null"
	case string:
		return "a string"
	case []any:
		return "a list"
	case map[string]any:
		return "an object"
	default:
		return fmt.Sprint(value)
	}
}

func (s settings) temperature() float64 {
	switch {
	case s.Temperature != nil:
		return *s.Temperature
	case s.TopK > 0 || s.TopP != nil:
		return 1
	default:
		return 0
	}
}

// isRandom reports whether a request's answer is left to chance.
func (s settings) isRandom(parameters map[string]any) bool {
	s, err := s.withParameters(parameters)
	if err != nil {
		return true
	}
	return s.temperature() > 0 && s.Seed == nil
}

// sampling returns how one row's tokens are chosen. Without a seed, each call draws a new one.
func (s settings) sampling() decode.Sampling {
	seed := rand.Uint64()
	if s.Seed != nil {
		seed = uint64(*s.Seed)
	}
	return decode.Sampling{Temperature: s.temperature(), TopK: s.TopK, TopP: *cmp.Or(s.TopP, new(1.0)), Seed: seed}
}
