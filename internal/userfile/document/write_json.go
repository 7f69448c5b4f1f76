package document

import (
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
)

// JSON writes a value as JSON. A number that JSON cannot spell, such as 010 or 0x1F, is written as a string.
func (n *Node) JSON() []byte { return n.appendJSON(nil) }

var yamlFloats = map[string]string{".nan": `"NaN"`, ".inf": `"Infinity"`, "+.inf": `"Infinity"`, "-.inf": `"-Infinity"`}

func (n *Node) appendJSON(dst []byte) []byte {
	switch n.Kind {
	case Null:
		return append(dst, "null"...)
	case Bool:
		return append(dst, strings.ToLower(n.Text)...)
	case Number:
		return appendNumber(dst, n.Text)
	case String:
		return tensorjson.AppendString(dst, n.Text)
	case Mapping:
		return append(n.appendItems(append(dst, '{')), '}')
	default:
		return append(n.appendItems(append(dst, '[')), ']')
	}
}

func (n *Node) appendItems(dst []byte) []byte {
	for i, item := range n.Items {
		if i > 0 {
			dst = append(dst, ',')
		}
		if n.Kind == Mapping {
			dst = append(tensorjson.AppendString(dst, item.Key), ':')
		}
		dst = item.appendJSON(dst)
	}
	return dst
}

// appendNumber writes a number that is spelt as YAML allows.
func appendNumber(dst []byte, text string) []byte {
	if jsontext.Value(text).IsValid() {
		return append(dst, text...)
	}
	if special, ok := yamlFloats[strings.ToLower(text)]; ok {
		return append(dst, special...)
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil && strings.Contains(text, ".") {
		return strconv.AppendFloat(dst, f, 'e', -1, 64) // .5 and 1.
	}
	return tensorjson.AppendString(dst, text)
}
