package chattemplate

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// maxLiteralProbes bounds the time that a template with many strings takes.
const maxLiteralProbes = 512

// A Chat is the messages that a template is given.
type Chat struct {
	// System, if not empty, is the text of a first message with that role.
	System string
	// Roles has the role of each text that a row supplies. There are at most two.
	Roles []string
	// Format is flat if a message's content is a string, and structured if it is a list of parts.
	// If it is empty, it is guessed from the template as sentence-transformers does.
	Format string
	// Variables are the template's others, such as bos_token.
	Variables map[string]any
}

// A Frame is what a template makes of a Chat: Fixed[0], the text of Slots[0], Fixed[1], and so on.
type Frame struct {
	// Fixed has one more element than Slots.
	Fixed []string
	// Slots are indexes of the chat's Roles.
	Slots []int
	// Trims says, for each role, that the white space around its text is removed.
	Trims []bool
}

// Fill returns the frame with a text for each role.
func (f Frame) Fill(texts ...string) string {
	var filled strings.Builder
	for i, role := range f.Slots {
		text := texts[role]
		if f.Trims[role] {
			text = strings.TrimSpace(text)
		}
		filled.WriteString(f.Fixed[i] + text)
	}
	return filled.String() + f.Suffix()
}

// Suffix returns what follows the last text.
func (f Frame) Suffix() string { return f.Fixed[len(f.Slots)] }

// marker stands for a text, between two characters of a private-use area.
var marker = regexp.MustCompile("\ue000([01])\ue001")

// Frame reduces the template for a chat. It renders markers to find the fixed text, and then holds the result to what
// the template makes of other texts. Those include each string in the template's tags, since that is what it could look for.
func (t *Template) Frame(chat Chat) (Frame, error) {
	markers := []string{"\ue0000\ue001", "\ue0001\ue001"}[:len(chat.Roles)]
	rendered, err := t.renderChat(chat, markers)
	if err != nil {
		return Frame{}, err
	}
	frame := Frame{Fixed: marker.Split(rendered, -1), Trims: make([]bool, len(markers))}
	for _, found := range marker.FindAllString(rendered, -1) {
		frame.Slots = append(frame.Slots, slices.Index(markers, found))
	}
	if slices.Contains(frame.Slots, -1) {
		return Frame{}, fmt.Errorf("it writes %+q, which tutti keeps for itself", marker)
	}

	for role := range markers {
		if err := t.probe(chat, &frame, markers, role); err != nil {
			return Frame{}, err
		}
	}
	return frame, nil
}

// probe learns whether the template trims the text of one role, and refuses it if it does anything else to that text.
func (t *Template) probe(chat Chat, frame *Frame, markers []string, role int) error {
	texts := slices.Clone(markers)
	for i, probe := range t.probes() {
		texts[role] = probe
		rendered, err := t.renderChat(chat, texts)
		if err == nil && i == 0 {
			frame.Trims[role] = rendered != frame.Fill(texts...)
		}
		if err != nil || rendered != frame.Fill(texts...) {
			return fmt.Errorf("what it writes depends on the text of the %s message, such as %.40q", chat.Roles[role], probe)
		}
	}
	if !slices.Contains(frame.Slots, role) {
		return fmt.Errorf("%w, and leaves out that of the role %s", ErrRoles, chat.Roles[role])
	}
	return nil
}

// probes returns texts that a template might treat in a way of their own. The first has white space at both ends.
func (t *Template) probes() []string {
	probes := []string{" \n text\t\n ", "", " ", "7", "Two  Lines\r\n\n\"It's\" <b>&é\\ 東京 {{ x }}", strings.Repeat("a text, ", 1<<16)}
	literals := slices.Compact(slices.Sorted(slices.Values(t.lexed.literals)))
	for _, text := range literals[:min(len(literals), maxLiteralProbes)] {
		probes = append(probes, text, "a "+text+" b")
	}
	return probes
}

// witness is a key that shows where a template prints a dictionary. Python would escape the text in it, and the library does not.
const witness = "tutti_witness"

func (t *Template) renderChat(chat Chat, texts []string) (string, error) {
	structured := chat.Format == "structured" || chat.Format == "" && t.looksStructured()
	message := func(role, text string) any {
		if structured {
			return map[string]any{"role": role, "content": []any{map[string]any{"type": "text", "text": text, witness: ""}}}
		}
		return map[string]any{"role": role, "content": text, witness: ""}
	}
	var messages []any
	if chat.System != "" {
		messages = append(messages, message("system", chat.System))
	}
	for i, role := range chat.Roles {
		messages = append(messages, message(role, texts[i]))
	}
	rendered, err := t.render(messages, chat.Variables)
	if strings.Contains(rendered, witness) {
		return "", errors.New("it prints a whole message, or a list of its parts, and not just the text")
	}
	return rendered, err
}

// structuredHint matches what sentence-transformers takes for a sign that a template reads lists of parts.
var structuredHint = regexp.MustCompile(`content\[0\]|\.type|'type'|"type"|message\.content\[`)

func (t *Template) looksStructured() bool { return structuredHint.MatchString(t.source) }
