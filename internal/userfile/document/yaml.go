package document

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"
)

// Inside {...} and [...], YAML takes the punctuation of fp32[-1,384] and ${VAR} for its own. People write both
// there, so that punctuation is parsed as private-use characters, and put back afterwards.
var (
	punctuated = regexp.MustCompile(`\b(?:string|bytes|bool|u?int\d+|[fb][pf]\d+|float\d*)\[[-\d, ]*\]|\$\{\w+(?::-[^{}\n]*)?\}`)
	hide       = strings.NewReplacer("[", "\U0010FFF0", "]", "\U0010FFF1", "{", "\U0010FFF2", "}", "\U0010FFF3", ",", "\U0010FFF4")
	reveal     = strings.NewReplacer("\U0010FFF0", "[", "\U0010FFF1", "]", "\U0010FFF2", "{", "\U0010FFF3", "}", "\U0010FFF4", ",")
)

// variableTags lets a variable that is not in quotes stand for a number or a boolean.
var variableTags = map[jsontext.Kind]string{'0': "!!float", 't': "!!bool", 'f': "!!bool"}

func (r *Reader) parseYAML(data []byte) *Node {
	decoder := yaml.NewDecoder(strings.NewReader(punctuated.ReplaceAllStringFunc(string(data), hide.Replace)))
	root := &Node{Line: 1}
	for {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		if errors.Is(err, io.EOF) {
			return root
		}
		if err != nil {
			r.reportYAMLError(data, err)
			return nil
		}
		if doc.Content[0].ShortTag() == "!!null" {
			continue // an empty document, as after a final ---
		}
		if root.Kind != Null {
			r.faultf(doc.Line, "a second YAML document starts here, and a config is one")
			return nil
		}
		root = r.fromYAML(doc.Content[0], 0)
		if root == nil {
			return nil
		}
	}
}

func (r *Reader) reportYAMLError(data []byte, err error) {
	fault, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		r.faultf(1, "this is not valid YAML: %v", err)
		return
	}
	lines := bytes.Split(data, []byte("\n"))
	line := max(1, fault.Mark.Line)
	switch {
	case line <= len(lines) && bytes.HasPrefix(bytes.TrimLeft(lines[line-1], " "), []byte("\t")):
		r.faultf(line, "this line is indented with a tab, and YAML needs spaces")
	case bytes.Contains(data, []byte(":\u00a0")):
		before, _, _ := bytes.Cut(data, []byte(":\u00a0"))
		r.faultf(1+bytes.Count(before, []byte("\n")),
			"this is not valid YAML: a no-break space follows a colon, and it needs a plain one "+
				"(the parser stopped on line %d: %s)", line, fault.Message)
	case fault.ContextMark.Line > 0 && fault.ContextMark.Line != line:
		r.faultf(line, "this is not valid YAML: %s %s that starts on line %d",
			fault.Message, fault.ContextMsg, fault.ContextMark.Line)
	default:
		r.faultf(line, "this is not valid YAML: %s", fault.Message)
	}
}

// fromYAML converts a node of the YAML library, with its aliases expanded. It returns nil if a limit is passed.
func (r *Reader) fromYAML(source *yaml.Node, depth int) *Node {
	r.textBytes += len(source.Tag) + len(source.Value)
	if !r.countNode(source.Line, depth) {
		return nil
	}
	if strings.HasPrefix(source.Tag, "!") && !strings.HasPrefix(source.Tag, "!!") {
		r.faultf(source.Line, "YAML takes %s for a tag: put a value that starts with ! in quotes", reveal.Replace(source.Tag))
		return &Node{Line: source.Line, Broken: true}
	}
	switch source.Kind {
	case yaml.AliasNode:
		return r.fromYAML(source.Alias, depth+1)
	case yaml.MappingNode:
		return r.mappingFromYAML(source, depth)
	case yaml.SequenceNode:
		return r.listFromYAML(source, depth)
	default:
		return r.scalarFromYAML(source)
	}
}

func (r *Reader) scalarFromYAML(source *yaml.Node) *Node {
	written := reveal.Replace(source.Value)
	n := &Node{Line: source.Line, Text: written}
	r.expand(n)

	tag := source.ShortTag()
	isUnquotedVariable := source.Style == 0 && strings.Contains(written, "${")
	if isUnquotedVariable && jsontext.Value(n.Text).IsValid() {
		tag = variableTags[jsontext.Value(n.Text).Kind()]
	}
	switch tag {
	case "!!null":
		n.Kind = Null
	case "!!int", "!!float":
		n.Kind = Number
	case "!!bool":
		n.Kind = Bool
	default:
		n.Kind = String
	}
	return n
}

func (r *Reader) listFromYAML(source *yaml.Node, depth int) *Node {
	n := &Node{Kind: List, Line: source.Line}
	for _, content := range source.Content {
		item := r.fromYAML(content, depth+1)
		if item == nil {
			return nil
		}
		n.Items = append(n.Items, item)
	}
	return n
}

func (r *Reader) mappingFromYAML(source *yaml.Node, depth int) *Node {
	n := &Node{Kind: Mapping, Line: source.Line}
	seen := map[string]int{}
	var merged []*Node
	for i := 0; i+1 < len(source.Content); i += 2 {
		r.textBytes += len(source.Content[i].Value)
		key := source.Content[i]
		value := r.fromYAML(source.Content[i+1], depth+1)
		switch {
		case value == nil:
			return nil
		case key.Kind != yaml.ScalarNode:
			r.faultf(key.Line, "a key must be a plain name: put a value that starts with { or [ in quotes")
		case key.ShortTag() != "!!merge":
			r.addEntry(n, value, reveal.Replace(key.Value), key.Line, seen)
		case value.Kind == List:
			merged = append(merged, value.Items...)
		default:
			merged = append(merged, value)
		}
	}
	r.mergeInto(n, merged, seen)
	return n
}

// mergeInto adds to a mapping the entries of bases whose keys it does not have yet, as YAML's << asks.
func (r *Reader) mergeInto(n *Node, bases []*Node, seen map[string]int) {
	for _, base := range bases {
		if base.Kind != Mapping {
			r.faultf(base.Line, "<< merges a mapping, and this is %s", base.Kind)
			continue
		}
		for _, item := range base.Items {
			if _, overridden := seen[item.Key]; !overridden {
				r.addEntry(n, item, item.Key, item.Line, seen)
			}
		}
	}
}
