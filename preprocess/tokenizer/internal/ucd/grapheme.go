package ucd

import (
	"sync"
	"unicode/utf8"
)

// role is what a code point does in a grapheme cluster.
type role uint16

const (
	alone      role = 1 << iota // a control character
	prepend                     // holds on to what follows
	attached                    // holds on to what came before
	extend                      // may stand between a picture and its joiner
	linker                      // a virama, which joins consonants
	inConjunct                  // may stand between joined consonants
	consonant
	picture
	takesVowel // Hangul
	takesTail  // Hangul
)

const joiner = 0x200D

// Graphemes finds extended grapheme clusters, except that it leaves the two halves of a flag apart.
// The difference cannot show in a charsmap, which treats clusters of six bytes or more character by character.
type Graphemes [utf8.MaxRune + 1]role

var graphemes Graphemes

// LoadGraphemes returns the table.
var LoadGraphemes = sync.OnceValue(func() *Graphemes {
	for name, fact := range map[string]role{
		"control": alone, "prepend": prepend, "attached": attached, "extend": extend, "linker": linker,
		"inconjunct": inConjunct, "consonant": consonant, "picture": picture, "takesvowel": takesVowel, "takestail": takesTail,
	} {
		setFact((*[len(graphemes)]role)(&graphemes), Named("g."+name), fact)
	}
	return &graphemes
})

// End returns the end of the cluster that starts at b[i]. The text must be valid UTF-8.
func (g *Graphemes) End(b []byte, i int) int {
	last, n := Decode(b, i)
	i += n
	if last == '\r' && i < len(b) && b[i] == '\n' {
		return i + 1
	}
	if g[last]&alone != 0 {
		return i
	}
	// open holds the sequences under way: a picture, a consonant, and a linker after that consonant.
	open := g[last] & (picture | consonant)
	for ; i < len(b); i += n {
		var r rune
		r, n = Decode(b, i)
		before := g[last]
		now := g[r]
		switch {
		case now&alone != 0:
			return i
		case now&attached != 0:
			continuesPicture := now&extend != 0 || r == joiner
			if last == joiner || !continuesPicture {
				open &^= picture
			}
			if now&inConjunct == 0 {
				open &^= consonant | linker
			} else if open&consonant != 0 {
				open |= now & linker
			}
		case before&prepend != 0,
			last == joiner && open&now&picture != 0,
			open&linker != 0 && now&consonant != 0,
			hangulJoins(before, now, isSyllable(r)):
			open = now & (picture | consonant)
		default:
			return i
		}
		last = r
	}
	return i
}

// hangulJoins reports whether two neighbouring Hangul characters belong to one syllable block.
func hangulJoins(before, now role, syllable bool) bool {
	const lead, vowel, tail = takesVowel, takesVowel | takesTail, takesTail
	switch kind := now & vowel; {
	case kind == 0:
		return false
	case syllable || kind == lead:
		return before&vowel == lead
	case kind == tail:
		return before&takesTail != 0
	}
	return before&takesVowel != 0
}
