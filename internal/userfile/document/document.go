// Package document reads YAML and JSON into a tree that knows its lines, and decodes that into tagged structs.
//
// Start at Reader.Parse, which makes the tree, and Reader.Decode, which fills a struct from it.
package document

import (
	"bytes"
	"fmt"
	"slices"
	"unicode/utf8"
)

// The limits of a document count what its aliases expand to.
const (
	maxDepth = 64
	maxNodes = 1_000_000
	maxText  = 32 << 20
)

// Kind is the form of a Node.
type Kind uint8

// The kinds. A number and a boolean keep their spelling, and either may be read as a string.
const (
	Null Kind = iota
	String
	Number
	Bool
	List
	Mapping
)

func (k Kind) String() string {
	return [...]string{"nothing", "a string", "a number", "a boolean", "a list", "a mapping"}[k]
}

// Node is one value of a document.
type Node struct {
	Kind Kind
	// Line is where the value starts or, in a mapping, where its key is.
	Line int
	// Key is set for a value in a mapping.
	Key string
	// Text is the content of a scalar.
	Text string
	// Items holds a list's items, or a mapping's values, in order.
	Items []*Node
	// Broken marks a value whose fault has been reported.
	Broken bool
}

// Get returns the value of a key, or nil.
func (n *Node) Get(key string) *Node {
	for _, item := range n.Items {
		if item.Key == key && n.Kind == Mapping {
			return item
		}
	}
	return nil
}

// Reader reads one document, and reports each fault that it finds.
type Reader struct {
	Report func(line int, message string)
	// Verbatim leaves ${VAR} as it is.
	Verbatim bool

	nodeCount int
	textBytes int // bytes of the keys and values of YAML
}

// Parse returns the root of a document with ${VAR} filled in, or nil after a fault of syntax.
func (r *Reader) Parse(data []byte, isJSON bool) *Node {
	line := 0
	for text := range bytes.Lines(data) {
		line++
		if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
			r.faultf(line, "this is not UTF-8 text: save the file with the encoding UTF-8")
			return nil
		}
	}
	if isJSON {
		return r.parseJSON(data)
	}
	return r.parseYAML(data)
}

func (r *Reader) faultf(line int, format string, args ...any) {
	r.Report(line, fmt.Sprintf(format, args...))
}

// countNode counts a node against the limits. If one is passed, countNode reports a fault and returns false.
func (r *Reader) countNode(line, depth int) bool {
	r.nodeCount++
	switch {
	case depth > maxDepth:
		r.faultf(line, "values nest deeper than the limit of %d", maxDepth)
	case r.nodeCount > maxNodes:
		r.faultf(line, "the file has more values than the limit of %d", maxNodes)
	case r.textBytes > maxText:
		r.faultf(line, "with its aliases expanded, the file has more text than the limit of %d bytes", maxText)
	default:
		return true
	}
	return false
}

// addEntry puts a value in a mapping. seen holds the line of each key so far.
func (r *Reader) addEntry(mapping, value *Node, key string, line int, seen map[string]int) {
	if first, repeated := seen[key]; repeated {
		r.faultf(line, "key %q is given twice, first on line %d", key, first)
		return
	}
	seen[key] = line
	value.Key = key
	value.Line = line
	mapping.Items = append(mapping.Items, value)
}

// Split returns two copies of a mapping: one with the keys that the fields name, and one with the rest.
func (n *Node) Split(fields []Field) (named, rest *Node) {
	named = new(*n)
	named.Items = nil
	rest = new(*named)
	for _, item := range n.Items {
		if slices.ContainsFunc(fields, func(field Field) bool { return field.Key == item.Key }) {
			named.Items = append(named.Items, item)
		} else {
			rest.Items = append(rest.Items, item)
		}
	}
	return named, rest
}
