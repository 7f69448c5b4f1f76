package datafile

import (
	"errors"
	"fmt"
	"strings"
)

// splitter cuts records into cells.
//
// A splitter reads what RFC 4180 allows as encoding/csv does. That package cannot serve, since it does not say
// whether a cell was in quotes, and with LazyQuotes it lets one stray mark swallow the rest of the file.
type splitter struct {
	separator string // empty for a table of one column
	plain     bool   // quote marks are text
	// tabs, if not 0, is the number of tabs in each row of a TSV file. Data sets in that format quote nothing,
	// so two marks on lines that are whole rows need not belong together.
	tabs  int
	lines *Lines // nil if a record is one line

	size int   // the bytes of the current record so far
	err  error // the error of the current record
}

// split returns the cells of the record that starts with line. Spaces around a cell are dropped, unless they are in its quotes.
func (s *splitter) split(line string) []string {
	s.size = len(line)
	s.err = nil
	var cells []string
	for rest, more := line, true; more; {
		cell, after, isQuoted := s.readQuoted(rest, line)
		if isQuoted {
			_, rest, more = s.cut(after)
		} else {
			cell, rest, more = s.cut(rest)
		}
		if !isQuoted && !s.plain {
			cell = strings.TrimSpace(cell)
		}
		if len(cells) == maxCells {
			s.err = errManyCells
			break
		}
		cells = append(cells, cell)
	}
	return cells
}

// cut cuts text at its first separator.
func (s *splitter) cut(text string) (cell, rest string, more bool) {
	if s.separator == "" {
		return text, "", false
	}
	return strings.Cut(text, s.separator)
}

// skipSpaces drops the spaces and tabs at the start of text, but never a separator.
func (s *splitter) skipSpaces(text string) string {
	return strings.TrimLeftFunc(text, func(r rune) bool {
		isSpace := r == ' ' || r == '\t'
		return isSpace && string(r) != s.separator
	})
}

// readQuoted reads the cell at the start of text if all of the cell is in quotes. Otherwise ok is false, and the cell's
// quote marks are part of its text.
func (s *splitter) readQuoted(text, firstLine string) (cell, after string, ok bool) {
	text, opens := strings.CutPrefix(s.skipSpaces(text), `"`)
	if s.plain || !opens {
		return "", "", false
	}
	end, closes := s.findClosingQuote(text)
	if end < 0 {
		return s.readQuotedLines(text, firstLine)
	}
	return strings.ReplaceAll(text[:end], `""`, `"`), text[end+1:], closes
}

// readQuotedLines reads further lines, up to the mark that closes a cell. If no mark does, the lines are put back.
func (s *splitter) readQuotedLines(text, firstLine string) (cell, after string, ok bool) {
	if s.lines == nil {
		return "", "", false
	}
	var consumed []byte
	for {
		next, ok := s.lines.Next()
		if !ok {
			break
		}
		line := string(next)
		before := len(consumed)
		consumed = append(append(consumed, line...), '\n')
		if s.size+len(consumed) > s.lines.limit {
			s.lines.err = errLongRecord
			return "", "", false
		}

		end, closes := s.findClosingQuote(line)
		if end < 0 {
			continue
		}
		if !closes {
			break
		}
		if s.isWholeRow(firstLine) && s.isWholeRow(line) {
			s.err = fmt.Errorf("%w on line %d, which is also a whole row", ErrQuoteOrText, s.lines.number)
			break
		}
		s.size += len(consumed)
		return strings.ReplaceAll(text+"\n"+string(consumed[:before+end]), `""`, `"`), line[end+1:], true
	}
	s.lines.putBack(consumed)
	return "", "", false
}

// isWholeRow reports whether a line of a TSV file has as many cells as a row.
func (s *splitter) isWholeRow(line string) bool {
	return s.tabs > 0 && strings.Count(line, "\t") == s.tabs
}

// ErrQuoteOrText is the error of a TSV record whose quote mark may open a cell of several lines, or be part of the text.
var ErrQuoteOrText = errors.New("a cell opens a quote that may be closed")

// maxCells is far above what a spreadsheet holds. The limit keeps a line of nothing but separators from taking many times its size.
const maxCells = 1 << 19

var errManyCells = fmt.Errorf("the row has more than the limit of %d cells", maxCells)

var errLongRecord = errors.New("the record is longer than the limit")

// findClosingQuote returns the index of the first quote mark that is not doubled, or -1, and whether a cell can end
// there.
func (s *splitter) findClosingQuote(text string) (at int, closes bool) {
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
	atSeparator := s.separator != "" && strings.HasPrefix(after, s.separator)
	closes = after == "" || atSeparator
	if !closes && s.separator != "\t" && strings.HasSuffix(text[:at], `\`) {
		s.err = errors.New(`a quote mark is escaped as \", and CSV doubles it: write ""`)
	}
	return at, closes
}
