package datafile

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// separators are the marks that spreadsheets put between cells, the likeliest first.
var separators = []string{",", ";", "\t", "|"}

// ErrSeparator is the error for a first row of data, such as a;1,5, that more than one separator splits.
var ErrSeparator = errors.New("there is no header to show the separator")

// statedSeparator reads the line sep=X, which Excel takes above a header.
func statedSeparator(line string) (separator string, ok bool) {
	separator, ok = strings.CutPrefix(line, "sep=")
	return separator, ok && len(separator) == 1
}

// findSeparator returns the separator under which a line has the most of some names, and then the most cells. The
// result is empty if no separator splits the line.
func findSeparator(line string, names []string) string {
	best := ""
	bestScore := []int{countNames(splitLine(line, ""), names), 1}
	for _, separator := range separators {
		cells := splitLine(line, separator)
		score := []int{countNames(cells, names), len(cells)}
		if !cutsQuotes(cells) && slices.Compare(score, bestScore) > 0 {
			best = separator
			bestScore = score
		}
	}
	return best
}

// checkSeparator refuses the first line of a table without a header if several separators split it.
func checkSeparator(line string, dialect Dialect) error {
	if !dialect.Headerless {
		return nil
	}
	var found []string
	for _, separator := range separators {
		if cells := splitLine(line, separator); len(cells) > 1 && !cutsQuotes(cells) {
			found = append(found, separator)
		}
	}
	if len(found) > 1 {
		return fmt.Errorf("%w, which may be any of %q", ErrSeparator, found)
	}
	return nil
}

// cutsQuotes reports whether a line was split inside a quoted cell, and so by the wrong separator.
func cutsQuotes(cells []string) bool {
	odd := 0
	for _, cell := range cells {
		odd += strings.Count(cell, `"`) % 2
	}
	return odd > 1
}

// countNames returns how many of names are among cells.
func countNames(cells, names []string) int {
	count := 0
	for _, name := range names {
		if len(Find(cells, name)) > 0 {
			count++
		}
	}
	return count
}

func splitLine(line, separator string) []string {
	return (&splitter{separator: separator}).split(line)
}
