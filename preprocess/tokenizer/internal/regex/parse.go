package regex

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/ucd"
)

const (
	maxDepth   = 32
	maxRepeat  = 1000
	maxProgram = 4096
	maxRanges  = 1 << 18 // in all the classes of a pattern
	unbounded  = -1
)

// parser compiles a pattern as it reads it. Jumps are relative, so fragments join by appending.
// After an error the rest of the pattern is empty, which ends every loop.
type parser struct {
	rest   string
	fancy  bool // as in Source
	fold   bool // inside (?i:)
	last   rune // the literal before, under fold
	depth  int
	ranges int
	err    error
}

func (p *parser) fail(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf(format, args...)
	}
	p.rest = ""
}

func (p *parser) consume(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}

func (p *parser) next() rune {
	r, n := utf8.DecodeRuneInString(p.rest)
	if n == 0 {
		p.fail("it ends too early")
	}
	p.rest = p.rest[n:]
	return r
}

// join appends more to code, within the limit on a program's size.
func (p *parser) join(code []inst, more ...inst) []inst {
	if len(code)+len(more) > maxProgram {
		p.fail("it is larger than the limit of %d steps", maxProgram)
		return nil
	}
	return append(code, more...)
}

func (p *parser) enter() (leave func()) {
	p.depth++
	if p.depth > maxDepth {
		p.fail("it nests deeper than the limit of %d", maxDepth)
	}
	return func() { p.depth-- }
}

// alternatives compiles branches that | separates, up to a ) or the end.
func (p *parser) alternatives() []inst {
	defer p.enter()()
	var code []inst
	var exits []int
	for {
		var branch []inst
		for p.last = 0; p.rest != "" && p.rest[0] != '|' && p.rest[0] != ')'; {
			branch = p.join(branch, p.repeated(p.atom())...)
		}
		more := p.consume("|")
		if more {
			branch = append(append([]inst{{op: opFork, to: len(branch) + 2}}, branch...), inst{op: opJump})
			exits = append(exits, len(code)+len(branch)-1)
		}
		code = p.join(code, branch...)
		if p.err != nil {
			return nil
		}
		if !more {
			break
		}
	}
	for _, at := range exits {
		code[at].to = len(code) - at
	}
	return code
}

// ligatures are the pairs of letters that under (?i:) would also have to match one character.
var ligatures = []string{"ss", "st", "ff", "fi", "fl"}

// assertion compiles an anchor or a word boundary. In fancy-regex, ^ and $ know nothing of lines.
func (p *parser) assertion(op op) inst {
	switch {
	case op == opBoundary || op == opInside:
		return inst{op: op, class: p.class(p.wordSet("pattern.word"))}
	case op == opLineStart && p.fancy:
		return inst{op: opStart}
	case op == opLineEnd && p.fancy:
		return inst{op: opEnd}
	}
	return inst{op: op}
}

func (p *parser) atom() []inst {
	for spelling, op := range map[string]op{
		"^": opLineStart, "$": opLineEnd, `\A`: opStart, `\z`: opEnd, `\b`: opBoundary, `\B`: opInside,
	} {
		if !p.consume(spelling) {
			continue
		}
		return []inst{p.assertion(op)}
	}
	var set ucd.Set
	switch r := p.next(); r {
	case '(':
		return p.group()
	case '*', '+', '?':
		p.fail("%c has nothing to repeat", r)
	case '.':
		set = setOf('\n').Not()
	case '[':
		set = p.brackets()
	case '\\':
		set, r = p.escape("pattern.word")
		if set != nil {
			break
		}
		fallthrough
	default:
		if pair := strings.ToLower(string([]rune{p.last, r})); p.fold && slices.Contains(ligatures, pair) {
			p.fail("%q under (?i:) is not implemented", pair)
		}
		set = p.folded(setOf(r))
		p.last = r
	}
	return []inst{{op: opChars, class: p.class(set), min: 1, max: 1}}
}

func (p *parser) class(set ucd.Set) *class {
	p.ranges += len(set)
	if p.ranges > maxRanges {
		p.fail("its classes are larger than the limit of %d ranges", maxRanges)
	}
	return newClass(set)
}

