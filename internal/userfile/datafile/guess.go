package datafile

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// The functions in this file tell a table from lines of prose, where neither a file's name nor its user says which it is.
// Two lines of prose may look alike by chance, so the whole head of the file must agree.

// HeadLines is how many lines at the top of a file are looked at.
const HeadLines = 10

var (
	// punctuation has separators that separate no cells: in a number, in a log's time, and after the bullet of a list.
	punctuation = regexp.MustCompile(`[ \p{Sc}]\d+(,\d+)+\b|^\d{1,3}(,\d{3})+ |:\d\d,\d{3}[ \]]|^(\d+[.)]|[•*-])\t`)
	// code is a number, a date or an id such as T-17.
	code = regexp.MustCompile(`^[A-Za-z_#+-]*\d[\d./-]*$`)
	// class is a cell that may be the label of the text beside it.
	class = regexp.MustCompile(`^[\p{Ll}_]+$`)
	// bracketed is a line of JSON or markup, or an interval, which have commas of their own.
	bracketed = regexp.MustCompile(`^[{<]|^[\[(].*[\])]$`)
	// spacedHeader is the header that R's write.table gives by default.
	spacedHeader = regexp.MustCompile(`^"[^" ]+"( "[^" ]+")+$`)
)

// Found is a table in the head of a file.
type Found struct {
	Separator string
	// Titles counts the lines above it.
	Titles int
}

// FindTable looks for a table, with or without a header, in the FirstLines of a file. The table may have some names as columns.
func FindTable(head, names []string) (Found, bool) {
	if len(head) < 2 || bracketed.MatchString(head[0]) {
		return Found{}, false
	}
	if spacedHeader.MatchString(head[0]) && strings.HasPrefix(head[1], `"`) {
		return Found{Separator: " "}, true
	}
	lines := strings.Split(maskQuoted(strings.Join(head, "\n")), "\n")
	for titles := range len(lines) - 1 {
		for _, separator := range []string{"\t", ";", ",", "|"} {
			if isTable(lines[titles:], separator, names, titles > 0) {
				return Found{Separator: separator, Titles: titles}, true
			}
		}
	}
	return Found{}, false
}

// isTable asks for more if the lines are below others, since any of those in the head might begin a table.
func isTable(lines []string, separator string, names []string, belowTitle bool) bool {
	if separator == "|" && isRule(lines[1]) {
		return !belowTitle && strings.Contains(lines[0], "|") // a Markdown document may have a table in it
	}
	g := newGrid(lines, separator)
	if g.hasNames(names) || g.hasWrittenHeader() && (!belowTitle || len(lines) > 2) {
		return true
	}
	var plain []string
	for _, line := range lines {
		plain = append(plain, punctuation.ReplaceAllString(line, " N "))
	}
	g = newGrid(plain, separator)
	if belowTitle {
		return separator == "\t" && len(lines) > 2 && g.isWritten()
	}
	return g.isWritten() || g.isNumbered() || g.hasCodes() || g.hasTypedHeader() || g.hasClasses()
}

// guessedRow is a line as one separator splits it.
type guessedRow struct {
	cells  []string
	filled int // of the cells
	tight  bool
}

func (r guessedRow) last() string { return r.cells[len(r.cells)-1] }

func (r guessedRow) startsWithCode() bool { return len(r.cells) > 1 && code.MatchString(r.cells[0]) }

// grid is two or more lines that may be a table.
type grid struct {
	separator string
	top       guessedRow
	below     []guessedRow
	headed    bool // the top is two or more headings
}

// manyRows is how many make a table by their shape alone.
const manyRows = 4

func newGrid(lines []string, separator string) grid {
	var rows []guessedRow
	for _, line := range lines {
		first, _, _ := strings.Cut(line, separator)
		mayBeProse := separator == "," && len(lines) < manyRows && isUnspaced(first)
		row := guessedRow{cells: splitLine(line, separator), tight: isTight(line, separator) && !mayBeProse}
		for _, cell := range row.cells {
			row.filled += min(1, len(cell))
		}
		rows = append(rows, row)
	}
	top := rows[0]
	headed := top.filled > 1 && !slices.ContainsFunc(top.cells, func(cell string) bool { return !heading.MatchString(cell) })
	return grid{separator: separator, top: top, below: rows[1:], headed: headed}
}

