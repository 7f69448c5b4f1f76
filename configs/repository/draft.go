package repository

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tutti-gateway/tutti/tensor"
)

// Draft writes a first overlay for the models of the repository at a path. It sends the models that tutti cannot run to some
// Triton servers, if there are any, and has a comment for each model whose tensors look like those of a native kind.
func Draft(index []*Model, path string, servers []string) string {
	hasServers := len(servers) > 0
	var models strings.Builder
	needsTriton := false
	for i, m := range index {
		hasNewerVersion := i+1 < len(index) && index[i+1].Name == m.Name
		if m.isEnsemble() || hasNewerVersion {
			continue
		}
		needsTriton = needsTriton || m.unsupported() != nil
		m.draftBinding(&models, hasServers)
	}

	var text strings.Builder
	text.WriteString("# An overlay: it rebinds some models of a Triton repository, which stays as it is.\nversion: 1\n")
	if hasServers {
		quoted := make([]string, len(servers))
		for i, server := range servers {
			quoted[i] = strconv.Quote(server)
		}
		fmt.Fprintf(&text, "triton: {remote: {servers: [%s]}}\n", strings.Join(quoted, ", "))
	} else if needsTriton {
		text.WriteString("# triton: {remote: {servers: [\"grpc://HOST:8001\"]}}\n")
	}
	fmt.Fprintf(&text, "repository:\n  path: %s\n  models:\n%s", yamlScalar(path), strings.TrimPrefix(models.String(), "\n"))
	return text.String()
}

// draftBinding writes a model's lines of a Draft.
func (m *Model) draftBinding(text *strings.Builder, hasServers bool) {
	name := yamlScalar(m.Name)
	fmt.Fprintf(text, "\n    # %s %s.\n", name, strings.Join(strings.Fields(m.placement()), " "))
	switch unsupported := m.unsupported() != nil; {
	case unsupported && hasServers:
		fmt.Fprintf(text, "    %s: {kind: triton}\n", name)
	case unsupported:
		fmt.Fprintf(text, "    # %s: {kind: triton}\n", name)
	case hasServers:
		fmt.Fprintf(text, "    # To leave it on Triton:\n    # %s: {kind: triton}\n", name)
	}

	guess := m.guessKind()
	if guess == nil {
		return
	}
	if guess.kind == tokenizeKind && slices.Contains(m.outputs[0].dims.Shape, tensor.Variable) {
		text.WriteString("    # If its code cuts texts, give tokenize that max_length: the tokenizer's files may have another.\n")
	}
	fmt.Fprintf(text, "    # By its tensors alone, this may do the same:\n    # %s: {kind: %s, %s, inputs: {%s}, outputs: {%s}}\n",
		name, guess.kind, guess.keys, strings.Join(guess.inputs, ", "), strings.Join(guess.outputs, ", "))
}

var plainScalar = regexp.MustCompile(`^[\w./][\w./-]*$`)

// yamlScalar spells a name in YAML.
func yamlScalar(name string) string {
	if plainScalar.MatchString(name) && !strings.EqualFold(name, "null") {
		return name
	}
	return strconv.Quote(strings.ReplaceAll(name, "${", "$${"))
}

// guessedBinding is a binding that may do what a model does. Its parts are in YAML.
type guessedBinding struct {
	kind, keys      string
	inputs, outputs []string
}

func yamlEntry(key, value string) string { return yamlScalar(key) + ": " + yamlScalar(value) }

// guessKind returns a binding to a native kind that has tensors like the model's, or nil.
func (m *Model) guessKind() *guessedBinding {
	if m.inputs == nil || m.outputs == nil {
		return nil
	}
	return cmp.Or(m.guessTokenizer(), m.guessTransformer(), m.guessPool())
}

