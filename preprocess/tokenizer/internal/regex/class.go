package regex

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/ucd"
)

// class is a set of characters, with the first few in a bitmap.
type class struct {
	low [0x800 / 64]uint64
	set ucd.Set
}

func newClass(set ucd.Set) *class {
	c := &class{set: set}
	for _, span := range set {
		for r := span.Lo; r <= span.Hi && r < 0x800; r++ {
			c.low[r/64] |= 1 << (r % 64)
		}
	}
	return c
}

func (c *class) has(r rune) bool {
	if u := uint32(r); u < 0x800 {
		return c.low[u/64]>>(u%64)&1 != 0
	}
	return c.set.Has(r)
}

func setOf(r rune) ucd.Set { return ucd.Set{{Lo: r, Hi: r}} }

// folded adds the other cases of ASCII letters, if case is being ignored.
func (p *parser) folded(set ucd.Set) ucd.Set {
	if !p.fold {
		return set
	}
	if len(set) > 0 && set[len(set)-1].Hi >= utf8.RuneSelf {
		p.fail("characters beyond ASCII under (?i:) are not implemented")
	}
	var more []ucd.Range
	for r := 'a'; r <= 'z'; r++ {
		if upper := r - 'a' + 'A'; set.Has(r) || set.Has(upper) {
			for _, other := range string([]rune{r, upper}) + map[rune]string{'s': "\u017F", 'k': "\u212A"}[r] {
				more = append(more, setOf(other)...)
			}
		}
	}
	return ucd.Union(set, more)
}

// wordSet returns the set of \w. Oniguruma has the table of the given name.
func (p *parser) wordSet(name string) ucd.Set {
	if p.fancy {
		return ucd.Named("word")
	}
	return ucd.Named(name)
}

// escape reads what follows a backslash: a set, or else one character.
// Word names the table of \w, which differs inside and outside brackets.
func (p *parser) escape(word string) (ucd.Set, rune) {
	var set ucd.Set
	switch r := p.next(); r {
	case 'w':
		set = p.wordSet(word)
	case 'W':
		set = p.wordSet(word).Not()
	case 's', 'S', 'd', 'D':
		set = ucd.Named(map[rune]string{'s': "space", 'd': "p.nd"}[r|0x20])
		if r < 'a' {
			set = set.Not()
		}
	case 'p', 'P':
		name := p.braced()
		name, negated := strings.CutPrefix(name, "^")
		set = ucd.Property(name)
		if set == nil {
			p.fail(`the property \p{%.40s} is not implemented`, name)
		}
		if negated != (r == 'P') {
			set = set.Not()
		}
	case 'x', 'u':
		return nil, p.code(r)
	default:
		if i := strings.IndexRune("tnvfr", r); i >= 0 {
			return nil, '\t' + rune(i)
		}
		isDigit := '0' <= r && r <= '9'
		isLetter := 'a' <= r|0x20 && r|0x20 <= 'z'
		isWordEdge := p.fancy && (r == '<' || r == '>')
		if isDigit || isLetter || isWordEdge {
			p.fail(`the escape \%c is not implemented`, r)
		}
		return nil, r
	}
	return set, 0
}

func (p *parser) braced() string {
	inside, rest, closed := strings.Cut(p.rest, "}")
	inside, opened := strings.CutPrefix(inside, "{")
	p.rest = rest
	if !opened || !closed {
		p.fail("an escape lacks its braces")
	}
	return inside
}

// code reads the number of \uHHHH, \xHH or \x{H...}.
func (p *parser) code(kind rune) rune {
	var digits string
	limit := uint64(utf8.MaxRune)
	switch {
	case kind == 'u':
		digits = string([]rune{p.next(), p.next(), p.next(), p.next()})
	case strings.HasPrefix(p.rest, "{"):
		digits = p.braced()
	default:
		// Above this, the reference means a byte and not a character.
		digits = string([]rune{p.next(), p.next()})
		limit = utf8.RuneSelf - 1
	}
	n, err := strconv.ParseUint(digits, 16, 32)
	if err != nil || n > limit {
		p.fail(`the escape \%c%.10s is not implemented`, kind, digits)
		return 0
	}
	return rune(n)
}

// brackets reads a class, after its [.
func (p *parser) brackets() ucd.Set {
	defer p.enter()()
	negated := p.consume("^")
	var members, excluded []ucd.Range
	for first := true; p.err == nil && (first || !p.consume("]")); first = false {
		switch {
		case p.consume("&&"):
			excluded = ucd.Union(excluded, ucd.Union(members).Not())
			members = nil
		case p.fancy && (strings.HasPrefix(p.rest, "--") || strings.HasPrefix(p.rest, "~~")):
			p.fail("the operator %.2s in a class is not implemented", p.rest)
		case p.consume("[:"):
			p.fail("classes such as [:alpha:] are not implemented")
		case p.consume("["):
			members = append(members, p.brackets()...)
		default:
			members = append(members, p.member()...)
		}
		if len(members) > maxRanges {
			p.fail("a class is larger than the limit of %d ranges", maxRanges)
		}
	}
	set := p.folded(ucd.Union(excluded, ucd.Union(members).Not()).Not())
	if negated {
		return set.Not()
	}
	return set
}

// member reads one character, range or escape of a class.
func (p *parser) member() ucd.Set {
	item := func() (ucd.Set, rune) {
		if p.consume(`\`) {
			return p.escape("pattern.classword")
		}
		return nil, p.next()
	}
	set, lo := item()
	if set != nil {
		return set
	}
	startsOperator := p.fancy && strings.HasPrefix(p.rest, "--")
	if strings.HasPrefix(p.rest, "-]") || startsOperator || !p.consume("-") {
		return setOf(lo)
	}
	set, hi := item()
	if set != nil || hi < lo {
		p.fail("a range of a class has a wrong end")
		return nil
	}
	return ucd.Set{{Lo: lo, Hi: hi}}
}
