package text

import (
	"io"
	"regexp"
	"regexp/syntax"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/dag"
)

const (
	maxMatches = 1 << 20
	// maxPasses is how many times over the searches of one text may read it.
	maxPasses = 16
	// shortText is the length up to which reading a text once for each of its bytes is still quick.
	shortText = 1 << 10
)

// searcher finds all matches of a pattern in near-linear time, or gives up.
//
// One search is linear, but it may read to the end of the text before it settles on a match near the start, as
// `<[^>]*>|\s` does in "< < < <". So regexp's own FindAll is quadratic on some texts, and it cannot be stopped.
type searcher struct {
	*regexp.Regexp
	// onward skips one character, which ^ and \b need to see, and has the next match as its first group.
	onward *regexp.Regexp
}

func newSearcher(pattern string) (*searcher, error) {
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, err
	}
	s := &searcher{}
	s.Regexp, err = regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	s.onward, err = regexp.Compile(`\A(?s:..*?)(` + tree.String() + `)`)
	return s, err
}

// findAll returns what FindAllStringSubmatchIndex does, or an error if the search would be too costly.
func (s *searcher) findAll(text string) ([][]int, error) {
	if len(text) <= shortText {
		return s.FindAllStringSubmatchIndex(text, -1), nil
	}
	return s.findAllMetered(text)
}

// findAllMetered finds one match after another, and counts the characters that the searches read.
func (s *searcher) findAllMetered(text string) (matches [][]int, err error) {
	reader := &meteredReader{left: maxPasses*len(text) + shortText*shortText}
	lastEnd := -1
	for at := 0; at <= len(text); {
		match := s.findFrom(reader, text, at)
		switch {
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

// meteredReader is a reader that ends early when its allowance of characters is spent.
type meteredReader struct {
	rest string
	left int
}

func (m *meteredReader) ReadRune() (rune, int, error) {
	m.left--
	if m.left < 0 || m.rest == "" {
		return 0, 0, io.EOF
	}
	r, size := utf8.DecodeRuneInString(m.rest)
	m.rest = m.rest[size:]
	return r, size, nil
}
