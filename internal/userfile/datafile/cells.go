package datafile

import (
	"errors"
	"fmt"
	"strings"
)

// splitter cuts records into cells.
//
// It reads what RFC 4180 allows as encoding/csv does. That package cannot serve, since it does not say whether a cell was
// in quotes, and with LazyQuotes it lets one stray mark swallow the rest of the file.
type splitter struct {
	separator string // empty for a table of one column
	plain     bool   // quote marks are text
	// tabs, if not 0, is the number of tabs in each row of a TSV file. Data sets in that format quote nothing,
	// so two marks on lines that are whole rows need not belong together.
	tabs  int
	lines *Lines // nil if a record is one line

	size  int   // of the record so far
	fault error // of the record
}

// split returns the cells of the record that starts with line. Spaces around a cell are dropped, unless they are in its quotes.
func (s *splitter) split(line string) []string {
	s.size = len(line)
	s.fault = nil
	var cells []string
	for rest, more := line, true; more; {
		cell, after, isQuoted := s.quoted(rest, line)
		if isQuoted {
			_, rest, more = s.cut(after)
		} else {
			cell, rest, more = s.cut(rest)
		}
		if !isQuoted && !s.plain {
			cell = strings.TrimSpace(cell)
		}
		if len(cells) == maxCells {
			s.fault = errManyCells
			break
		}
		cells = append(cells, cell)
	}
	return cells
}

func (s *splitter) cut(text string) (cell, rest string, more bool) {
	if s.separator == "" {
		return text, "", false
	}
	return strings.Cut(text, s.separator)
}

// skipSpaces never skips a separator.
func (s *splitter) skipSpaces(text string) string {
	return strings.TrimLeftFunc(text, func(r rune) bool { return (r == ' ' || r == '\t') && string(r) != s.separator })
}

// quoted reads the cell at the start of text if all of it is in quotes. Otherwise its quote marks are part of it.
func (s *splitter) quoted(text, firstLine string) (cell, after string, ok bool) {
	text, opens := strings.CutPrefix(s.skipSpaces(text), `"`)
	if s.plain || !opens {
		return "", "", false
	}
	end, closes := s.nextMark(text)
	if end < 0 {
		return s.quotedLines(text, firstLine)
	}
	return strings.ReplaceAll(text[:end], `""`, `"`), text[end+1:], closes
}

// quotedLines reads on to the mark that closes a cell. If there is none, it puts the lines back.
func (s *splitter) quotedLines(text, firstLine string) (cell, after string, ok bool) {
	if s.lines == nil {
		return "", "", false
	}
	var held []byte
	for {
		next, ok := s.lines.Next()
		if !ok {
			break
		}
		line := string(next)
		before := len(held)
		held = append(append(held, line...), '\n')
		if s.size+len(held) > s.lines.limit {
			s.lines.err = errLongRecord
			return "", "", false
		}
		end, closes := s.nextMark(line)
		if end < 0 {
			continue
		}
		if !closes {
			break
		}
		if s.tabs > 0 && strings.Count(firstLine, "\t") == s.tabs && strings.Count(line, "\t") == s.tabs {
			s.fault = fmt.Errorf("%w on line %d, which is also a whole row", ErrQuoteOrText, s.lines.number)
			break
		}
		s.size += len(held)
		return strings.ReplaceAll(text+"\n"+string(held[:before+end]), `""`, `"`), line[end+1:], true
	}
	s.lines.putBack(held)
	return "", "", false
}

// ErrQuoteOrText is the fault of a TSV record whose quote mark may open a cell of several lines, or be part of the text.
var ErrQuoteOrText = errors.New("a cell opens a quote that may be closed")

// maxCells is far above what a spreadsheet holds. It keeps a line of nothing but separators from taking many times its size.
const maxCells = 1 << 19

var errManyCells = fmt.Errorf("the row has more than the limit of %d cells", maxCells)

var errLongRecord = errors.New("the record is longer than the limit")

// nextMark finds the first quote mark that is not doubled, or returns -1. It reports whether a cell can end there.
func (s *splitter) nextMark(text string) (at int, closes bool) {
	for {
		next := strings.IndexByte(text[at:], '"')
		if next < 0 {
			return -1, false
		}
		at += next
		if !strings.HasPrefix(text[at+1:], `"`) {
			break
		}
		at += 2
	}
	after := s.skipSpaces(text[at+1:])
	closes = after == "" || s.separator != "" && strings.HasPrefix(after, s.separator)
	if !closes && s.separator != "\t" && strings.HasSuffix(text[:at], `\`) {
		s.fault = errors.New(`a quote mark is escaped as \", and CSV doubles it: write ""`)
	}
	return at, closes
}
