// Package tfexample writes and reads TensorFlow's tf.train.Example and SequenceExample.
//
// Both kinds declare their features in the same way, which feature.go parses. encode.go and decode.go have a kind each,
// and read.go takes an encoded example apart for the latter.
package tfexample

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/preprocess/internal/declared"
	"github.com/tutti-gateway/tutti/tensor"
)

// maxSteps bounds the time steps of one feature list.
const maxSteps = 1 << 20

var errTooManySteps = fmt.Errorf("it has more steps than the limit of %d", maxSteps)

// listKind is which list a Feature holds. Its value is the number of that list's field.
type listKind int

const (
	bytesList listKind = iota + 1
	floatList
	int64List
)

var listNames = map[listKind]string{bytesList: "bytes", floatList: "float", int64List: "int64"}

// elementTypes are by the name that a config gives them.
var elementTypes = map[string]struct {
	list           listKind
	holds, accepts tensor.DType
}{
	"bytes":  {list: bytesList, holds: tensor.Bytes, accepts: tensor.Bytes},
	"string": {list: bytesList, holds: tensor.String, accepts: tensor.String},
	"int64":  {list: int64List, holds: tensor.Int64, accepts: tensor.AnyInteger},
	"float":  {list: floatList, holds: tensor.FP32, accepts: tensor.AnyNumber},
	"fp32":   {list: floatList, holds: tensor.FP32, accepts: tensor.AnyNumber},
}

// feature is one entry of a config's features or feature_lists.
type feature struct {
	name     string
	sequence bool // whether it is under feature_lists
	list     listKind
	accepts  tensor.DType // what the encoder may be wired to
	stepType tensor.Type  // of one Feature message, which is one time step of a sequence
	optional bool
	fallback tensor.Tensor
}

// portType returns the type of the feature's whole tensor.
func (f *feature) portType() tensor.Type {
	if f.sequence {
		return tensor.TypeOf(f.stepType.DType, append([]int{tensor.Variable}, f.stepType.Shape...)...)
	}
	return f.stepType
}

// hasLists reports whether sorted features make a SequenceExample, and not an Example.
func hasLists(features []feature) bool { return features[len(features)-1].sequence }

// parseFeatures returns the features and then the feature lists, each in the order of their names' bytes.
func parseFeatures(features, lists dag.Map[json.RawMessage]) ([]feature, error) {
	var (
		parsed []feature
		faults []error
	)
	for i, entries := range []dag.Map[json.RawMessage]{features, lists} {
		first := len(parsed)
		for _, entry := range entries {
			f, err := parseFeature(entry, i == 1)
			if slices.ContainsFunc(parsed, func(other feature) bool { return other.name == f.name }) {
				err = errors.New("features has this name too")
			}
			if err != nil {
				faults = append(faults, dag.KeyErrorf(f.configKey(), "%s: %w", f.name, err))
			}
			parsed = append(parsed, f)
		}
		slices.SortFunc(parsed[first:], func(a, b feature) int { return cmp.Compare(a.name, b.name) })
	}
	if len(parsed) == 0 {
		return nil, dag.KeyErrorf("features", "name at least one, as in {utterance: bytes}")
	}
	return parsed, errors.Join(faults...)
}

// configKey returns the key under which the feature is declared.
func (f *feature) configKey() string {
	if f.sequence {
		return "feature_lists"
	}
	return "features"
}

func parseFeature(entry dag.Entry[json.RawMessage], sequence bool) (feature, error) {
	f := feature{name: entry.Key, sequence: sequence}
	field, err := declared.Parse(entry.Value, "optional", "default")
	if err != nil {
		return f, err
	}
	name, _, _ := strings.Cut(field.Type, "[")
	element, known := elementTypes[name]
	if !known {
		return f, fmt.Errorf("unknown type %q: expected bytes, string, int64 or float", name)
	}

	f.list = element.list
	f.accepts = element.accepts
	f.optional = field.Optional
	f.stepType, err = tensor.ParseType(element.holds.String() + field.Type[len(name):])
	if err != nil {
		return f, err
	}
	open := slices.Index(f.stepType.Shape, tensor.Variable)
	if open >= 0 && slices.Contains(f.stepType.Shape[open+1:], tensor.Variable) {
		return f, errors.New("a feature is stored flat, so only one of its axes can be -1")
	}
	f.fallback, err = field.Fallback(f.portType())
	return f, err
}
