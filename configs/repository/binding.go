package repository

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/internal/userfile/document"
	"github.com/tutti-gateway/tutti/tensor"
)

// The kinds that this package knows something of.
const (
	onnxKind        = "onnx"
	pythonKind      = "python"
	tritonKind      = "triton"
	tokenizeKind    = "tokenize"
	transformerKind = "transformer"
	poolKind        = "pool"
)

// binding puts a kind of step in the place of a model's own backend.
type binding struct {
	model string
	// Node has the kind, the positions and the keys of every step.
	dag.Node
	// inputs maps the kind's inputs to the model's, and outputs the model's outputs to the kind's.
	// What they leave out goes by its name.
	inputs, outputs dag.Map[string]
	// rows, if not nil, says whether the first axis of a model that does not batch is its rows.
	rows *bool
	// own has the kind's own keys, and decode makes its config of those. That is nil after a fault, which it has reported.
	own    *document.Node
	decode func(*document.Node) dag.Config
}

func lookup(m dag.Map[string], key string) string {
	if at := slices.IndexFunc(m, func(e dag.Entry[string]) bool { return e.Key == key }); at >= 0 {
		return m[at].Value
	}
	return key
}

// keys are those of a kind. Several values are a list.
type keys map[string][]string

// under returns a mapping with the keys that it lacks added.
func (k keys) under(mapping document.Node) *document.Node {
	mapping.Items = slices.Clone(mapping.Items)
	for _, key := range slices.Sorted(maps.Keys(k)) {
		item := &document.Node{Kind: document.List, Key: key, Line: mapping.Line}
		for _, text := range k[key] {
			item.Items = append(item.Items, &document.Node{Kind: document.String, Key: key, Line: mapping.Line, Text: text})
		}
		if len(item.Items) == 1 {
			item = item.Items[0]
		}
		if mapping.Get(key) == nil {
			mapping.Items = append(mapping.Items, item)
		}
	}
	return &mapping
}

// configure returns the config of a kind, as if a file had given its keys.
func configure(kind dag.Kind, given keys) (config dag.Config, err error) {
	reader := document.Reader{Report: func(_ int, message string) { err = errors.Join(err, errors.New(message)) }}
	config = kind.New()
	reader.Decode(given.under(document.Node{Kind: document.Mapping}), "", config)
	return config, err
}

func (r *Repository) native(name string, given keys) (dag.Config, error) {
	kind, err := dag.KindNamed(r.Kinds, name)
	if err != nil {
		return nil, err
	}
	return configure(kind, given)
}

// dropSettings leaves a rebound model its name, its tensors and the way that it is called.
func (m *Model) dropSettings() {
	c := m.Config
	if c.GetSequenceBatching() == nil || m.binding.Kind != tritonKind {
		c.SchedulingChoice = nil
	}
	defaults := m.defaults()
	c.Platform = "tutti"
	c.Backend = ""
	c.DefaultModelFilename = ""
	c.Runtime = ""
	c.InstanceGroup = nil
	c.Parameters = nil
	c.Optimization = nil
	c.ModelWarmup = nil
	c.BatchInput = nil
	c.BatchOutput = nil
	m.kind = m.binding.decode(defaults.under(*m.binding.own))
}

// defaults returns the keys of a rebound model that follow from its config.
func (m *Model) defaults() keys {
	defaults := keys{}
	switch b := m.binding; b.Kind {
	case tritonKind:
		defaults["model"] = []string{m.Name}
		if m.written.GetVersionPolicy() != nil && b.own.Get("model") == nil {
			defaults["version"] = []string{m.Version}
		}
		for _, out := range m.outputs {
			if out.dims.DType.IsText() {
				defaults["bytes"] = append(defaults["bytes"], lookup(b.outputs, out.name))
			}
		}
	case onnxKind:
		if m.Config.GetBackend() == onnxBackend {
			defaults["model"] = []string{absolute(filepath.Join(m.dir, m.file()))}
		}
	case tokenizeKind:
		if length := m.tokens(); length > 0 && b.own.Get("pad_to") == nil {
			defaults["max_length"] = []string{strconv.Itoa(length)}
		}
	}
	return defaults
}

// tokens returns the length of a rebound tokenizer's ids.
func (m *Model) tokens() int {
	for _, out := range m.outputs {
		if lookup(m.binding.outputs, out.name) == "input_ids" && out.inner.Rank() > 0 {
			return out.inner.Shape[out.inner.Rank()-1]
		}
	}
	return tensor.Variable
}

// check reports where a binding does not go with its model's config.
func (b *binding) check(m *Model) error {
	var errs []error
	for _, entry := range b.inputs {
		if specIndex(m.inputs, entry.Value) < 0 {
			errs = append(errs, dag.KeyErrorf("inputs", "%s: %s", entry.Key, suggest.Unknown("input", entry.Value, specNames(m.inputs))))
		}
	}
	for _, entry := range b.outputs {
		if specIndex(m.outputs, entry.Key) < 0 {
			errs = append(errs, dag.KeyErrorf("outputs", "%s", suggest.Unknown("output", entry.Key, specNames(m.outputs))))
		}
	}
	if b.Kind == tokenizeKind && m.tokens() > 0 && b.own.Get("max_length") != nil {
		if length, err := strconv.Atoi(b.own.Get("max_length").Text); err == nil && (length == 0 || length > m.tokens()) {
			errs = append(errs, dag.KeyErrorf("max_length", "%s has room for %d tokens", configFile, m.tokens()))
		}
	}
	return errors.Join(errs...)
}
