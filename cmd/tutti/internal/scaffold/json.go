package scaffold

import (
	"bytes"
	"encoding/json"
)

// JSON returns the config as JSON, which has no room for its comments.
func (c *Config) JSON() []byte {
	var compact, indented bytes.Buffer
	writeJSON(&compact, c.root)
	_ = json.Indent(&indented, compact.Bytes(), "", "  ") // writeJSON's output is valid
	return append(indented.Bytes(), '\n')
}

// writeJSON writes a value of the tree. encoding/json alone would not keep the order of keys.
func writeJSON(out *bytes.Buffer, value any) {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	comma := ""
	switch v := value.(type) {
	case mapping:
		out.WriteString("{")
		for _, e := range v {
			if !e.disabled {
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
		_ = encoder.Encode(escapeVariables(v))
	default:
		_ = encoder.Encode(v)
	}
}
