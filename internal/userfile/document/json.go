package document

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
)

type jsonParser struct {
	*Reader
	decoder *jsontext.Decoder
	data    []byte
	counted int // lines holds the line at this offset
	lines   int
}

func (r *Reader) parseJSON(data []byte) *Node {
	decoder := jsontext.NewDecoder(bytes.NewReader(data), jsontext.AllowDuplicateNames(true)) // add reports them, with lines
	p := &jsonParser{Reader: r, decoder: decoder, data: data, lines: 1}
	root := p.value(0)
	if root == nil {
		return nil
	}
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		r.faultf(p.line(decoder.InputOffset()), "this is not valid JSON: there is more after its end")
		return nil
	}
	return root
}

// line returns the line of an offset, which must not be before the last one asked for.
func (p *jsonParser) line(offset int64) int {
	end := min(max(int(offset), p.counted), len(p.data))
	p.lines += bytes.Count(p.data[p.counted:end], []byte("\n"))
	p.counted = end
	return p.lines
}

func (p *jsonParser) token() (jsontext.Token, int, bool) {
	token, err := p.decoder.ReadToken()
	if err == nil {
		return token, p.line(p.decoder.InputOffset()), true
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
	p.faultf(p.line(offset), "this is not valid JSON: %v", err)
	return token, 0, false
}

func (p *jsonParser) value(depth int) *Node {
	token, line, ok := p.token()
	if !ok || !p.admit(line, depth) {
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
		return p.items(n, depth)
	case '{':
		n.Kind = Mapping
		return p.items(n, depth)
	}
	return n
}

func (p *jsonParser) items(n *Node, depth int) *Node {
	seen := map[string]int{}
	for next := p.decoder.PeekKind(); next != ']' && next != '}'; next = p.decoder.PeekKind() {
		key := ""
		line := 0
		if n.Kind == Mapping {
			token, at, ok := p.token()
			if !ok {
				return nil
			}
			key = token.String()
			line = at
		}
		switch item := p.value(depth + 1); {
		case item == nil:
			return nil
		case n.Kind == Mapping:
			p.add(n, item, key, line, seen)
		default:
			n.Items = append(n.Items, item)
		}
	}
	if _, _, ok := p.token(); !ok {
		return nil
	}
	return n
}

// JSON writes a value as JSON. A number that JSON cannot spell, such as 010 or 0x1F, is written as a string.
func (n *Node) JSON() []byte { return n.appendJSON(nil) }

var yamlFloats = map[string]string{".nan": `"NaN"`, ".inf": `"Infinity"`, "+.inf": `"Infinity"`, "-.inf": `"-Infinity"`}

func (n *Node) appendJSON(dst []byte) []byte {
	switch lower := strings.ToLower(n.Text); n.Kind {
	case Null:
		return append(dst, "null"...)
	case Bool:
		return append(dst, lower...)
	case Number:
		if jsontext.Value(n.Text).IsValid() {
			return append(dst, n.Text...)
		}
		if special, ok := yamlFloats[lower]; ok {
			return append(dst, special...)
		}
		if f, err := strconv.ParseFloat(n.Text, 64); err == nil && strings.Contains(n.Text, ".") {
			return strconv.AppendFloat(dst, f, 'e', -1, 64) // .5 and 1.
		}
		return tensorjson.AppendString(dst, n.Text)
	case String:
		return tensorjson.AppendString(dst, n.Text)
	}
	brackets := "[]"
	if n.Kind == Mapping {
		brackets = "{}"
	}
	dst = append(dst, brackets[0])
	for i, item := range n.Items {
		if i > 0 {
			dst = append(dst, ',')
		}
		if n.Kind == Mapping {
			dst = append(tensorjson.AppendString(dst, item.Key), ':')
		}
		dst = item.appendJSON(dst)
	}
	return append(dst, brackets[1])
}
