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
	r     rune
	takes int32 // as aligned.Text.Realign counts
	order uint8
}

func (f form) run(w *Work, dst, src *aligned.Text) error {
	f.rewrite(w, dst, src)
	return nil
}

// rewrite copies the characters that the form cannot change, and works on each stretch of the others
// together with the character before it.
func (f form) rewrite(w *Work, dst, src *aligned.Text) {
	touched := f.kinds | ucd.Combining
	if f.compose {
		touched |= ucd.Second
	}
	in := src.Bytes
	done := 0
	before := 0
	for i := 0; i < len(in); {
		if class, n := f.table.At(in, i); class&touched == 0 {
			before = i
			i = i + n
			continue
		}
		i = f.table.Skip(in, i, touched)
		dst.Copy(src, done, before)
		f.stretch(w, dst, src.Slice(before, i))
		done = i
	}
	dst.Copy(src, done, len(in))
}

func (f form) stretch(w *Work, dst *aligned.Text, src aligned.Text) {
	chars := w.chars[:0]
	for i := 0; i < len(src.Bytes); {
		r, n := ucd.Decode(src.Bytes, i)
		i += n
		w.runes = f.table.AppendDecomposed(w.runes[:0], r, f.kinds)
		takes := int32(1)
		for _, part := range w.runes {
			chars = append(chars, char{part, takes, f.table.Order(part)})
			takes = 0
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
	w.takes = w.takes[:0]
	for _, c := range chars {
		dst.Bytes = utf8.AppendRune(dst.Bytes, c.r)
		w.takes = append(w.takes, c.takes)
	}
	dst.Realign(&src, w.takes)
}

// sortMarks is stable, and linear on long runs.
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
		if last := len(out) - 1; starter >= 0 && (starter == last || out[last].order < c.order) {
			if r, ok := f.table.Compose(out[starter].r, c.r); ok {
				out[starter].r = r
				out[starter].takes += c.takes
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
