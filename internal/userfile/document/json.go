package document

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

type jsonParser struct {
	*Reader
	decoder *jsontext.Decoder
	data    []byte
	offset  int // how far into data the lines have been counted
	line    int // the line at offset
}

func (r *Reader) parseJSON(data []byte) *Node {
	decoder := jsontext.NewDecoder(bytes.NewReader(data), jsontext.AllowDuplicateNames(true)) // addEntry reports them, with lines
	p := &jsonParser{Reader: r, decoder: decoder, data: data, line: 1}
	root := p.readValue(0)
	if root == nil {
		return nil
	}
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		r.faultf(p.lineAt(decoder.InputOffset()), "this is not valid JSON: there is more after its end")
		return nil
	}
	return root
}

// lineAt returns the line of an offset, which must not be before the last one asked for.
func (p *jsonParser) lineAt(offset int64) int {
	end := min(max(int(offset), p.offset), len(p.data))
	p.line += bytes.Count(p.data[p.offset:end], []byte("\n"))
	p.offset = end
	return p.line
}

// readToken returns the next token and its line, or reports a fault and returns false.
func (p *jsonParser) readToken() (_ jsontext.Token, line int, ok bool) {
	token, err := p.decoder.ReadToken()
	if err == nil {
		return token, p.lineAt(p.decoder.InputOffset()), true
	}

	offset := p.decoder.InputOffset()
	if fault, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		offset = fault.ByteOffset
		err = fault.Err
	}
	switch rest := string(p.data[min(int(offset), len(p.data)):]); {
	case strings.HasPrefix(rest, "//"), strings.HasPrefix(rest, "/*"), strings.HasPrefix(rest, "#"):
		err = errors.New("it has no comments, but YAML has")
	case strings.HasPrefix(rest, ",") && strings.IndexAny(strings.TrimSpace(rest[1:]), "]}") == 0:
		err = errors.New("a comma follows the last item")
	case errors.Is(err, io.EOF):
		err = errors.New("the file is empty")
	}
	p.faultf(p.lineAt(offset), "this is not valid JSON: %v", err)
	return token, 0, false
}

// readValue returns the next value, or nil after a fault.
func (p *jsonParser) readValue(depth int) *Node {
	token, line, ok := p.readToken()
	if !ok || !p.countNode(line, depth) {
		return nil
	}
	n := &Node{Line: line, Text: token.String()}
	switch token.Kind() {
	case '"':
		n.Kind = String
		p.expand(n)
	case '0':
		n.Kind = Number
	case 't', 'f':
		n.Kind = Bool
	case '[':
		n.Kind = List
		return p.readItems(n, depth)
	case '{':
		n.Kind = Mapping
		return p.readItems(n, depth)
	}
	return n
}

// readItems fills a list or a mapping whose opening bracket has been read. It returns n, or nil after a fault.
func (p *jsonParser) readItems(n *Node, depth int) *Node {
	seen := map[string]int{}
	for next := p.decoder.PeekKind(); next != ']' && next != '}'; next = p.decoder.PeekKind() {
		key := ""
		line := 0
		if n.Kind == Mapping {
			token, at, ok := p.readToken()
			if !ok {
				return nil
			}
			key = token.String()
			line = at
		}
		switch item := p.readValue(depth + 1); {
		case item == nil:
			return nil
		case n.Kind == Mapping:
			p.addEntry(n, item, key, line, seen)
		default:
			n.Items = append(n.Items, item)
		}
	}
	if _, _, ok := p.readToken(); !ok {
		return nil
	}
	return n
}
