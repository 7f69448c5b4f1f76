// Package tfexample writes and reads TensorFlow's tf.train.Example and SequenceExample.
package tfexample

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/preprocess/internal/declared"
	"github.com/tutti-gateway/tutti/tensor"
)

// The numbers of the messages' fields.
const (
	featuresField     protowire.Number = 1 // Example.features, and SequenceExample.context
	featureListsField protowire.Number = 2 // SequenceExample.feature_lists
	itemField         protowire.Number = 1 // the one repeated field of each list and map
	keyField          protowire.Number = 1
	valueField        protowire.Number = 2
	bytesList         protowire.Number = 1
	floatList         protowire.Number = 2
	int64List         protowire.Number = 3
)

var listNames = map[protowire.Number]string{bytesList: "bytes", floatList: "float", int64List: "int64"}

var elementTypes = map[string]struct {
	list           protowire.Number
	holds, accepts tensor.DType
}{
	"bytes":  {bytesList, tensor.Bytes, tensor.Bytes},
	"string": {bytesList, tensor.String, tensor.String},
	"int64":  {int64List, tensor.Int64, tensor.AnyInteger},
	"float":  {floatList, tensor.FP32, tensor.AnyNumber},
	"fp32":   {floatList, tensor.FP32, tensor.AnyNumber},
}

// feature is one entry of features or of feature_lists.
type feature struct {
	name     string
	sequence bool
	list     protowire.Number
	accepts  tensor.DType
	each     tensor.Type // of one Feature message
	optional bool
	fallback tensor.Tensor
}

// whole returns the type of the feature's tensor.
func (f *feature) whole() tensor.Type {
	if f.sequence {
		return tensor.TypeOf(f.each.DType, append([]int{tensor.Variable}, f.each.Shape...)...)
	}
	return f.each
}

// parseFeatures returns the features and then the feature lists, each in the order of their names' bytes.
func parseFeatures(features, lists dag.Map[json.RawMessage]) ([]feature, error) {
	var (
		all    []feature
		faults []error
	)
	for i, entries := range []dag.Map[json.RawMessage]{features, lists} {
		first := len(all)
		for _, entry := range entries {
			f, err := parseFeature(entry, i == 1)
			if slices.ContainsFunc(all, func(other feature) bool { return other.name == f.name }) {
				err = errors.New("features has this name too")
			}
			if err != nil {
				faults = append(faults, dag.KeyErrorf(f.key(), "%s: %w", f.name, err))
			}
			all = append(all, f)
		}
		slices.SortFunc(all[first:], func(a, b feature) int { return cmp.Compare(a.name, b.name) })
	}
	if len(all) == 0 {
		return nil, dag.KeyErrorf("features", "name at least one, as in {utterance: bytes}")
	}
	return all, errors.Join(faults...)
}

func (f *feature) key() string {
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
	f.each, err = tensor.ParseType(element.holds.String() + field.Type[len(name):])
	if err != nil {
		return f, err
	}
	if open := slices.Index(f.each.Shape, tensor.Variable); open >= 0 && slices.Contains(f.each.Shape[open+1:], tensor.Variable) {
		return f, errors.New("a feature is stored flat, so only one of its axes can be -1")
	}
	f.fallback, err = field.Fallback(f.whole())
	return f, err
}
