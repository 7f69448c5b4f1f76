package normalize

import (
	"slices"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/aligned"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/ucd"
)

// form is one of Unicode's four normalization forms.
type form struct {
	table   *ucd.Table
	kinds   ucd.Class // of decomposition
	compose bool
}

// char is a character on its way through a form.
type char struct {
	r        rune
	consumed int32 // as aligned.Text.Realign counts
	order    uint8
}

func (f form) run(w *Work, dst, src *aligned.Text) error {
	f.rewrite(w, dst, src)
	return nil
}

// rewrite copies the characters that the form cannot change, and works on each stretch of the others
// together with the character before it.
func (f form) rewrite(w *Work, dst, src *aligned.Text) {
	affected := f.kinds | ucd.Combining
	if f.compose {
		affected |= ucd.Second
	}
	in := src.Bytes
	done := 0
	before := 0
	for i := 0; i < len(in); {
		if class, n := f.table.At(in, i); class&affected == 0 {
			before = i
			i += n
			continue
		}
		i = f.table.Skip(in, i, affected)
		dst.Copy(src, done, before)
		f.normalizeRun(w, dst, src.Slice(before, i))
		done = i
	}
	dst.Copy(src, done, len(in))
}

// normalizeRun decomposes a run of characters, sorts its marks, composes it if the form does, and appends it to dst.
func (f form) normalizeRun(w *Work, dst *aligned.Text, src aligned.Text) {
	chars := w.chars[:0]
	for i := 0; i < len(src.Bytes); {
		r, n := ucd.Decode(src.Bytes, i)
		i += n
		w.runes = f.table.AppendDecomposed(w.runes[:0], r, f.kinds)
		consumed := int32(1)
		for _, part := range w.runes {
			chars = append(chars, char{r: part, consumed: consumed, order: f.table.Order(part)})
			consumed = 0
		}
	}
	for start := 0; start < len(chars); start++ {
		end := start
		for end < len(chars) && chars[end].order != 0 {
			end++
		}
		sortMarks(chars[start:end])
		start = end
	}
	w.chars = chars
	if f.compose {
		chars = f.composed(chars)
	}
	w.consumed = w.consumed[:0]
	for _, c := range chars {
		dst.Bytes = utf8.AppendRune(dst.Bytes, c.r)
		w.consumed = append(w.consumed, c.consumed)
	}
	dst.Realign(&src, w.consumed)
}

// sortMarks sorts marks stably by their combining class. Long runs get a counting sort, so that the time stays linear.
func sortMarks(marks []char) {
	if len(marks) < 64 {
		slices.SortStableFunc(marks, func(a, b char) int { return int(a.order) - int(b.order) })
		return
	}
	var next [257]int
	for _, c := range marks {
		next[int(c.order)+1]++
	}
	for i := 1; i < len(next); i++ {
		next[i] += next[i-1]
	}
	for _, c := range slices.Clone(marks) {
		marks[next[c.order]] = c
		next[c.order]++
	}
}

// composed joins each starter with the characters after it that nothing blocks, in place.
func (f form) composed(chars []char) []char {
	out := chars[:0]
	starter := -1
	for _, c := range chars {
		last := len(out) - 1
		blocked := starter != last && out[last].order >= c.order // by a mark between the starter and c
		if starter >= 0 && !blocked {
			if r, ok := f.table.Compose(out[starter].r, c.r); ok {
				out[starter].r = r
				out[starter].consumed += c.consumed
				continue
			}
		}
		if c.order == 0 {
			starter = len(out)
		}
		out = append(out, c)
	}
	return out
}
