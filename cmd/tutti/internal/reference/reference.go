// Package reference writes the reference of the step kinds, from their own descriptions:
// as text and Markdown for readers (reference.go), and as a JSON Schema for editors (schema.go).
package reference

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/userfile/document"
)

// List returns a line for each kind.
func List(kinds []dag.Kind) string {
	var text strings.Builder
	for _, kind := range kinds {
		fmt.Fprintf(&text, "%-18s %s\n", kind.Name, summary(kind))
	}
	return text.String()
}

// summary returns the first sentence of a kind's description.
func summary(kind dag.Kind) string {
	paragraph, _, _ := strings.Cut(kind.Doc, "\n\n")
	sentence, _, _ := strings.Cut(strings.ReplaceAll(paragraph, "\n", " "), ". ")
	return strings.TrimSuffix(sentence, ".") + "."
}

const pageHeader = "# Kinds of step\n\n" +
	"This is the reference of each kind's inputs, outputs and keys. " +
	"[Config](config.md) has the keys that all steps share. " +
	"`tutti kinds KIND` prints one entry, and `make docs` writes the page from the code.\n\n" +
	"| Kind | Does |\n|---|---|\n"

// Page returns the whole reference, in Markdown.
func Page(kinds []dag.Kind) string {
	var text strings.Builder
	text.WriteString(pageHeader)
	for _, kind := range kinds {
		fmt.Fprintf(&text, "| [`%s`](#%[1]s) | %s |\n", kind.Name, escapeCell(summary(kind)))
	}
	for _, kind := range kinds {
		text.WriteString("\n" + Kind(kind))
	}
	return text.String()
}

// Kind returns one kind's entry, in Markdown.
func Kind(kind dag.Kind) string {
	var text strings.Builder
	fmt.Fprintf(&text, "## %s\n\n%s\n", kind.Name, strings.TrimSpace(kind.Doc))
	for i, field := range document.Fields(kind.New()) {
		if i == 0 {
			text.WriteString("\n| Key | Value | Meaning |\n|---|---|---|\n")
		}
		fmt.Fprintf(&text, "| `%s` | %s | %s |\n", field.Key, escapeCell(describeValue(field)), escapeCell(field.Doc))
	}
	return text.String()
}

// describeValue says which values a key takes, and its default.
func describeValue(field document.Field) string {
	text := document.Expected(field.Value.Type())
	bounded := field.Min != "" || field.Max != ""
	if field.Value.Kind() == reflect.Slice && bounded {
		text += " of numbers"
	}
	switch {
	case field.Enum != nil:
		text = "`" + strings.Join(field.Enum, "`, `") + "`"
	case field.Min != "" && field.Max != "":
		text += " from " + field.Min + " to " + field.Max
	case field.Min != "":
		text += " from " + field.Min
	case field.Max != "":
		text += " up to " + field.Max
	}

	switch {
	case field.Required:
		return text + "; required"
	case field.Value.IsZero():
		return text
	case field.Value.Kind() == reflect.String && strings.TrimSpace(field.Value.String()) != field.Value.String():
		return fmt.Sprintf("%s; default `%q`", text, field.Value) // quoted, so that the white space shows
	default:
		return fmt.Sprintf("%s; default `%v`", text, reflect.Indirect(field.Value))
	}
}

// escapeCell makes a text fit for a cell of a Markdown table.
func escapeCell(text string) string { return strings.NewReplacer("|", `\|`, "\n", " ").Replace(text) }
