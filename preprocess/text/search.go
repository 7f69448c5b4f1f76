package text

import (
	"io"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/turn"
)

const (
	maxMatches = 1 << 20
	// maxPasses is how many times over the searches of one text may read it.
	maxPasses = 16
	// shortText is the length up to which reading a text once for each of its bytes is still quick.
	shortText = 1 << 10
	// quickSteps bounds the bytes of a text times the size of the pattern, for one search that need not be interrupted.
	// It is a few milliseconds at worst.
	quickSteps = 1 << 18
	// checkEvery is how many characters a search reads between two checks of its turn.
	checkEvery = 1 << 9
)

// searcher finds all matches of a pattern in near-linear time, or gives up.
//
// One search is linear, but it may read to the end of the text before it settles on a match near the start, as
// `<[^>]*>|\s` does in "< < < <". So regexp's own FindAll is quadratic on some texts, and it cannot be stopped.
type searcher struct {
	*regexp.Regexp
	// onward skips one character, which ^ and \b need to see, and has the next match as its first group.
	onward *regexp.Regexp
	// quickText is the length up to which a text is searched as a string, which is faster and cannot be stopped.
	quickText int
}

func newSearcher(pattern string) (*searcher, error) {
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, err
	}
	program, err := syntax.Compile(tree.Simplify())
	if err != nil {
		return nil, err
	}
	s := &searcher{quickText: quickSteps / len(program.Inst)}
	s.Regexp, err = regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	s.onward, err = regexp.Compile(`\A(?s:..*?)(` + tree.String() + `)`)
	return s, err
}

// matches reports whether the pattern is found in a text.
func (s *searcher) matches(t *turn.Turn, text string) (bool, error) {
	if len(text) <= s.quickText {
		return s.MatchString(text), nil
	}
	match, err := s.find(t, text)
	return match != nil, err
}

// find returns what FindStringSubmatchIndex does, or the error of the turn.
func (s *searcher) find(t *turn.Turn, text string) ([]int, error) {
	if len(text) <= s.quickText {
		return s.FindStringSubmatchIndex(text), nil
	}
	reader := newMeteredReader(t, text)
	match := s.findFrom(reader, text, s.skipToPrefix(text))
	return match, reader.err
}

// skipToPrefix returns the first position at which a match could start. A search of a reader does not skip ahead by itself.
func (s *searcher) skipToPrefix(text string) int {
	prefix, _ := s.LiteralPrefix()
	if at := strings.Index(text, prefix); at >= 0 {
		return at
	}
	return len(text)
}

// findAll returns what FindAllStringSubmatchIndex does, or an error if the search would be too costly.
func (s *searcher) findAll(t *turn.Turn, text string) ([][]int, error) {
	if len(text) <= min(shortText, s.quickText) {
		return s.FindAllStringSubmatchIndex(text, -1), nil
	}
	return s.findAllMetered(t, text)
}

// findAllMetered finds one match after another, and counts the characters that the searches read.
func (s *searcher) findAllMetered(t *turn.Turn, text string) (matches [][]int, err error) {
	reader := newMeteredReader(t, text)
	lastEnd := -1
	for at := 0; at <= len(text); {
		match := s.findFrom(reader, text, at)
		switch {
		case reader.err != nil:
			return nil, reader.err
		case reader.left < 0:
			return nil, dag.Errorf(dag.TooLarge, "the pattern reads this text more than the limit of %d times over: "+
				"bound what it repeats, as in [^>]{0,200}", maxPasses)
		case match == nil:
			return matches, nil
		case len(matches) == maxMatches:
			return nil, dag.Errorf(dag.TooLarge, "the text has more matches than the limit of %d", maxMatches)
		}
		if match[1] != lastEnd { // an empty match does not count right after another
			matches = append(matches, match)
		}
		lastEnd = match[1]
		if lastEnd > at {
			at = lastEnd
		} else {
			_, size := utf8.DecodeRuneInString(text[at:])
			at += max(size, 1)
		}
	}
	return matches, nil
}

// findFrom returns the first match that starts at or after a position.
func (s *searcher) findFrom(reader *meteredReader, text string, at int) []int {
	_, size := utf8.DecodeLastRuneInString(text[:at])
	reader.rest = text[at-size:]
	if at == 0 {
		return s.FindReaderSubmatchIndex(reader)
	}
	match := s.onward.FindReaderSubmatchIndex(reader)
	if match == nil {
		return nil
	}
	for i, offset := range match {
		if offset >= 0 {
			match[i] += at - size
		}
	}
	return match[2:]
}

// meteredReader is a reader that ends early when its allowance of characters is spent, or its turn fails.
type meteredReader struct {
	rest string
	left int
	turn *turn.Turn
	err  error // of the turn
}

func newMeteredReader(t *turn.Turn, text string) *meteredReader {
	return &meteredReader{turn: t, left: maxPasses*len(text) + shortText*shortText}
}

func (m *meteredReader) ReadRune() (rune, int, error) {
	m.left--
	if m.left%checkEvery == 0 && m.err == nil {
		m.err = m.turn.Check()
	}
	if m.left < 0 || m.rest == "" || m.err != nil {
		return 0, 0, io.EOF
	}
	r, size := utf8.DecodeRuneInString(m.rest)
	m.rest = m.rest[size:]
	return r, size, nil
}
