package repository

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Draft writes a first overlay for the models of the repository at a path. It sends the models that tutti cannot run to some
// Triton servers, if there are any, and has a comment for each model whose tensors look like those of a native kind.
func Draft(index []*Model, path string, servers []string) string {
	var text, models strings.Builder
	text.WriteString("# An overlay: it rebinds some models of a Triton repository, which stays as it is.\nversion: 1\n")
	remote := "# "
	away := false
	if len(servers) > 0 {
		remote = ""
	} else {
		servers = []string{"grpc://HOST:8001"}
	}
	for i, m := range index {
		if m.isEnsemble() || i+1 < len(index) && index[i+1].Name == m.Name {
			continue
		}
		fmt.Fprintf(&models, "\n    # %s %s.\n", scalar(m.Name), strings.Join(strings.Fields(m.where()), " "))
		if m.foreign() != nil {
			away = true
			fmt.Fprintf(&models, "    %s%s: {kind: triton}\n", remote, scalar(m.Name))
		} else if remote == "" {
			fmt.Fprintf(&models, "    # To leave it on Triton:\n    # %s: {kind: triton}\n", scalar(m.Name))
		}
		if guess := m.guess(); guess != "" {
			if strings.HasPrefix(guess, "kind: tokenize,") && slices.Contains(m.outputs[0].dims.Shape, -1) {
				models.WriteString("    # If its code cuts texts, give tokenize that max_length: the tokenizer's files may have another.\n")
			}
			fmt.Fprintf(&models, "    # By its tensors alone, this may do the same:\n    # %s: {%s}\n", scalar(m.Name), guess)
		}
	}
	if away || remote == "" {
		quoted := make([]string, len(servers))
		for i, server := range servers {
			quoted[i] = strconv.Quote(server)
		}
		fmt.Fprintf(&text, "%striton: {remote: {servers: [%s]}}\n", remote, strings.Join(quoted, ", "))
	}
	fmt.Fprintf(&text, "repository:\n  path: %s\n  models:\n%s", scalar(path), strings.TrimPrefix(models.String(), "\n"))
	return text.String()
}

var plainScalar = regexp.MustCompile(`^[\w./][\w./-]*$`)

// scalar spells a name in YAML.
func scalar(name string) string {
	if plainScalar.MatchString(name) && !strings.EqualFold(name, "null") {
		return name
	}
	return strconv.Quote(strings.ReplaceAll(name, "${", "$${"))
}

// guess returns the keys of a native kind that has tensors like the model's, or an empty string.
func (m *Model) guess() string {
	if m.inputs == nil || m.outputs == nil {
		return ""
	}
	integers := func(specs []spec) bool {
		return len(specs) <= 3 && !slices.ContainsFunc(specs, func(s spec) bool { return !s.dims.DType.IsInteger() })
	}
	rank := func(s spec) int { return m.whole(s.dims).Rank() }
	width := func(s spec) int { return s.dims.Shape[s.dims.Rank()-1] }
	pair := func(key, value string) string { return scalar(key) + ": " + scalar(value) }
	var inputs, outputs []string
	in := m.inputs[0]
	out := m.outputs[0]
	python := m.Config.GetBackend() == pythonBackend
	var kind string
	hidden := slices.IndexFunc(m.inputs, func(s spec) bool { return s.dims.DType.IsFloat() && rank(s) == 3 })
	switch {
	case python && len(m.inputs) == 1 && in.dims.DType.IsText() && integers(m.outputs) && width(out) != 1:
		kind, inputs = `tokenize, tokenizer: "hf://OWNER/NAME"`, []string{pair("text", in.name)}
		for i, role := range tokenRoles(m.outputs) {
			outputs = append(outputs, pair(m.outputs[i].name, role))
		}
	case m.foreign() != nil && len(m.inputs) > 1 && integers(m.inputs) && out.dims.DType.IsFloat():
		kind = `transformer, model: "hf://OWNER/NAME"`
		for i, role := range tokenRoles(m.inputs) {
			inputs = append(inputs, pair(role, m.inputs[i].name))
		}
		const fewClasses = 100
		outputs = []string{pair(out.name, "logits")}
		if rank(out) == 3 && width(out) > fewClasses {
			outputs = []string{pair(out.name, "last_hidden_state")}
		}
	case python && hidden >= 0 && len(m.inputs) <= 2 && len(m.outputs) == 1 && out.dims.DType.IsFloat() && rank(out) == 2 && width(out) == width(m.inputs[hidden]):
		kind, outputs = "pool, mode: mean, normalize: true", []string{pair(out.name, "embedding")}
		inputs = []string{pair("last_hidden_state", m.inputs[hidden].name)}
		if len(m.inputs) == 2 {
			inputs = append(inputs, pair("attention_mask", m.inputs[1-hidden].name))
		}
	default:
		return ""
	}
	return fmt.Sprintf("kind: %s, inputs: {%s}, outputs: {%s}", kind, strings.Join(inputs, ", "), strings.Join(outputs, ", "))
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
