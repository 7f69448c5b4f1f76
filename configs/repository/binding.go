package repository

import (
	"cmp"
	"errors"
	"maps"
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
	// Node has the kind, the positions in the overlay, and the keys that every step has, such as timeout.
	dag.Node
	// inputs maps the kind's inputs to the model's, and outputs the model's outputs to the kind's.
	// What they leave out goes by its name.
	inputs, outputs dag.Map[string]
	// rows, if not nil, says whether the first axis of a model that does not batch is its rows.
	rows *bool
	// own has the kind's own keys.
	own *document.Node
	// decode makes the kind's config from such keys. It returns nil after a fault, which it has reported.
	decode func(*document.Node) dag.Config
}

// bindingOrDefault returns the model's binding or, if it is not rebound, one that names its backend and maps no tensor.
func (m *Model) bindingOrDefault() *binding {
	if m.binding != nil {
		return m.binding
	}
	kind := cmp.Or(m.Config.GetBackend(), m.Config.GetPlatform(), "unknown")
	if kind == onnxBackend {
		kind = onnxKind
	}
	return &binding{Node: dag.Node{Kind: kind, At: m.at()}}
}

// mappedName returns the name to which a binding's inputs or outputs map a key, or else the key itself.
func mappedName(m dag.Map[string], key string) string {
	if at := slices.IndexFunc(m, func(e dag.Entry[string]) bool { return e.Key == key }); at >= 0 {
		return m[at].Value
	}
	return key
}

// kindKeys are keys of a kind's config that tutti fills in. Several values are a list.
type kindKeys map[string][]string

// addTo returns a copy of a mapping that also has those of the keys that it lacked.
func (k kindKeys) addTo(mapping document.Node) *document.Node {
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
func configure(kind dag.Kind, given kindKeys) (config dag.Config, err error) {
	reader := document.Reader{Report: func(_ int, message string) { err = errors.Join(err, errors.New(message)) }}
	config = kind.New()
	reader.Decode(given.addTo(document.Node{Kind: document.Mapping}), "", config)
	return config, err
}

// configureKind is configure for a kind that is known by its name.
func (r *Repository) configureKind(name string, given kindKeys) (dag.Config, error) {
	kind, err := dag.KindNamed(r.Kinds, name)
	if err != nil {
		return nil, err
	}
	return configure(kind, given)
}

// applyBinding makes the config of a rebound model's kind. Of the model's own config it keeps the name, the tensors and
// the way that the model is called.
func (m *Model) applyBinding() {
	c := m.Config
	if c.GetSequenceBatching() == nil || m.binding.Kind != tritonKind {
		c.SchedulingChoice = nil
	}
	defaults := m.defaultKeys()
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
	m.kind = m.binding.decode(defaults.addTo(*m.binding.own))
}

// defaultKeys returns the keys of a rebound model's kind that follow from its config.pbtxt.
func (m *Model) defaultKeys() kindKeys {
	defaults := kindKeys{}
	switch b := m.binding; b.Kind {
	case tritonKind:
		defaults["model"] = []string{m.Name}
		if m.written.GetVersionPolicy() != nil && b.own.Get("model") == nil {
			defaults["version"] = []string{m.Version}
		}
		for _, out := range m.outputs {
			if out.dims.DType.IsText() {
				defaults["bytes"] = append(defaults["bytes"], mappedName(b.outputs, out.name))
			}
		}
	case onnxKind:
		if m.Config.GetBackend() == onnxBackend {
			defaults["model"] = []string{m.absoluteFile()}
		}
	case tokenizeKind:
		if length := m.tokenCount(); length > 0 && b.own.Get("pad_to") == nil {
			defaults["max_length"] = []string{strconv.Itoa(length)}
		}
	}
	return defaults
}

// tokenCount returns the length of a rebound tokenizer's ids, or tensor.Variable.
func (m *Model) tokenCount() int {
	for _, out := range m.outputs {
		if mappedName(m.binding.outputs, out.name) == "input_ids" && out.inner.Rank() > 0 {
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
	if b.Kind == tokenizeKind && m.tokenCount() > 0 && b.own.Get("max_length") != nil {
		if length, err := strconv.Atoi(b.own.Get("max_length").Text); err == nil && (length == 0 || length > m.tokenCount()) {
			errs = append(errs, dag.KeyErrorf("max_length", "%s has room for %d tokens", configFile, m.tokenCount()))
		}
	}
	return errors.Join(errs...)
}
