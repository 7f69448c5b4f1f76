package konduitfile

import (
	"regexp"

	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/userfile/document"
)

// appendJSON lays a value out as Jackson does: a line for each key, and a list on the line where it starts.
func appendJSON(dst []byte, n *document.Node, indent string) []byte {
	switch n.Kind {
	case document.List:
		dst = append(dst, '[')
		for i, item := range n.Items {
			dst = appendJSON(append(appendComma(dst, i), ' '), item, indent)
		}
		return append(dst, " ]"...)
	case document.Mapping:
		if len(n.Items) == 0 {
			return append(dst, "{ }"...)
		}
		dst = append(dst, '{')
		for i, item := range n.Items {
			dst = tensorjson.AppendString(append(appendComma(dst, i), "\n  "+indent...), item.Key)
			dst = appendJSON(append(dst, " : "...), item, indent+"  ")
		}
		return append(dst, "\n"+indent+"}"...)
	}
	return append(dst, n.JSON()...)
}

// appendComma separates the item with the index i from the one before it.
func appendComma(dst []byte, i int) []byte {
	if i > 0 {
		return append(dst, ',')
	}
	return dst
}

// appendYAML writes the items of a mapping or a list. The first goes where dst ends, and the others are indented.
func appendYAML(dst []byte, n *document.Node, indent string) []byte {
	for i, item := range n.Items {
		if i > 0 {
			dst = append(dst, indent...)
		}
		if n.Kind == document.List {
			dst = append(dst, '-')
		} else {
			dst = append(appendYAMLKey(dst, item.Key), ':')
		}
		switch {
		case len(item.Items) == 0:
			dst = append(append(append(dst, ' '), item.JSON()...), '\n')
		case n.Kind == document.List:
			dst = appendYAML(append(dst, ' '), item, indent+"  ")
		case item.Kind == document.List:
			dst = appendYAML(append(dst, "\n"+indent...), item, indent)
		default:
			dst = appendYAML(append(dst, "\n  "+indent...), item, indent+"  ")
		}
	}
	return dst
}

var (
	plainKey = regexp.MustCompile(`^@?[A-Za-z_][\w-]*$`)
	yamlWord = regexp.MustCompile(`^(?i:null|true|false|yes|no|on|off)$`)
)

func appendYAMLKey(dst []byte, key string) []byte {
	switch {
	case !plainKey.MatchString(key) || yamlWord.MatchString(key):
		return tensorjson.AppendString(dst, key)
	case key[0] == '@':
		return append(dst, "'"+key+"'"...)
	}
	return append(dst, key...)
}
