package steps

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/userfile/document"
)

// configure returns the config of one of tutti's own kinds, as if a file had these keys. Each value is a scalar or a
// []string. A nil value or an empty string is left out.
func configure(kinds []dag.Kind, name string, keys map[string]any) (_ dag.Config, err error) {
	kind, err := dag.KindNamed(kinds, name)
	if err != nil {
		return nil, fmt.Errorf("it runs on the kind %s, which this program leaves out", name)
	}

	mapping := &document.Node{Kind: document.Mapping}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if value := keys[key]; value != nil && value != "" {
			mapping.Items = append(mapping.Items, document.Literal(key, value))
		}
	}

	reader := document.Reader{Report: func(_ int, message string) { err = errors.Join(err, errors.New(message)) }}
	config := kind.New()
	reader.Decode(mapping, "", config)
	return config, err
}

// stepKeys has Konduit's names for keys of tutti's kinds.
var stepKeys = map[string]string{"model": "modelUri", "output_names": "outputNames"}

// atStepKey moves a fault at a key of one of tutti's kinds to the key that the Konduit file has for it.
func atStepKey(err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var errs []error
		for _, err := range joined.Unwrap() {
			errs = append(errs, atStepKey(err))
		}
		return errors.Join(errs...)
	}
	if key, message, _ := strings.Cut(err.Error(), ": "); stepKeys[key] != "" {
		return dag.KeyErrorf(stepKeys[key], "%w", dag.Errorf(dag.CodeOf(err), "%s", message))
	}
	return err
}
