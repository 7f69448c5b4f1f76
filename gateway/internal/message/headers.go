package message

import (
	"slices"
	"strings"
	"unicode"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
)

// The headers that the doors add.
const (
	// EnsembleHeader names who answered. Every answer has it, also one that is an error.
	EnsembleHeader  = "tutti-ensemble"
	noteHeader      = "tutti-note"
	errorHeader     = "tutti-error"
	errorTypeHeader = "tutti-error-type"

	ownPrefix = "tutti-"
)

// Header is one of Kafka's headers, or of MQTT's user properties.
type Header struct{ Name, Value string }

// Headers are those of a message, in order. Their names match in any case. They carry its trace context.
type Headers []Header

// Get returns the values of a name, joined with commas.
func (h Headers) Get(name string) string {
	var values []string
	for _, header := range h {
		if strings.EqualFold(header.Name, name) {
			values = append(values, header.Value)
		}
	}
	return strings.Join(values, ",")
}

// Set replaces the values of a name, or removes them if the value is empty. It leaves copies of h as they are.
func (h *Headers) Set(name, value string) {
	*h = h.without(func(other string) bool { return strings.EqualFold(other, name) })
	if value != "" {
		*h = append(*h, Header{name, value})
	}
}

// Keys returns the names.
func (h Headers) Keys() []string {
	names := make([]string, len(h))
	for i, header := range h {
		names[i] = header.Name
	}
	return names
}

func (h Headers) without(drop func(name string) bool) Headers {
	return slices.DeleteFunc(slices.Clone(h), func(header Header) bool { return drop(header.Name) })
}

func isOwn(name string) bool { return strings.HasPrefix(strings.ToLower(name), ownPrefix) }

// explain adds why there is no answer. MQTT ends a connection over a property with a control character.
func (h *Headers) explain(err error) {
	h.Set(noteHeader, "")
	h.Set(errorTypeHeader, dag.CodeOf(err).String())
	h.Set(errorHeader, strings.Map(printable, web.Words(err)))
}

func printable(r rune) rune {
	if unicode.IsPrint(r) {
		return r
	}
	return ' '
}
