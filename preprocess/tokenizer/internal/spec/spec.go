// Package spec reads the components of a tokenizer.json, strictly: what it does not know, it refuses by name.
package spec

import (
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/regex"
)

// maxComponents bounds the work that one stage of a tokenizer can ask for, sequences included.
const maxComponents = 64

// Component is one normalizer, pre-tokenizer, post-processor or decoder.
type Component struct {
	Type    string         `json:"type"`
	Options jsontext.Value `json:",embed"` //nolint:staticcheck // It knows only the options of the standard library's JSON package.
}

// ErrUnknown is the error of a component type that is not implemented.
var ErrUnknown = errors.New("this type is not implemented")

// Each calls visit for c or, if it is a Sequence, for every component that it holds under the key list.
// Stage names c in errors. A nil c holds nothing.
func Each(stage string, c *Component, list string, visit func(*Component) error) error {
	pending := []*Component{c}
	for count := 0; len(pending) > 0; count++ {
		c = pending[0]
		pending = pending[1:]
		var err error
		switch {
		case count > maxComponents:
			return fmt.Errorf("%s: more than the limit of %d components", stage, maxComponents)
		case c == nil:
		case c.Type != "Sequence":
			err = visit(c)
		default:
			var lists map[string][]*Component
			err = c.Read(&lists)
			hasOnlyList := len(lists) == 1 && lists[list] != nil
			if err == nil && !hasOnlyList {
				err = fmt.Errorf("expected the one key %q", list)
			}
			pending = append(lists[list], pending...)
		}
		if err != nil {
			return fmt.Errorf("%s %.60q: %w", stage, c.Type, err)
		}
	}
	return nil
}

// Read fills a struct from the component's options. Fields that are not given keep their values.
func (c *Component) Read(options any) error {
	if len(c.Options) == 0 {
		return nil
	}
	return Unmarshal(c.Options, options)
}

// None checks that the component has no options.
func (c *Component) None() error { return c.Read(&struct{}{}) }

// Unmarshal decodes JSON, and refuses keys that the struct lacks.
func Unmarshal(data []byte, into any) error {
	err := json.Unmarshal(data, into, json.RejectUnknownMembers(true), jsontext.AllowDuplicateNames(true))
	semantic, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, json.ErrUnknownName):
		return fmt.Errorf("the option %.100q is not implemented", semantic.JSONPointer[1:])
	case semantic.Err != nil:
		return fmt.Errorf("at %.100q: %w", semantic.JSONPointer, semantic.Err)
	}
	return fmt.Errorf("at %.100q: the value has the wrong type", semantic.JSONPointer)
}

// Char checks that the value of an option is one character.
func Char(option, value string) (rune, error) {
	if utf8.RuneCountInString(value) != 1 {
		return 0, fmt.Errorf("%s is %.20q, expected one character", option, value)
	}
	r, _ := utf8.DecodeRuneInString(value)
	return r, nil
}

// Metaspace holds the options that the pre-tokenizer and the decoder of that name share.
type Metaspace struct {
	Replacement    string `json:"replacement"`
	PrependScheme  string `json:"prepend_scheme"`
	Split          bool   `json:"split"`
	AddPrefixSpace bool   `json:"add_prefix_space"`
	StrRep         string `json:"str_rep"`
}

// Metaspace reads the options of a Metaspace component.
func (c *Component) Metaspace() (Metaspace, error) {
	m := Metaspace{Split: true, AddPrefixSpace: true}
	if err := c.Read(&m); err != nil {
		return m, err
	}
	switch scheme := m.PrependScheme; {
	case scheme == "" && m.AddPrefixSpace:
		m.PrependScheme = "always"
	case scheme == "" || scheme == "never":
		m.PrependScheme = "never"
	case scheme != "always" && scheme != "first":
		return m, fmt.Errorf("prepend_scheme is %.20q, expected always, first or never", scheme)
	case !m.AddPrefixSpace:
		return m, fmt.Errorf("add_prefix_space is false, but prepend_scheme is %q", scheme)
	}
	_, err := Char("replacement", m.Replacement)
	return m, err
}

// ByteLevel holds the options that the pre-tokenizer, the post-processor and the decoder of that name share.
type ByteLevel struct {
	AddPrefixSpace bool `json:"add_prefix_space"`
	TrimOffsets    bool `json:"trim_offsets"`
	UseRegex       bool `json:"use_regex"`
}

// ByteLevel reads the options of a ByteLevel component.
func (c *Component) ByteLevel() (ByteLevel, error) {
	b := ByteLevel{AddPrefixSpace: true, TrimOffsets: true, UseRegex: true}
	err := c.Read(&b)
	return b, err
}

// Replace reads the options that the normalizer and the decoder of that name share.
func (c *Component) Replace() (re *regex.Regex, content string, err error) {
	var o struct {
		Pattern regex.Pattern `json:"pattern"`
		Content string        `json:"content"`
	}
	if err := c.Read(&o); err != nil {
		return nil, "", err
	}
	re, err = o.Pattern.Compile()
	return re, o.Content, err
}
