// Package document reads YAML and JSON into a tree that knows its lines, and decodes that into tagged structs.
package document

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strings"
	"unicode/utf8"
)

// The limits count what aliases expand to.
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

// Node is one value.
type Node struct {
	Kind Kind
	// Line is that of the key, for the value of one.
	Line int
	Key  string
	Text string
	// Items are those of a list, or the values of a mapping in order.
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
	nodes    int
	text     int // bytes of the keys and values of YAML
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

// admit counts a node against the limits.
func (r *Reader) admit(line, depth int) bool {
	r.nodes++
	switch {
	case depth > maxDepth:
		r.faultf(line, "values nest deeper than the limit of %d", maxDepth)
	case r.nodes > maxNodes:
		r.faultf(line, "the file has more values than the limit of %d", maxNodes)
	case r.text > maxText:
		r.faultf(line, "with its aliases expanded, the file has more text than the limit of %d bytes", maxText)
	default:
		return true
	}
	return false
}

// add puts a value in a mapping. seen holds the line of each key so far.
func (r *Reader) add(mapping, value *Node, key string, line int, seen map[string]int) {
	if first, repeated := seen[key]; repeated {
		r.faultf(line, "key %q is given twice, first on line %d", key, first)
		return
	}
	seen[key] = line
	value.Key = key
	value.Line = line
	mapping.Items = append(mapping.Items, value)
}

var (
	reference = regexp.MustCompile(`\$\$\{|\$\{[^}]*\}?`)
	variable  = regexp.MustCompile(`^\$\{([A-Za-z_][A-Za-z0-9_]*)(:-([^}]*))?\}$`)
)

// expand fills in ${VAR} and ${VAR:-default}. It works on parsed text, so a variable cannot add structure.
func (r *Reader) expand(n *Node) {
	if r.Verbatim || !strings.Contains(n.Text, "${") {
		return
	}
	n.Text = reference.ReplaceAllStringFunc(n.Text, func(match string) string {
		if match == "$${" {
			return "${"
		}
		parts := variable.FindStringSubmatch(match)
		if parts == nil {
			r.faultf(n.Line, "%q is neither ${VAR} nor ${VAR:-default}: for a plain ${, write $${", match)
			n.Broken = true
			return match
		}
		if strings.Contains(parts[3], "${") {
			r.faultf(n.Line, "${%s:-...}: a default cannot hold another variable", parts[1])
			n.Broken = true
			return match
		}
		value, set := os.LookupEnv(parts[1])
		if value == "" && parts[2] != "" {
			return parts[3]
		}
		if !set {
			r.faultf(n.Line, "environment variable %s is not set: set it, or write ${%[1]s:-default}", parts[1])
			n.Broken = true
		}
		return value
	})
}
