// Package ucd holds what the reference library knows about Unicode.
//
// Go's own tables change with the compiler, and would change token ids with them. These are fixed,
// and each is unpacked when it is first needed.
package ucd

import (
	_ "embed"
	"iter"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

//go:generate ../../../../.venv/bin/python generate.py
//go:generate ../../../../.venv/bin/python generate_newer.py

//go:embed tables.txt
var tables string

//go:embed newer.txt
var newerTables string

var rows = sync.OnceValue(func() map[string]string {
	rows := map[string]string{}
	for _, file := range []string{tables, newerTables} {
		for line := range strings.Lines(file) {
			name, row, _ := strings.Cut(strings.TrimSpace(line), " ")
			rows[name] = row
		}
	}
	return rows
})

func hex(s string) rune {
	n, err := strconv.ParseInt(s, 16, 32)
	if err != nil {
		panic("bug: tables.txt is damaged: " + err.Error())
	}
	return rune(n)
}

// Named returns a set of tables.txt, or nil if there is none of that name.
func Named(name string) Set {
	var set Set
	for field := range strings.FieldsSeq(rows()[name]) {
		lo, hi, isRange := strings.Cut(field, "-")
		if !isRange {
			hi = lo
		}
		set = append(set, Range{hex(lo), hex(hi)})
	}
	return set
}

// Property returns the set that a pattern spells \p{name}, or nil if it is not known.
func Property(name string) Set {
	name = "p." + strings.ToLower(name)
	if len(name) != len("p.l") {
		return Named(name)
	}
	var parts [][]Range
	for row := range rows() {
		if len(row) == len("p.lu") && strings.HasPrefix(row, name) {
			parts = append(parts, Named(row))
		}
	}
	return Union(parts...)
}

// sequences yields the lists of code points in a row of tables.txt.
func sequences(name string) iter.Seq[[]rune] {
	return func(yield func([]rune) bool) {
		row := rows()[name]
		all := make([]rune, 0, strings.Count(row, ",")+strings.Count(row, " ")+1)
		for field := range strings.FieldsSeq(row) {
			start := len(all)
			for code := range strings.SplitSeq(field, ",") {
				all = append(all, hex(code))
			}
			if !yield(all[start:len(all):len(all)]) {
				return
			}
		}
	}
}

// Class is a set of facts about one code point.
type Class uint16

// The facts. The reference takes them from different versions of Unicode.
const (
	Space       Class = 1 << iota // white space
	Letter                        // \p{L} in a pattern
	Number                        // \p{N} in a pattern
	Numeric                       // a digit to the Digits pre-tokenizer
	Punctuation                   // with the ASCII symbols
	Word                          // part of a word, to the Whitespace pre-tokenizer and to added tokens
	Control                       // removed by BERT's clean-up
	Ideograph                     // set apart by BERT
	Accent                        // removed by BERT's strip_accents
	Mark                          // removed by StripAccents
	Upper                         // changed by lower-casing
	Canonical                     // has a canonical decomposition
	Compatible                    // has a compatibility decomposition that differs from the canonical one
	Combining                     // has a combining class other than zero
	Second                        // may compose with a character before it
)

// Table answers questions about code points. It is immutable.
type Table struct {
	classes                      *[utf8.MaxRune + 1]Class
	lower, canonical, compatible map[rune][]rune
	order                        map[rune]uint8
	composed                     map[[2]rune]rune
}

// The classes are static, so that the pages of unassigned planes are never touched.
var olderClasses, newerClasses [utf8.MaxRune + 1]Class

func setFact[T ~uint16](table *[utf8.MaxRune + 1]T, set Set, fact T) {
	for _, r := range set {
		for c := r.Lo; c <= r.Hi; c++ {
			table[c] |= fact
		}
	}
}

// Load returns the table.
var Load = sync.OnceValue(func() *Table {
	t := newTable(&olderClasses, "")
	t.addMappings("")
	return t
})

// LoadNewer returns the table of release 1 of the reference, whose cases, normalization forms, digits and punctuation are newer.
var LoadNewer = sync.OnceValue(func() *Table {
	t := newTable(&newerClasses, "newer.")
	t.addMappings("")
	t.addMappings("newer.")
	return t
})

// newTable returns a table without mappings. The prefix chooses among the sets that the releases differ in.
func newTable(classes *[utf8.MaxRune + 1]Class, prefix string) *Table {
	for name, fact := range map[string]Class{
		"space": Space, prefix + "numeric": Numeric, prefix + "punctuation": Punctuation, "word": Word,
		"control": Control, "ideograph": Ideograph, "accent": Accent, "mark": Mark,
	} {
		setFact(classes, Named(name), fact)
	}
	setFact(classes, Property("L"), Letter)
	setFact(classes, Property("N"), Number)
	setFact(classes, Set{{firstSyllable, lastSyllable}}, Canonical)
	setFact(classes, Set{{firstVowel, firstVowel + vowels - 1}, {noTail + 1, noTail + tails - 1}}, Second)

	return &Table{classes: classes, order: map[rune]uint8{}, composed: map[[2]rune]rune{}}
}

// withMapping adds a row of mappings to m, which may be nil, and gives a fact to each character that they change.
func (t *Table) withMapping(m map[rune][]rune, name string, fact Class) map[rune][]rune {
	if m == nil {
		m = make(map[rune][]rune, strings.Count(rows()[name], " ")+1)
	}
	for s := range sequences(name) {
		m[s[0]] = s[1:]
		t.classes[s[0]] |= fact
	}
	return m
}

// addMappings adds the rows of lower case and of the normalization forms whose names have a prefix.
func (t *Table) addMappings(prefix string) {
	t.lower = t.withMapping(t.lower, prefix+"lower", Upper)
	t.canonical = t.withMapping(t.canonical, prefix+"canonical", Canonical)
	t.compatible = t.withMapping(t.compatible, prefix+"compatible", Compatible)
	for s := range sequences(prefix + "composed") {
		t.composed[[2]rune{s[0], s[1]}] = s[2]
		t.classes[s[1]] |= Second
	}
	order := uint8(0)
	for group := range sequences(prefix + "combining") {
		order++
		for _, r := range group {
			t.order[r] = order
			t.classes[r] |= Combining
		}
	}
}

// Class returns the facts about r.
func (t *Table) Class(r rune) Class { return t.classes[r] }

// At returns the facts about the character at b[i], and its length. The text must be valid UTF-8.
func (t *Table) At(b []byte, i int) (Class, int) {
	r, n := Decode(b, i)
	return t.classes[r], n
}

// FirstBytes returns the bytes that a character with one of the facts may start with.
func (t *Table) FirstBytes(facts Class) *[256]bool {
	var starts [256]bool
	var text [utf8.UTFMax]byte
	for r, class := range t.classes[:1<<16] {
		if class&facts != 0 {
			utf8.EncodeRune(text[:], rune(r))
			starts[text[0]] = true
		}
	}
	for b := 0xF0; b < len(starts); b++ { // The other planes are too rare to be worth reading.
		starts[b] = true
	}
	return &starts
}

// Skip returns the end of the run, from b[i] on, of characters that have one of the facts.
func (t *Table) Skip(b []byte, i int, facts Class) int { return t.skipRun(b, i, facts, true) }

// SkipOthers returns the end of the run, from b[i] on, of characters that have none of the facts.
func (t *Table) SkipOthers(b []byte, i int, facts Class) int { return t.skipRun(b, i, facts, false) }

// skipRun is Skip or SkipOthers. It decodes one and two bytes in place, since Decode would make a call for the second.
func (t *Table) skipRun(b []byte, i int, facts Class, having bool) int {
	classes := t.classes
	for i < len(b) {
		r := rune(b[i])
		n := 1
		if r >= 0xE0 {
			r, n = decodeWide(b, i)
		} else if r >= utf8.RuneSelf {
			r = r&0x1F<<6 | rune(b[i+1]&0x3F)
			n = 2
		}
		if has := classes[r]&facts != 0; has != having {
			break
		}
		i += n
	}
	return i
}

// SkipBack returns the start of the run, at the end of b[start:end], of characters that have one of the facts.
func (t *Table) SkipBack(b []byte, start, end int, facts Class) int {
	for end > start {
		r, n := utf8.DecodeLastRune(b[start:end])
		if t.classes[r]&facts == 0 {
			break
		}
		end -= n
	}
	return end
}

// Decode returns the character at b[i], and its length. The text must be valid UTF-8.
func Decode(b []byte, i int) (rune, int) {
	if c := b[i]; c < utf8.RuneSelf {
		return rune(c), 1
	}
	return decodeWide(b, i)
}

func decodeWide(b []byte, i int) (rune, int) {
	c := rune(b[i])
	second := rune(b[i+1] & 0x3F)
	switch {
	case c < 0xE0:
		return c&0x1F<<6 | second, 2
	case c < 0xF0:
		return c&0x0F<<12 | second<<6 | rune(b[i+2]&0x3F), 3
	}
	return c&0x07<<18 | second<<12 | rune(b[i+2]&0x3F)<<6 | rune(b[i+3]&0x3F), 4
}

// Lower returns the lower case of a character of the class Upper. It does not depend on its neighbours.
func (t *Table) Lower(r rune) []rune { return t.lower[r] }

// The arithmetic of Hangul syllables.
const (
	firstSyllable = 0xAC00
	lastSyllable  = 0xD7A3
	firstLead     = 0x1100
	firstVowel    = 0x1161
	noTail        = 0x11A7 // one before the first tail
	leads         = 19
	vowels        = 21
	tails         = 28
)

func isSyllable(r rune) bool { return firstSyllable <= r && r <= lastSyllable }

// AppendDecomposed appends the full decomposition of r. Kinds holds Canonical, Compatible, both or neither.
func (t *Table) AppendDecomposed(dst []rune, r rune, kinds Class) []rune {
	switch class := t.classes[r] & kinds; {
	case class == 0:
		return append(dst, r)
	case class&Compatible != 0:
		return append(dst, t.compatible[r]...)
	case !isSyllable(r):
		return append(dst, t.canonical[r]...)
	}
	n := r - firstSyllable
	dst = append(dst, firstLead+n/(vowels*tails), firstVowel+n/tails%vowels)
	if n%tails != 0 {
		dst = append(dst, noTail+n%tails)
	}
	return dst
}

// Order returns a number that sorts as the combining class of r does. It is zero for a starter.
func (t *Table) Order(r rune) uint8 {
	if t.classes[r]&Combining == 0 {
		return 0
	}
	return t.order[r]
}

// Compose returns the character that a and b compose to, if there is one.
func (t *Table) Compose(a, b rune) (rune, bool) {
	switch {
	case t.classes[b]&Second == 0:
		return 0, false
	case firstLead <= a && a < firstLead+leads && firstVowel <= b && b < firstVowel+vowels:
		return firstSyllable + ((a-firstLead)*vowels+b-firstVowel)*tails, true
	case isSyllable(a) && (a-firstSyllable)%tails == 0 && noTail < b && b < noTail+tails:
		return a + b - noTail, true
	}
	r, ok := t.composed[[2]rune{a, b}]
	return r, ok
}
