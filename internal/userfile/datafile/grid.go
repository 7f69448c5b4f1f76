package datafile

import (
	"slices"
	"strings"
	"unicode"
)

// guessedRow is a line as one separator splits it.
type guessedRow struct {
	cells  []string
	filled int  // how many cells are not empty
	tight  bool // no separator looks like punctuation
}

func (r guessedRow) last() string { return r.cells[len(r.cells)-1] }

func (r guessedRow) startsWithCode() bool { return len(r.cells) > 1 && code.MatchString(r.cells[0]) }

// grid is two or more lines that may be a table.
type grid struct {
	separator   string
	top         guessedRow
	below       []guessedRow
	hasHeadings bool // the top is two or more headings
}

// manyRows is how many rows make a table by their shape alone.
const manyRows = 4

func newGrid(lines []string, separator string) grid {
	var rows []guessedRow
	for _, line := range lines {
		first, _, _ := strings.Cut(line, separator)
		mayBeProse := separator == "," && len(lines) < manyRows && isUnspaced(first)
		row := guessedRow{cells: splitLine(line, separator), tight: isTight(line, separator) && !mayBeProse}
		for _, cell := range row.cells {
			if cell != "" {
				row.filled++
			}
		}
		rows = append(rows, row)
	}
	top := rows[0]
	isNoHeading := func(cell string) bool { return !heading.MatchString(cell) }
	hasHeadings := top.filled > 1 && !slices.ContainsFunc(top.cells, isNoHeading)
	return grid{separator: separator, top: top, below: rows[1:], hasHeadings: hasHeadings}
}

// isUnspaced reports whether a text is in a script that has no space after a comma.
func isUnspaced(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool {
		return unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai)
	})
}

// mostRows reports whether four in five of the rows below the top pass a test, since a table may have a faulty row.
func (g grid) mostRows(test func(guessedRow) bool) bool {
	passed := 0
	for _, row := range g.below {
		if test(row) {
			passed++
		}
	}
	return 5*passed >= 4*len(g.below)
}

func (g grid) isAsWide(row guessedRow) bool { return len(row.cells) == len(g.top.cells) }

// fits reports whether a row is as wide as the top, with two cells filled. Prose that is indented with a tab, or ends
// in a comma, does not fit.
func (g grid) fits(row guessedRow) bool { return g.isAsWide(row) && row.filled > 1 }

// hasNames is true for "ticket number, text" above rows, and not for a list such as "Class, upper" and "Class, lower".
func (g grid) hasNames(names []string) bool {
	isRow := func(row guessedRow) bool { return g.isAsWide(row) || row.startsWithCode() }
	if len(g.top.cells) < 2 || countNames(g.top.cells, names) <= countNames(g.below[0].cells, names) {
		return false
	}
	startsAsTable := g.top.tight && isRow(g.below[0]) // a short table may have a footer
	return startsAsTable || g.mostRows(isRow)
}

// hasMachineHeader is true for "id,body" above rows, even if those have empty cells or lack their quotes.
func (g grid) hasMachineHeader() bool {
	isRow := func(row guessedRow) bool {
		isRegular := g.isAsWide(row) && row.tight
		return isRegular || row.startsWithCode()
	}
	return g.top.tight && g.hasHeadings && g.mostRows(isRow)
}

// isMachineWritten is true for rows as a program writes them, with no space after a separator.
func (g grid) isMachineWritten() bool {
	isGreeting := g.top.filled < 2 && g.top.last() == ""
	isRow := func(row guessedRow) bool {
		isRegular := g.fits(row) && row.tight
		isTabbed := g.separator == "\t" && row.filled > 1
		return isRegular || isTabbed
	}
	return len(g.top.cells) > 1 && g.top.tight && !isGreeting && g.mostRows(isRow)
}

// isNumbered is true for rows such as "1, Hello, my parcel is late".
func (g grid) isNumbered() bool {
	isRow := func(row guessedRow) bool { return row.startsWithCode() && row.filled > 1 }
	topFits := isRow(g.top) || g.hasHeadings
	return topFits && g.mostRows(isRow)
}

// hasCodes is true for rows such as "My parcel is late, 0.5".
func (g grid) hasCodes() bool {
	for column, cell := range g.top.cells {
		isRow := func(row guessedRow) bool { return g.fits(row) && code.MatchString(row.cells[column]) }
		topFits := code.MatchString(cell) || g.hasHeadings
		if topFits && g.mostRows(isRow) {
			return true
		}
	}
	return false
}

// hasTypedHeader is true for "Subject, Body" above sentences, and not for a list such as "Smith, Ann" and "Jones, Bo".
func (g grid) hasTypedHeader() bool {
	isRow := func(row guessedRow) bool { return g.fits(row) && slices.ContainsFunc(row.cells, isSentence) }
	return len(g.below)+1 >= manyRows && g.hasHeadings && g.mostRows(isRow)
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
	return len(classes) > 1 && len(classes) <= len(g.below) && isRow(g.top) && g.mostRows(isRow)
}

func isSentence(cell string) bool { return strings.Count(cell, " ") > 1 }
