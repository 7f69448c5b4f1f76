package repository

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

// Explain says in plain words where a model can run, and what a request to it looks like.
func Explain(m *Model) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s, version %s: %s\n", m.Name, m.Version, m.where())
	if m.missing != nil {
		fmt.Fprintf(&text, "  Its folder lacks %s.\n", strings.Join(m.missing, " and "))
	}
	if m.inputs == nil || m.outputs == nil {
		return text.String() + "  Its config leaves its tensors to its file, so they were not checked.\n"
	}
	if limit := m.maxBatch(); limit > 0 {
		fmt.Fprintf(&text, "  max_batch_size is %d: a request has from 1 to %[1]d rows. dims describes one row, so each shape has the rows in front.\n", limit)
	} else {
		text.WriteString("  max_batch_size is 0: there is no batch axis. dims is the whole shape, with nothing in front.\n")
	}
	if m.stateful() {
		text.WriteString("  It serves sequences: a request has one row and the parameter sequence_id.\n")
	}
	if m.decoupled() {
		text.WriteString("  It is decoupled: a request gets any number of responses, on a stream.\n")
	}
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, in := range m.inputs {
		_, _ = fmt.Fprintln(table, m.explainTensor("input", "send", in)) // a builder takes everything
	}
	for _, out := range m.outputs {
		_, _ = fmt.Fprintln(table, m.explainTensor("output", "get", out))
	}
	_ = table.Flush()
	return text.String()
}

func (m *Model) explainTensor(role, verb string, s spec) string {
	var sizes []string
	example := m.whole(s.dims).Shape
	example = slices.Clone(example)
	if m.maxBatch() > 0 {
		sizes = []string{"rows"}
		example[0] = 1
	}
	for axis, size := range s.dims.Shape {
		sizes = append(sizes, fmt.Sprint(size))
		if size == tensor.Variable {
			sizes[len(sizes)-1] = "any"
			example[len(example)-s.dims.Rank()+axis] = 1
		}
	}
	line := fmt.Sprintf("  %s\t%s\t%s\tdims %s\t%s shape %s", role, s.name, kserve.Datatype(s.dims.DType), spell(s.dims.Shape), verb, spell(sizes))
	if role == "input" && spell(example) != spell(sizes) {
		line += ", such as " + spell(example)
	}
	if s.optional {
		line += ", or leave it out"
	}
	if s.reshaped() {
		line += "; the model has it as " + spell(s.inner.Shape)
	}
	return line
}

func (m *Model) where() string {
	count, gpu := m.instances()
	switch backend, foreign := m.Config.GetBackend(), m.foreign(); {
	case m.binding != nil && m.binding.Kind == tritonKind:
		return "runs on a remote Triton"
	case m.binding != nil:
		return "runs in tutti, rebound to the kind " + m.binding.Kind
	case m.isEnsemble():
		return m.whereEnsemble()
	case foreign != nil:
		return fmt.Sprintf("runs on a remote Triton, or rebound in an overlay (%v)", foreign)
	case backend == pythonBackend && wantsGPU(m.Config):
		return fmt.Sprintf("runs in tutti, in Python workers (%d), which are told to use a GPU", count)
	case backend == pythonBackend:
		return fmt.Sprintf("runs in tutti, in Python workers (%d)", count)
	case backend == onnxBackend && gpu:
		return "runs in tutti, on ONNX Runtime, with a GPU if there is one and otherwise on the CPU"
	case backend == onnxBackend:
		return "runs in tutti, on ONNX Runtime, on the CPU"
	}
	return "names no backend, so its file decides: model.onnx and model.py run in tutti, and any other on a remote Triton"
}

func (m *Model) whereEnsemble() string {
	var names []string
	for _, s := range m.Config.GetEnsembleScheduling().GetStep() {
		if !slices.Contains(names, s.GetModelName()) {
			names = append(names, s.GetModelName())
		}
	}
	text := "runs in tutti, as an ensemble of " + strings.Join(names, ", ")
	if away := m.away(map[*Model]bool{}); away != nil {
		text += ", once an overlay has a place for " + strings.Join(away, ", ")
	} else if m.fused {
		text += ", with no padding between them"
	}
	return text
}

// away returns the models within an ensemble that only Triton can run.
func (m *Model) away(seen map[*Model]bool) (names []string) {
	for _, s := range m.steps {
		if s.model == nil || seen[s.model] {
			continue
		}
		seen[s.model] = true
		if s.model.isEnsemble() {
			names = append(names, s.model.away(seen)...)
		} else if s.model.binding == nil && s.model.foreign() != nil {
			names = append(names, s.model.Name)
		}
	}
	return names
}