// group compiles a group, after its (.
func (p *parser) group() []inst {
	defer func(fold bool) { p.fold = fold }(p.fold)
	wrap := opJump
	switch {
	case p.consume("?i:"):
		p.fold = true
	case p.consume("?="):
		wrap = opAhead
	case p.consume("?!"):
		wrap = opNotAhead
	case p.consume("?<="):
		wrap = opBehind
	case p.consume("?<!"):
		wrap = opNotBehind
	case p.consume("?>"):
		wrap = opAtomic
	case !p.consume("?:") && p.consume("?"):
		p.fail("the group (?%.2s is not implemented", p.rest)
	}
	code := p.alternatives()
	if !p.consume(")") {
		p.fail("a ( is not closed")
	}
	if wrap == opJump {
		return code
	}
	width := 0
	if wrap == opBehind || wrap == opNotBehind {
		for _, in := range code {
			if in.op != opChars || in.min != in.max {
				p.fail("a look-behind other than a fixed row of characters is not implemented")
			}
			width += in.min
		}
	}
	return p.nested(inst{op: wrap, min: width}, code)
}

// nested makes code a program of its own, which head runs.
func (p *parser) nested(head inst, code []inst) []inst {
	head.to = len(code) + 2
	return p.join(p.join([]inst{head}, code...), inst{op: opMatch})
}

// interval matches {n}, {n,}, {n,m} and {,m}.
var interval = regexp.MustCompile(`^\{(?:(\d+)(,(\d*))?|,(\d+))\}`)

// repeated applies the quantifiers that follow an atom.
func (p *parser) repeated(code []inst) []inst {
	for {
		lo := 0
		hi := unbounded
		var possessive bool
		switch m := interval.FindStringSubmatch(p.rest); {
		case m != nil:
			p.consume(m[0])
			lo = p.count(m[1], 0)
			hi = p.count(m[3]+m[4], unbounded)
			if m[2]+m[4] == "" {
				hi = lo
			}
			reversed := hi != unbounded && hi < lo
			lazyExact := hi == lo && p.consume("?")
			if reversed || lazyExact {
				p.fail("this use of %s is not implemented", m[0])
			}
			possessive = p.fancy && p.consume("+")
		case p.consume("*"):
			possessive = p.consume("+")
		case p.consume("+"):
			lo = 1
			possessive = p.consume("+")
		case p.consume("?"):
			hi = 1
			possessive = p.consume("+")
		default:
			return code
		}
		code = p.repeat(code, lo, hi, !possessive && p.consume("?"))
		if possessive {
			code = p.nested(inst{op: opAtomic}, code)
		}
	}
}

func (p *parser) count(digits string, otherwise int) int {
	if digits == "" {
		return otherwise
	}
	n, err := strconv.Atoi(digits)
	if err != nil || n > maxRepeat {
		p.fail("a count is over the limit of %d", maxRepeat)
		return 0
	}
	return n
}

// repeat returns code that matches body from lo to hi times.
func (p *parser) repeat(body []inst, lo, hi int, lazy bool) []inst {
	if len(body) == 1 && body[0].op == opChars && body[0].min == 1 && body[0].max == 1 && !lazy {
		return []inst{{op: opChars, class: body[0].class, min: lo, max: hi}}
	}
	if hi != 1 && mayBeEmpty(body) {
		p.fail("repeating what may be empty is not implemented")
	}
	var code []inst
	for i := 0; i < lo && p.err == nil; i++ {
		code = p.join(code, body...)
	}
	fork := inst{op: opFork}
	if lazy {
		fork.op = opLazyFork
	}
	if hi == unbounded {
		fork.to = len(body) + 2
		return p.join(p.join(p.join(code, fork), body...), inst{op: opJump, to: -len(body) - 1})
	}
	for left := hi - lo; left > 0 && p.err == nil; left-- {
		fork.to = left * (len(body) + 1)
		code = p.join(p.join(code, fork), body...)
	}
	return code
}

// mayBeEmpty reports whether some path through code takes no character.
func mayBeEmpty(code []inst) bool {
	reached := make([]bool, len(code)+1)
	reached[0] = true
	for i, in := range code {
		if !reached[i] {
			continue
		}
		switch in.op {
		case opChars:
			reached[i+1] = reached[i+1] || in.min == 0
		case opFork, opLazyFork:
			reached[i+1] = true
			reached[i+in.to] = true
		case opJump, opAhead, opNotAhead, opBehind, opNotBehind:
			reached[i+in.to] = true
		default:
			reached[i+1] = true
		}
	}
	return reached[len(code)]
}
