package ucd

import (
	"cmp"
	"slices"
	"unicode/utf8"
)

// Range holds the code points from Lo to Hi, both included.
type Range struct{ Lo, Hi rune }

// Set is a list of ascending ranges that do not overlap.
type Set []Range

// Has reports whether r is in the set.
func (s Set) Has(r rune) bool {
	lo := 0
	hi := len(s)
	for lo < hi {
		if mid := (lo + hi) / 2; s[mid].Hi < r {
			lo = mid + 1
		} else {
			hi = mid
		}
	}
	return lo < len(s) && s[lo].Lo <= r
}

// Union returns the code points of ranges that may overlap and be in any order.
func Union(lists ...[]Range) Set {
	all := slices.Concat(lists...)
	slices.SortFunc(all, func(a, b Range) int { return cmp.Compare(a.Lo, b.Lo) })
	out := all[:0]
	for _, r := range all {
		if n := len(out) - 1; n >= 0 && r.Lo <= out[n].Hi+1 {
			out[n].Hi = max(out[n].Hi, r.Hi)
		} else {
			out = append(out, r)
		}
	}
	return out
}

// Not returns the code points that are not in the set.
func (s Set) Not() Set {
	var out Set
	next := rune(0)
	for _, r := range s {
		if r.Lo > next {
			out = append(out, Range{next, r.Lo - 1})
		}
		next = r.Hi + 1
	}
	if next <= utf8.MaxRune {
		out = append(out, Range{next, utf8.MaxRune})
	}
	return out
}
