package scaffold

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const commentWidth = 110

// A mapping keeps its order. A value is a string, bool, number, nil, list, mapping or steps.
type (
	mapping []entry
	steps   []mapping
	list    []any
)

type entry struct {
	key     string
	value   any
	comment string
	// off is written commented out in YAML, and not at all in JSON.
	off bool
}

// pairs makes a mapping of keys and values in turn.
func pairs(items ...any) (m mapping) {
	for i := 0; i < len(items); i += 2 {
		m = append(m, entry{key: fmt.Sprint(items[i]), value: items[i+1]})
	}
	return m
}

// with returns m and one more key, which has a comment.
func (m mapping) with(key string, value any, comment string) mapping {
	return append(m[:len(m):len(m)], entry{key: key, value: value, comment: comment})
}

func listOf[T any](items []T) list {
	l := make(list, len(items))
	for i, item := range items {
		l[i] = item
	}
	return l
}

// literal keeps the config reader from taking a part of a string for a variable.
func literal(s string) string { return strings.ReplaceAll(s, "${", "$${") }

// JSON returns the config as JSON, which has no room for its comments.
func (c *Config) JSON() []byte {
	var compact, indented bytes.Buffer
	writeJSON(&compact, c.root)
	_ = json.Indent(&indented, compact.Bytes(), "", "  ") // writeJSON's output is valid
	return append(indented.Bytes(), '\n')
}

func writeJSON(out *bytes.Buffer, value any) {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	comma := ""
	switch v := value.(type) {
	case mapping:
		out.WriteString("{")
		for _, e := range v {
			if !e.off {
				out.WriteString(comma)
				_ = encoder.Encode(e.key) // a buffer takes any string
				out.WriteString(":")
				writeJSON(out, e.value)
				comma = ","
			}
		}
		out.WriteString("}")
	case steps:
		writeJSON(out, listOf(v))
	case list:
		out.WriteString("[")
		for _, item := range v {
			out.WriteString(comma)
			writeJSON(out, item)
			comma = ","
		}
		out.WriteString("]")
	case string:
		_ = encoder.Encode(literal(v))
	default:
		_ = encoder.Encode(v)
	}
}

// YAML returns the config as YAML with comments.
func (c *Config) YAML() []byte {
	var out bytes.Buffer
	for _, note := range c.Notes {
		writeComment(&out, "", note)
	}
	writeBlock(&out, c.root, "", "")
	return out.Bytes()
}

// writeBlock writes a mapping with a key to a line. The first line starts with lead, and the others with indent.
func writeBlock(out *bytes.Buffer, m mapping, lead, indent string) {
	for i, e := range m {
		if i > 0 {
			lead = indent
		}
		writeComment(out, strings.TrimSuffix(lead, "- "), e.comment)
		if e.off {
			lead += "# "
		}
		out.WriteString(lead + yamlString(e.key) + ":")
		switch v := e.value.(type) {
		case nil:
			out.WriteString("\n")
		case mapping:
			if e.off || len(v) == 0 || isShort(v) {
				out.WriteString(" " + flow(v) + "\n")
				continue
			}
			out.WriteString("\n")
			writeBlock(out, v, indent+"  ", indent+"  ")
		case steps:
			out.WriteString("\n")
			for _, step := range v {
				writeBlock(out, step, indent+"  - ", indent+"    ")
			}
		default:
			out.WriteString(" " + flow(v) + "\n")
		}
	}
}

// isShort reports whether a mapping holds only strings that need no comment.
func isShort(m mapping) bool {
	for _, e := range m {
		if _, ok := e.value.(string); !ok || e.comment != "" || e.off {
			return false
		}
	}
	return true
}

// flow returns a value as YAML on one line.
func flow(value any) string {
	var items []string
	switch v := value.(type) {
	case string:
		return yamlString(literal(v))
	case list:
		for _, item := range v {
			items = append(items, flow(item))
		}
		return "[" + strings.Join(items, ", ") + "]"
	case mapping:
		for _, e := range v {
			items = append(items, yamlString(e.key)+": "+flow(e.value))
		}
		return "{" + strings.Join(items, ", ") + "}"
	case nil:
		return "null"
	default:
		return fmt.Sprint(v)
	}
}

var (
	plainWord    = regexp.MustCompile(`^[A-Za-z][\w.-]*$`)
	reservedWord = regexp.MustCompile(`^(?i:null|true|false|yes|no|on|off|y|n)$`)
)

func yamlString(s string) string {
	if plainWord.MatchString(s) && !reservedWord.MatchString(s) {
		return s
	}
	return strconv.Quote(s) // YAML has each of Go's escapes
}

func writeComment(out *bytes.Buffer, indent, text string) {
	line := ""
	for _, word := range strings.Fields(text) {
		if line != "" && len(indent)+len(line)+len(word) > commentWidth {
			out.WriteString(indent + "#" + line + "\n")
			line = ""
		}
		line += " " + word
	}
	if line != "" {
		out.WriteString(indent + "#" + line + "\n")
	}
}