// guessTokenizer looks for a Python model that turns one text into lists of integers.
func (m *Model) guessTokenizer() *guessedBinding {
	takesOneText := len(m.inputs) == 1 && m.inputs[0].dims.DType.IsText()
	givesTokens := mayBeTokens(m.outputs) && lastSize(m.outputs[0]) != 1
	if m.Config.GetBackend() != pythonBackend || !takesOneText || !givesTokens {
		return nil
	}
	guess := &guessedBinding{kind: tokenizeKind, keys: `tokenizer: "hf://OWNER/NAME"`}
	guess.inputs = []string{yamlEntry("text", m.inputs[0].name)}
	for i, role := range tokenRoles(m.outputs) {
		guess.outputs = append(guess.outputs, yamlEntry(m.outputs[i].name, role))
	}
	return guess
}

// guessTransformer looks for a model that tutti cannot run, and that turns a tokenizer's outputs into floats.
func (m *Model) guessTransformer() *guessedBinding {
	out := m.outputs[0]
	takesTokens := len(m.inputs) > 1 && mayBeTokens(m.inputs)
	if m.unsupported() == nil || !takesTokens || !out.dims.DType.IsFloat() {
		return nil
	}
	guess := &guessedBinding{kind: transformerKind, keys: `model: "hf://OWNER/NAME"`}
	for i, role := range tokenRoles(m.inputs) {
		guess.inputs = append(guess.inputs, yamlEntry(role, m.inputs[i].name))
	}
	const fewClasses = 100
	role := "logits"
	if m.isFloatOfRank(out, 3) && lastSize(out) > fewClasses {
		role = "last_hidden_state"
	}
	guess.outputs = []string{yamlEntry(out.name, role)}
	return guess
}

// guessPool looks for a Python model that turns a vector for each token, and perhaps a mask, into one vector.
func (m *Model) guessPool() *guessedBinding {
	if m.Config.GetBackend() != pythonBackend || len(m.inputs) > 2 || len(m.outputs) != 1 {
		return nil
	}
	out := m.outputs[0]
	states := slices.IndexFunc(m.inputs, func(in spec) bool { return m.isFloatOfRank(in, 3) })
	if states < 0 || !m.isFloatOfRank(out, 2) || lastSize(out) != lastSize(m.inputs[states]) {
		return nil
	}
	guess := &guessedBinding{
		kind:    poolKind,
		keys:    "mode: mean, normalize: true",
		inputs:  []string{yamlEntry("last_hidden_state", m.inputs[states].name)},
		outputs: []string{yamlEntry(out.name, "embedding")},
	}
	if len(m.inputs) == 2 {
		guess.inputs = append(guess.inputs, yamlEntry("attention_mask", m.inputs[1-states].name))
	}
	return guess
}

// mayBeTokens reports whether some tensors are integers, and no more than a tokenizer gives.
func mayBeTokens(specs []spec) bool {
	return len(specs) <= 3 && !slices.ContainsFunc(specs, func(s spec) bool { return !s.dims.DType.IsInteger() })
}

// isFloatOfRank counts the batch axis in the rank.
func (m *Model) isFloatOfRank(s spec, rank int) bool {
	return s.dims.DType.IsFloat() && m.wholeType(s.dims).Rank() == rank
}

// lastSize returns the size of a tensor's last axis, or 0 if its entry in the config has no dims.
func lastSize(s spec) int {
	if s.dims.Rank() == 0 {
		return 0
	}
	return s.dims.Shape[s.dims.Rank()-1]
}

// tokenRoles names up to three tensors of a tokenizer by their own names, or else by the usual order.
func tokenRoles(specs []spec) []string {
	roles := make([]string, len(specs))
	for i, s := range specs {
		for _, hint := range [][2]string{{"mask", "attention_mask"}, {"type", "token_type_ids"}, {"segment", "token_type_ids"}} {
			if strings.Contains(strings.ToLower(s.name), hint[0]) && !slices.Contains(roles, hint[1]) {
				roles[i] = cmp.Or(roles[i], hint[1])
			}
		}
	}
	for _, role := range []string{"input_ids", "attention_mask", "token_type_ids"} {
		if free := slices.Index(roles, ""); free >= 0 && !slices.Contains(roles, role) {
			roles[free] = role
		}
	}
	return roles
}
