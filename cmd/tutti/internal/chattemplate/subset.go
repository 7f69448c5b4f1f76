package chattemplate

import (
	"regexp"
	"slices"
	"strings"
)

// The library computes some of Jinja differently, and says nothing. These are the parts in which it agrees.
var (
	knownFilters = strings.Fields(
		"count default first join last length list lower map rejectattr replace reverse safe selectattr string tojson trim upper")
	knownMethods = strings.Fields("endswith get items lower lstrip replace rstrip split startswith strip upper")
	knownTests   = strings.Fields("defined false mapping none string true undefined")
)

// These match a tag's code, in which each string is "".
var (
	filterName = regexp.MustCompile(`\|\s*(\w+)`)
	methodName = regexp.MustCompile(`\.(\w+)\s*\(`)
	testName   = regexp.MustCompile(`\bis\s+(?:not\s+)?(\w+)`)

	// alternation is the one use of % that is known to be on a number that is not negative.
	alternation = regexp.MustCompile(`\bloop\.index0?\s*%\s*\d+`)
	subscript   = regexp.MustCompile(`\[[^][]*\]`)
	clauseEnd   = regexp.MustCompile(`\b(?:and|or|if|else)\b|[(),]`)
	comparison  = regexp.MustCompile(`[=!<>]=|[<>]`)

	// lazyFilter gives a generator in Jinja, which is true even when it is empty. A consumer makes a list or a value of it.
	lazyFilter = regexp.MustCompile(`\|\s*(?:selectattr|rejectattr|map|reverse)\b`)
	consumer   = regexp.MustCompile(`\|\s*(?:first|list|join)\b`)

	// The library makes "" of none wherever it makes a string, and Jinja makes "None".
	makesString = regexp.MustCompile(`~|\|\s*(?:string|join|trim)\b`)
	mayBeNone   = regexp.MustCompile(`(?i)\b(?:none|tools|documents)\b|\.get\(\s*""\s*\)`)
	testOfNone  = regexp.MustCompile(`(?i)\bis\s+(?:not\s+)?none\b`)
)

// unknownForms go by what a refusal calls them.
var unknownForms = []struct {
	name    string
	pattern *regexp.Regexp
}{
	{"an operator *, / or %", regexp.MustCompile(`[*/%]`)},
	{"map with a filter", regexp.MustCompile(`\bmap\s*\(\s*[^a\s]`)},
	{"split with a count", regexp.MustCompile(`\.split\s*\([^()]*,`)},
	{"a test for several prefixes or suffixes", regexp.MustCompile(`with\s*\(\s*[(\[]`)},
}

// unknownPart names something in a tag's body that the library may get wrong, or returns "".
func unknownPart(body string) string {
	code := alternation.ReplaceAllString(literal.ReplaceAllString(body, `""`), "0")
	for _, names := range []struct {
		kind    string
		pattern *regexp.Regexp
		known   []string
	}{{"filter", filterName, knownFilters}, {"method", methodName, knownMethods}, {"test", testName, knownTests}} {
		for _, found := range names.pattern.FindAllStringSubmatch(code, -1) {
			if !slices.Contains(names.known, found[1]) {
				return "the " + names.kind + " " + found[1]
			}
		}
	}
	for _, form := range unknownForms {
		if form.pattern.MatchString(code) {
			return form.name
		}
	}

	isChain := func(clause string) bool { return len(comparison.FindAllString(clause, 2)) > 1 }
	afterLazy := lazyFilter.Split(code, -1)
	switch {
	case slices.ContainsFunc(clauseEnd.Split(subscript.ReplaceAllString(code, ""), -1), isChain):
		return "a chain of comparisons"
	case len(afterLazy) > 1 && !consumer.MatchString(afterLazy[len(afterLazy)-1]):
		return "a selection with no first, list or join after it"
	case makesString.MatchString(code) && mayBeNone.MatchString(testOfNone.ReplaceAllString(code, "")):
		return "a string that is made of none"
	}
	return ""
}
