package datafile

import (
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
	"golang.org/x/text/unicode/norm"
)

// SameName reports whether two names differ only in case and in how their words are joined, as Max Price and max_price do.
func SameName(a, b string) bool { return fold(a) == fold(b) }

// fold returns a name in lower case, without the marks that join or enclose its words.
// Exporters write such marks as underscores, so that "width (cm)" becomes width__cm_.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || strings.ContainsRune("_-./()[]", r) {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFKC.String(name))
}

// Find returns the positions of a name in a list: those where it is spelled exactly, or else those that have the SameName.
func Find(names []string, name string) []int {
	var found []int
	exact := slices.Contains(names, name)
	for i, other := range names {
		isSimilar := !exact && SameName(other, name)
		if other == name || isSimilar {
			found = append(found, i)
		}
	}
	return found
}

// shortestMisspelled keeps short names, which differ in one letter on purpose, from being taken for each other.
const shortestMisspelled = 5

// Misspelled reports whether name is probably meant as wanted: one letter differs, or a unit follows in brackets.
func Misspelled(name, wanted string) bool {
	if unit := strings.IndexAny(name, "(["); unit > 0 && SameName(name[:unit], wanted) {
		return true
	}
	const digits = "0123456789"
	name = fold(name)
	wanted = fold(wanted)
	if len(wanted) < shortestMisspelled || len(name) > 2*len(wanted) {
		return false
	}
	if strings.TrimRight(name, digits) == strings.TrimRight(wanted, digits) {
		return false // text1 and text2 are two names
	}
	return levenshtein.ComputeDistance(name, wanted) == 1
}
