// Package regex matches the patterns of a tokenizer.json, which are in the dialect of Oniguruma or of fancy-regex.
//
// Go's regexp lacks look-ahead and follows the compiler's version of Unicode. This engine backtracks,
// under a budget of steps that is linear in the text. Syntax that it lacks is refused when compiling.
//
// parse.go and class.go compile a pattern to a list of inst, which match.go runs.
package regex

import (
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	maxSource    = 1 << 16
	stepsPerByte = 256
	spareSteps   = 1 << 20
)

// ErrBudget is the error of a pattern that backtracks too much on a text.
var ErrBudget = errors.New("a pattern of the tokenizer needs more steps for this text than the limit of 256 a byte")

type op uint8

const (
	opChars    op = iota // from min to max characters of class, the most first
	opFork               // go on, and failing that jump
	opLazyFork           // jump, and failing that go on
	opJump
	opMatch
	opAtomic // this and the look-arounds run the program that follows, then jump
	opAhead
	opNotAhead
	opBehind // min characters back
	opNotBehind
	opLineStart
	opLineEnd
	opStart
	opEnd
	opBoundary
	opInside
)

// inst is one instruction of a compiled pattern.
type inst struct {
	op       op
	class    *class
	min, max int
	to       int // where to jump, relative to this instruction
}

// Pattern is a pattern as tokenizer.json writes it.
type Pattern struct {
	String *string
	Regex  *Source
}

// Source is the text of a regular expression.
type Source struct {
	Text string
	// fancy says that the dialect is that of Rust's fancy-regex, and not Oniguruma's.
	fancy bool
}

// UnmarshalJSON reads a string, as in version 1.0 of the format, or a pattern with its syntax, as in 2.0.
func (s *Source) UnmarshalJSON(data []byte) error {
	if jsontext.Value(data).Kind() != '{' {
		return json.Unmarshal(data, &s.Text)
	}
	var o struct {
		Pattern *string `json:"pattern"`
		Syntax  string  `json:"syntax"`
	}
	switch err := json.Unmarshal(data, &o, json.RejectUnknownMembers(true)); {
	case err != nil || o.Pattern == nil:
		return errors.New(`expected the two strings "pattern" and "syntax"`)
	case o.Syntax != "oniguruma" && o.Syntax != "fancy_regex":
		return fmt.Errorf("the syntax %.20q is not implemented", o.Syntax)
	}
	*s = Source{Text: *o.Pattern, fancy: o.Syntax == "fancy_regex"}
	return nil
}

// Regex is a compiled pattern. It is immutable.
type Regex struct {
	literal []byte
	code    []inst
	first   [256]bool // the bytes at which a match may start
}

// Compile checks the pattern and prepares it.
func (p Pattern) Compile() (*Regex, error) {
	switch {
	case (p.String == nil) == (p.Regex == nil):
		return nil, errors.New(`the pattern needs either "String" or "Regex"`)
	case p.String != nil && *p.String != "":
		return &Regex{literal: []byte(*p.String)}, nil
	case p.String != nil:
		p.Regex = &Source{}
	case len(p.Regex.Text) > maxSource:
		return nil, fmt.Errorf("the pattern is longer than the limit of %d bytes", maxSource)
	}
	parser := parser{rest: p.Regex.Text, fancy: p.Regex.fancy}
	re := &Regex{code: append(parser.alternatives(), inst{op: opMatch})}
	if parser.rest != "" {
		parser.fail("a ) is not opened")
	}
	if parser.err != nil {
		return nil, fmt.Errorf("the pattern %.80q: %w", p.Regex.Text, parser.err)
	}
	for b := range len(re.first) {
		re.first[b] = mayStartWith(re.code[0], byte(b))
	}
	return re, nil
}

// mayStartWith reports whether a program that begins with head may match at a byte. It may err towards true.
func mayStartWith(head inst, b byte) bool {
	switch {
	case !utf8.RuneStart(b):
		return false
	case head.op != opChars || head.min == 0:
		return true
	case b < utf8.RuneSelf:
		return head.class.has(rune(b))
	}
	set := head.class.set
	return len(set) > 0 && set[len(set)-1].Hi >= utf8.RuneSelf
}
