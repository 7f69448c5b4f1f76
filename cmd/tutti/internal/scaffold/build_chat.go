package scaffold

import (
	"strings"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/chattemplate"
)

// chatSteps returns the steps from some inputs, one for each role, through the model's chat template to their tokens.
func (b builder) chatSteps(inputs ...string) steps {
	frame := b.frames[b.use]
	var all steps
	sources := make([]string, len(inputs))
	for role, input := range inputs {
		sources[role] = input
		if frame.Trims[role] {
			name := "tidy_" + input
			all = append(all, step(name, "clean").with("trim", true, "As the chat template does.").with("inputs", pairs("text", input), ""))
			sources[role] = name + ".text"
		}
	}
	prompt := step("prompt", "template").
		with("template", templateOf(frame, sources), "A control token in a caller's text stays plain text.")
	if len(all) > 0 && sources[len(sources)-1] == "text" { // that name would otherwise mean the trimmed query
		prompt = prompt.with("inputs", pairs("text", "text"), "")
	}

	tokens := b.tokenizeStep().with("add_special_tokens", false, "")
	if suffix := frame.Suffix(); suffix != "" {
		tokens = tokens.with("keep_suffix", suffix, "The end of the template, which a text that is cut still gets.")
	}
	return append(all, prompt, tokens)
}

// templateOf spells a frame for the template kind. sources has the placeholder of each role.
func templateOf(frame chattemplate.Frame, sources []string) string {
	var template strings.Builder
	for i, fixed := range frame.Fixed {
		template.WriteString(strings.ReplaceAll(fixed, "{{", `\{{`))
		if i < len(frame.Slots) {
			template.WriteString("{{" + sources[frame.Slots[i]] + "}}")
		}
	}
	return template.String()
}
