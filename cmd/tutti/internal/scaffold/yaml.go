package scaffold

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// commentWidth is the column at which comments wrap.
const commentWidth = 110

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
		if e.disabled {
			lead += "# "
		}
		out.WriteString(lead + yamlString(e.key) + ":")
		switch v := e.value.(type) {
		case nil:
			out.WriteString("\n")
		case mapping:
			if e.disabled || len(v) == 0 || fitsOneLine(v) {
				out.WriteString(" " + flowStyle(v) + "\n")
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
			out.WriteString(" " + flowStyle(v) + "\n")
		}
	}
}

// fitsOneLine reports whether a mapping holds only strings that need no comment.
func fitsOneLine(m mapping) bool {
	for _, e := range m {
		if _, ok := e.value.(string); !ok || e.comment != "" || e.disabled {
			return false
		}
	}
	return true
}

// flowStyle returns a value as YAML on one line.
func flowStyle(value any) string {
	var items []string
	switch v := value.(type) {
	case string:
		return yamlString(escapeVariables(v))
	case list:
		for _, item := range v {
			items = append(items, flowStyle(item))
		}
		return "[" + strings.Join(items, ", ") + "]"
	case mapping:
		for _, e := range v {
			items = append(items, yamlString(e.key)+": "+flowStyle(e.value))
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

// yamlString quotes a string unless YAML reads it as that string without quotes.
func yamlString(s string) string {
	if plainWord.MatchString(s) && !reservedWord.MatchString(s) {
		return s
	}
	return strconv.Quote(s) // YAML has each of Go's escapes
}

// writeComment writes a text as wrapped comment lines, and nothing for an empty text.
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
