package textfile

import (
	"encoding/csv"
	"slices"
	"strings"
)

// Separators are those that spreadsheets put between the cells of a CSV file.
const Separators = ",;\t|"

// StatedSeparator reads the line sep=X, which Excel takes above a header.
func StatedSeparator(line string) (separator string, ok bool) {
	separator, ok = strings.CutPrefix(line, "sep=")
	return separator, ok && len(separator) == 1
}

// SplitHeader takes the separator under which a header has the most columns.
func SplitHeader(line, separators string) (separator rune, names []string) {
	separator, names = rune(separators[0]), []string{line}
	most := 0
	for _, tried := range separators {
		header := csv.NewReader(strings.NewReader(line))
		header.Comma, header.TrimLeadingSpace = tried, tried != '\t' && tried != ' '
		if cells, err := header.Read(); err == nil && len(cells) > most {
			separator, names, most = tried, cells, len(cells)
		}
	}
	return separator, names
}

// IndexName finds a name in a list as it is spelled or else in any case, and returns -1 if it is not there.
func IndexName(names []string, name string) int {
	if at := slices.Index(names, name); at >= 0 {
		return at
	}
	return slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}
