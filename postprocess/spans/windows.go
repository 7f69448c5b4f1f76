package spans

import (
	"cmp"
	"slices"
	"unicode"

	"github.com/tutti-gateway/tutti/tensor"
)

// groupWindows returns the groups of all windows. Each piece has the step's inputs for one window. Where windows
// overlap, their groups may overlap too.
func (c *entitiesConfig) groupWindows(text []rune, pieces [][]tensor.Tensor) ([]group, error) {
	windows := make([][]token, len(pieces))
	for i, piece := range pieces {
		tokens, err := tokensOf(piece[2:], firstText, len(text), piece[0])
		if err != nil {
			return nil, err
		}
		windows[i] = tokens
	}
	for i := len(windows) - 1; i > 0; i-- { // backwards, since one word may fill several windows
		windows[i] = c.mendWords(text, windows[i-1], windows[i])
	}

	var all []group
	for i, tokens := range windows {
		groups, err := c.groupWords(text, tokens, pieces[i][0].Float32s())
		if err != nil {
			return nil, err
		}
		if len(all) > 0 && len(groups) > 0 {
			if joined, ok := joinAcrossWindows(text, all[len(all)-1], groups[0]); ok {
				all[len(all)-1] = joined
				groups = groups[1:]
			}
		}
		all = append(all, groups...)
	}
	return all, nil
}

// mendWords repairs the words that are cut at the edges of two neighbouring windows. It lengthens the last token of the
// earlier window to the end of its word, and returns the later window without the rest of a word that began before it.
func (c *entitiesConfig) mendWords(text []rune, earlier, later []token) []token {
	if len(earlier) == 0 || len(later) == 0 {
		return later
	}
	whole := later
	if before := countEndingBy(earlier, later[0].end-1); before > 0 {
		for len(whole) > 0 && !c.startsWord(text, earlier[before-1], whole[0]) {
			whole = whole[1:]
		}
	}
	last := &earlier[len(earlier)-1]
	for _, t := range later[countEndingBy(later, last.end):] {
		if c.startsWord(text, *last, t) || hasTextBetween(text, last.end, t.start) {
			break
		}
		last.end = t.end
	}
	return whole
}

// countEndingBy returns how many of the first tokens end at a position, or before it.
func countEndingBy(tokens []token, position int) int {
	count := 0
	for count < len(tokens) && tokens[count].end <= position {
		count++
	}
	return count
}

// joinAcrossWindows joins the last group of a window and the first of the next, if they are parts of one group that
// neither window saw whole.
func joinAcrossWindows(text []rune, earlier, later group) (_ group, ok bool) {
	if earlier.tag() != later.tag() || later.start() <= earlier.start() || later.end() <= earlier.end() {
		return nil, false
	}
	_, begins := later[0].tag()
	disjoint := later.start() >= earlier.end()
	startsAnother := begins || hasTextBetween(text, earlier.end(), later.start())
	if disjoint && startsAnother {
		return nil, false
	}
	unseen := slices.IndexFunc(later, func(w word) bool { return w.end > earlier.end() })
	return append(earlier, later[max(unseen, 0):]...), true
}

// hasTextBetween reports whether some text lies between two positions, as it does where a window was skipped.
func hasTextBetween(text []rune, from, to int) bool {
	isAlphanumeric := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	return from < to && slices.ContainsFunc(text[from:to], isAlphanumeric)
}

// overlaps reports whether an entity reaches into one that starts no earlier. A token of white space makes an empty entity, which
// overlaps only another at the same place.
func overlaps(earlier, later entity) bool {
	sameSpan := later.Start == earlier.Start && later.End == earlier.End
	return later.Start < earlier.End || sameSpan
}

// withoutOverlaps sorts entities by their start. Of those that overlap it keeps the longest, and then the likeliest.
func withoutOverlaps(found []entity) []entity {
	slices.SortStableFunc(found, func(a, b entity) int { return cmp.Compare(a.Start, b.Start) })
	kept := found[:0]
	for _, e := range found {
		if len(kept) == 0 || !overlaps(kept[len(kept)-1], e) {
			kept = append(kept, e)
			continue
		}
		last := &kept[len(kept)-1]
		if cmp.Or(cmp.Compare(e.End-e.Start, last.End-last.Start), cmp.Compare(e.Score, last.Score)) > 0 {
			*last = e
		}
	}
	return kept
}
