// Package regex matches the patterns of a tokenizer.json, which are in the dialect of Oniguruma.
//
// Go's regexp lacks look-ahead and follows the compiler's version of Unicode. This engine backtracks,
// under a budget of steps that is linear in the text. Syntax that it lacks is refused when compiling.
package regex

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/aligned"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/ucd"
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

type inst struct {
	op       op
	class    *class
	min, max int
	to       int // relative
}

// Pattern is a pattern as tokenizer.json writes it.
type Pattern struct {
	String *string
	Regex  *string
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
		p.Regex = p.String
	case len(*p.Regex) > maxSource:
		return nil, fmt.Errorf("the pattern is longer than the limit of %d bytes", maxSource)
	}
	parser := parser{rest: *p.Regex}
	re := &Regex{code: append(parser.alternatives(), inst{op: opMatch})}
	if parser.rest != "" {
		parser.refuse("a ) is not opened")
	}
	if parser.err != nil {
		return nil, fmt.Errorf("the pattern %.80q: %w", *p.Regex, parser.err)
	}
	head := re.code[0]
	for b := range rune(len(re.first)) {
		re.first[b] = head.op != opChars || head.min == 0 || head.class.has(b)
		if set := head.class; b >= utf8.RuneSelf && head.op == opChars && head.min > 0 {
			re.first[b] = len(set.set) > 0 && set.set[len(set.set)-1].Hi >= utf8.RuneSelf
		}
		re.first[b] = re.first[b] && utf8.RuneStart(byte(b))
	}
	return re, nil
}

// choice is a place to resume at. Those of opChars give back one character at a time, down to floor.
type choice struct{ pc, at, floor int32 }

// Matcher holds the memory of searches. It serves one goroutine at a time.
type Matcher struct {
	code    []inst
	text    []byte
	choices []choice
	steps   int
	found   []aligned.Span
}

// Allow sets the budget that the coming searches share, for n bytes of text in all.
func (m *Matcher) Allow(n int) { m.steps = spareSteps + stepsPerByte*n }

// FindAll returns the matches in text, which must be valid UTF-8. They last until the next call.
func (m *Matcher) FindAll(re *Regex, text []byte) ([]aligned.Span, error) {
	m.code = re.code
	m.text = text
	m.found = m.found[:0]
	for at := 0; re.literal != nil; {
		i := bytes.Index(text[at:], re.literal)
		if i < 0 {
			return m.found, nil
		}
		start := at + i
		at = start + len(re.literal)
		m.found = append(m.found, aligned.Span{Start: int32(start), End: int32(at)})
	}
	for at, last := 0, -1; at <= len(text) && len(text) > 0; {
		if at < len(text) && !re.first[text[at]] {
			at++
			continue
		}
		end := m.run(0, at)
		if m.steps < 0 {
			return nil, ErrBudget
		}
		// An empty match does not count where the one before ended.
		if end > at || end == at && at != last {
			m.found = append(m.found, aligned.Span{Start: int32(at), End: int32(end)})
			last = end
		}
		at = max(end, at+1)
	}
	return m.found, nil
}

// run returns the end of the match of the program at pc that starts at a byte, or -1.
func (m *Matcher) run(pc, at int) int {
	base := len(m.choices)
	for m.steps--; m.steps >= 0; m.steps-- {
		in := &m.code[pc]
		ok := true
		switch in.op {
		case opMatch:
			m.choices = m.choices[:base]
			return at
		case opChars:
			pc++
			at, ok = m.chars(in, pc, at)
		case opFork:
			m.remember(pc+in.to, at, at)
			pc++
		case opLazyFork:
			m.remember(pc+1, at, at)
			pc += in.to
		case opJump:
			pc += in.to
		case opAtomic:
			at = m.run(pc+1, at)
			pc = pc + in.to
			ok = at >= 0
		case opAhead, opNotAhead:
			pc, ok = pc+in.to, m.run(pc+1, at) >= 0 == (in.op == opAhead)
		case opBehind, opNotBehind:
			from := m.back(at, in.min)
			pc, ok = pc+in.to, (from >= 0 && m.run(pc+1, from) >= 0) == (in.op == opBehind)
		default:
			pc = pc + 1
			ok = m.holds(in, at)
		}
		if ok {
			continue
		}
		if len(m.choices) == base {
			break
		}
		top := &m.choices[len(m.choices)-1]
		pc = int(top.pc)
		at = int(top.at)
		if top.at > top.floor {
			top.at = int32(m.back(at, 1))
		} else {
			m.choices = m.choices[:len(m.choices)-1]
		}
	}
	m.choices = m.choices[:base]
	return -1
}

func (m *Matcher) remember(pc, at, floor int) {
	if len(m.choices) > 4*len(m.text)+maxProgram {
		m.steps = -1
	}
	m.choices = append(m.choices, choice{int32(pc), int32(at), int32(floor)})
}

// chars takes as many characters as in allows, and remembers that next may go on after fewer.
func (m *Matcher) chars(in *inst, next, at int) (int, bool) {
	count := 0
	floor := at
	before := at
	for at < len(m.text) && count != in.max {
		r, n := ucd.Decode(m.text, at)
		if !in.class.has(r) {
			break
		}
		before = at
		at = at + n
		count++
		if count == in.min {
			floor = at
		}
	}
	m.steps -= count
	if count > in.min {
		m.remember(next, before, floor)
	}
	return at, count >= in.min
}

// back returns the place some characters before at, or -1.
func (m *Matcher) back(at, chars int) int {
	for ; chars > 0 && at >= 0; chars-- {
		m.steps--
		for at--; at > 0 && !utf8.RuneStart(m.text[at]); {
			at--
		}
	}
	return at
}

func (m *Matcher) holds(in *inst, at int) bool {
	start := at == 0
	end := at == len(m.text)
	switch in.op {
	case opLineStart:
		return start || m.text[at-1] == '\n' && !end
	case opLineEnd:
		return end || m.text[at] == '\n'
	case opStart:
		return start
	case opEnd:
		return end
	}
	before, _ := utf8.DecodeLastRune(m.text[:at])
	after, _ := utf8.DecodeRune(m.text[at:])
	return (!start && in.class.has(before)) != (!end && in.class.has(after)) == (in.op == opBoundary)
}

// Replace appends src to dst with content for every match, in the name of the match's last character.
// It fails if dst would grow past limit.
func (m *Matcher) Replace(dst, src *aligned.Text, re *Regex, content string, limit int) error {
	matches, err := m.FindAll(re, src.Bytes)
	done := 0
	for _, match := range matches {
		if len(dst.Bytes)+len(content) > limit {
			return aligned.ErrGrowth
		}
		dst.Copy(src, done, int(match.Start))
		done = int(match.End)
		dst.Put(content, src, done-1)
	}
	dst.Copy(src, done, len(src.Bytes))
	return err
}
