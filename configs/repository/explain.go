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
	fmt.Fprintf(&text, "%s, version %s: %s\n", m.Name, m.Version, m.placement())
	if m.missingFiles != nil {
		fmt.Fprintf(&text, "  Its folder lacks %s.\n", strings.Join(m.missingFiles, " and "))
	}
	if m.inputs == nil || m.outputs == nil {
		return text.String() + "  Its config leaves its tensors to its file, so they were not checked.\n"
	}
	if limit := m.maxBatch(); limit > 0 {
		fmt.Fprintf(&text, "  max_batch_size is %d: a request has from 1 to %[1]d rows. "+
			"dims describes one row, so each shape has the rows in front.\n", limit)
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

// explainTensor returns a tensor's line of the table, with tabs between its cells.
func (m *Model) explainTensor(role, verb string, s spec) string {
	var sizes []string
	example := slices.Clone(m.wholeType(s.dims).Shape)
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
	line := fmt.Sprintf("  %s\t%s\t%s\tdims %s\t%s shape %s",
		role, s.name, kserve.Datatype(s.dims.DType), formatShape(s.dims.Shape), verb, formatShape(sizes))
	if role == "input" && formatShape(example) != formatShape(sizes) {
		line += ", such as " + formatShape(example)
	}
	if s.optional {
		line += ", or leave it out"
	}
	if s.reshaped() {
		line += "; the model has it as " + formatShape(s.inner.Shape)
	}
	return line
}

// placement returns a phrase that says where the model runs.
func (m *Model) placement() string {
	count, gpu := m.instances()
	backend := m.Config.GetBackend()
	unsupported := m.unsupported()
	switch {
	case m.binding != nil && m.binding.Kind == tritonKind:
		return "runs on a remote Triton"
	case m.binding != nil:
		return "runs in tutti, rebound to the kind " + m.binding.Kind
	case m.isEnsemble():
		return m.ensemblePlacement()
	case unsupported != nil:
		return fmt.Sprintf("runs on a remote Triton, or rebound in an overlay (%v)", unsupported)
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

func (m *Model) ensemblePlacement() string {
	var names []string
	for _, name := range m.memberNames() {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	text := "runs in tutti, as an ensemble of " + strings.Join(names, ", ")
	if unsupported := m.unsupportedMembers(map[*Model]bool{}); unsupported != nil {
		text += ", once an overlay has a place for " + strings.Join(unsupported, ", ")
	} else if m.fused {
		text += ", with no padding between them"
	}
	return text
}

// unsupportedMembers returns the models within an ensemble that only Triton can run.
func (m *Model) unsupportedMembers(seen map[*Model]bool) (names []string) {
	for _, s := range m.steps {
		if s.model == nil || seen[s.model] {
			continue
		}
		seen[s.model] = true
		if s.model.isEnsemble() {
			names = append(names, s.model.unsupportedMembers(seen)...)
		} else if s.model.binding == nil && s.model.unsupported() != nil {
			names = append(names, s.model.Name)
		}
	}
	return names
}
