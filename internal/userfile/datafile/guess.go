package datafile

import (
	"regexp"
	"strings"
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
	// Titles counts the lines above the table.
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

// isTable reports whether lines are a table under one separator. Lines below a title need more evidence, since any line
// of the head might begin a table by chance.
func isTable(lines []string, separator string, names []string, belowTitle bool) bool {
	if separator == "|" && isRule(lines[1]) {
		return !belowTitle && strings.Contains(lines[0], "|") // a Markdown document may have a table in it
	}
	g := newGrid(lines, separator)
	hasEnoughRows := !belowTitle || len(lines) > 2
	if g.hasNames(names) {
		return true
	}
	if hasEnoughRows && g.hasMachineHeader() {
		return true
	}

	var plain []string
	for _, line := range lines {
		plain = append(plain, punctuation.ReplaceAllString(line, " N "))
	}
	g = newGrid(plain, separator)
	if belowTitle {
		return separator == "\t" && len(lines) > 2 && g.isMachineWritten()
	}
	return g.isMachineWritten() || g.isNumbered() || g.hasCodes() || g.hasTypedHeader() || g.hasClasses()
}

// FirstLines returns up to count lines of a text that are not blank. A long line is cut short.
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
