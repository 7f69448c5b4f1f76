package datafile

import (
	"regexp"
	"slices"
	"strings"
)

// heading is a name as people type it above a column: one word, or up to three with capitals.
var heading = regexp.MustCompile(`^([\pL\pN_#%.\-]*[\pL\pN_#%]|\p{Lu}\S*( [\p{Lu}\pN(]\S*){1,2})?$`)

// IsHeader reports whether a line can only be the top of a table that has one of some names as a column.
// The separator is empty if the line is one name alone.
func IsHeader(line string, names []string) (separator string, ok bool) {
	if stated, ok := statedSeparator(line); ok {
		return stated, true
	}
	folded := fold(line)
	if !slices.ContainsFunc(names, func(name string) bool { return strings.Contains(folded, fold(name)) }) {
		return "", false // prose need not be split
	}

	separator = findSeparator(line, names)
	cells := splitLine(line, separator)
	if separator == "" {
		return "", slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, cells[0]) })
	}
	if countNames(cells, names) == 0 {
		return "", false
	}
	isProse := func(cell string) bool { return !heading.MatchString(cell) && len(Find(names, cell)) == 0 }
	return separator, isTight(maskQuoted(line), separator) || !slices.ContainsFunc(cells, isProse)
}

// quotedText matches a quoted cell. The match runs to the end of the text if no mark closes the cell,
// as where a file's head ends inside a cell.
var quotedText = regexp.MustCompile(`(^|[\n,;\t| ])"([^"]|"")*("|$)`)

// maskQuoted hides the separators and line breaks that are in quotes.
func maskQuoted(text string) string {
	return quotedText.ReplaceAllStringFunc(text, func(match string) string {
		before, inside, _ := strings.Cut(match, `"`)
		return before + `"` + strings.Map(func(r rune) rune {
			if strings.ContainsRune("\n,;\t|", r) {
				return '_'
			}
			return r
		}, inside)
	})
}

// isTight reports whether no separator in a masked line has a space after it, as punctuation in prose would.
func isTight(line, separator string) bool {
	if separator == "\t" {
		return true
	}
	line = strings.ReplaceAll(line, `"`+separator+` "`, "")
	return !strings.Contains(line, separator+" ")
}