// isUnspaced reports whether a text is in a script that has no space after a comma.
func isUnspaced(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool {
		return unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai)
	})
}

// most reports whether four in five of the rows below the top pass a test, since a table may have a faulty row.
func (g grid) most(test func(guessedRow) bool) bool {
	passed := 0
	for _, row := range g.below {
		if test(row) {
			passed++
		}
	}
	return 5*passed >= 4*len(g.below)
}

func (g grid) isAsWide(row guessedRow) bool { return len(row.cells) == len(g.top.cells) }

// fits is false for prose that is indented with a tab, or ends in a comma.
func (g grid) fits(row guessedRow) bool { return g.isAsWide(row) && row.filled > 1 }

// hasNames is true for "ticket number, text" above rows, and not for a list such as "Class, upper" and "Class, lower".
func (g grid) hasNames(names []string) bool {
	isRow := func(row guessedRow) bool { return g.isAsWide(row) || row.startsWithCode() }
	if len(g.top.cells) < 2 || countNames(g.top.cells, names) <= countNames(g.below[0].cells, names) {
		return false
	}
	return g.most(isRow) || g.top.tight && isRow(g.below[0]) // a short table may have a footer
}

// hasWrittenHeader is true for "id,body" above rows, even if those have empty cells or lack their quotes.
func (g grid) hasWrittenHeader() bool {
	isRow := func(row guessedRow) bool { return g.isAsWide(row) && row.tight || row.startsWithCode() }
	return g.top.tight && g.headed && g.most(isRow)
}

// isWritten is true for rows as a program writes them, with no space after a separator.
func (g grid) isWritten() bool {
	isGreeting := g.top.filled < 2 && g.top.last() == ""
	isRow := func(row guessedRow) bool { return g.fits(row) && row.tight || g.separator == "\t" && row.filled > 1 }
	return len(g.top.cells) > 1 && g.top.tight && !isGreeting && g.most(isRow)
}

// isNumbered is true for rows such as "1, Hello, my parcel is late".
func (g grid) isNumbered() bool {
	isRow := func(row guessedRow) bool { return row.startsWithCode() && row.filled > 1 }
	return (isRow(g.top) || g.headed) && g.most(isRow)
}

// hasCodes is true for rows such as "My parcel is late, 0.5".
func (g grid) hasCodes() bool {
	for column, cell := range g.top.cells {
		isRow := func(row guessedRow) bool { return g.fits(row) && code.MatchString(row.cells[column]) }
		if (code.MatchString(cell) || g.headed) && g.most(isRow) {
			return true
		}
	}
	return false
}

// hasTypedHeader is true for "Subject, Body" above sentences, and not for a list such as "Smith, Ann" and "Jones, Bo".
func (g grid) hasTypedHeader() bool {
	isRow := func(row guessedRow) bool { return g.fits(row) && slices.ContainsFunc(row.cells, isSentence) }
	return len(g.below)+1 >= manyRows && g.headed && g.most(isRow)
}

// hasClasses is true for rows such as "My parcel is late, delivery", if there are several classes and one comes twice.
func (g grid) hasClasses() bool {
	classes := map[string]bool{g.top.last(): true}
	for _, row := range g.below {
		classes[row.last()] = true
	}
	isRow := func(row guessedRow) bool {
		return row.filled > 1 && isSentence(row.cells[0]) && class.MatchString(row.last())
	}
	return len(classes) > 1 && len(classes) <= len(g.below) && isRow(g.top) && g.most(isRow)
}

func isSentence(cell string) bool { return strings.Count(cell, " ") > 1 }

// FirstLines returns up to count lines of a text that are not blank. Of a long line it returns the start.
func FirstLines(text string, count int) []string {
	var lines []string
	for line := range strings.Lines(text) {
		if len(lines) == count {
			break
		}
		if strings.TrimSpace(line) != "" {
			lines = append(lines, strings.TrimRight(line[:min(len(line), startBytes)], "\r\n"))
		}
	}
	return lines
}
