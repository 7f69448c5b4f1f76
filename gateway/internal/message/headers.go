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
	// EnsembleHeader names the ensemble that answered. Every answer has this header, even an error.
	EnsembleHeader  = "tutti-ensemble"
	noteHeader      = "tutti-note"
	errorHeader     = "tutti-error"
	errorTypeHeader = "tutti-error-type"

	// reservedPrefix begins the headers that are tutti's, and so are not copied from a request to its answer.
	reservedPrefix = "tutti-"
)

// Header is one of Kafka's headers, or of MQTT's user properties.
type Header struct{ Name, Value string }

// Headers are a message's headers, in order. Their names match in any case. Get, Set and Keys make them a carrier of
// OpenTelemetry's trace context.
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

// Set replaces the values of a name, or removes them if the value is empty. Copies of h stay as they are.
func (h *Headers) Set(name, value string) {
	*h = h.without(func(other string) bool { return strings.EqualFold(other, name) })
	if value != "" {
		*h = append(*h, Header{Name: name, Value: value})
	}
}

// Keys returns the headers' names.
func (h Headers) Keys() []string {
	names := make([]string, len(h))
	for i, header := range h {
		names[i] = header.Name
	}
	return names
}

// without returns a copy that lacks the headers with some names.
func (h Headers) without(drop func(name string) bool) Headers {
	return slices.DeleteFunc(slices.Clone(h), func(header Header) bool { return drop(header.Name) })
}

func isReserved(name string) bool { return strings.HasPrefix(strings.ToLower(name), reservedPrefix) }

// setError replaces an answer's notes with the type and the text of an error.
func (h *Headers) setError(err error) {
	h.Set(noteHeader, "")
	h.Set(errorTypeHeader, dag.CodeOf(err).String())
	h.Set(errorHeader, strings.Map(blankUnprintable, web.ShortMessage(err)))
}

// blankUnprintable is needed since MQTT ends a connection over a property with a control character.
func blankUnprintable(r rune) rune {
	if unicode.IsPrint(r) {
		return r
	}
	return ' '
}
