package split

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/spec"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/ucd"
)

// NewVersion2 builds the chain of a file of version 2.0. Its piece normalizer rewrites the text between two added tokens,
// its pre-tokenizers only cut, and byteLevel is the model's option of that name.
func NewVersion2(pieceNormalizer, preTokenizer *spec.Component, byteLevel bool) (*Chain, error) {
	chain := &Chain{table: ucd.LoadNewer(), RawBytes: byteLevel}
	marker, err := chain.addPieceNormalizer(pieceNormalizer)
	if err != nil {
		return nil, fmt.Errorf("piece_normalizer %.60q: %w", pieceNormalizer.Type, err)
	}
	return chain, spec.Each("pre_tokenizer", preTokenizer, "pretokenizers", func(c *spec.Component) error {
		followsMarker := marker != nil && len(chain.stages) == 1 && !marker.splits
		switch {
		case c.Type == "Metaspace" || c.Type == "ByteLevel":
			return fmt.Errorf("in version 2.0 of the format, %w", spec.ErrUnknown)
		case followsMarker && cutsBefore(c, marker.Mark):
			marker.splits = true // saves a pass over the text
			return nil
		}
		return chain.addComponent(c)
	})
}

// addPieceNormalizer returns the marker, if the component is one.
func (ch *Chain) addPieceNormalizer(c *spec.Component) (*spaceMarker, error) {
	switch {
	case c == nil:
		return nil, nil
	case c.Type == "PrefixSpace":
		ch.stages = append(ch.stages, stage{cut: prefixSpace, rewrites: true})
		return nil, c.None()
	case c.Type != "Metaspace":
		return nil, spec.ErrUnknown
	}
	marker := &spaceMarker{}
	if err := c.Read(marker); err != nil {
		return nil, err
	}
	cut, known := map[string]cutFunc{"only_space": marker.markSpaces, "any_unicode": marker.markWords}[marker.Whitespace]
	switch {
	case !known:
		return nil, fmt.Errorf("whitespace_match is %.20q, expected only_space or any_unicode", marker.Whitespace)
	case !slices.Contains([]string{"always", "first", "never"}, marker.Prepend):
		return nil, fmt.Errorf("prepend is %.20q, expected always, first or never", marker.Prepend)
	}
	marker.mark = []byte(marker.Mark)
	ch.stages = append(ch.stages, stage{cut: cut, rewrites: true})
	_, err := spec.Char("replacement", marker.Mark)
	return marker, err
}

// cutsBefore reports whether a pre-tokenizer starts a word at each mark.
func cutsBefore(c *spec.Component, mark string) bool {
	var o splitOptions
	if c.Type != "Split" || c.Read(&o) != nil {
		return false
	}
	isMark := o.Pattern.Regex == nil && o.Pattern.String != nil && *o.Pattern.String == mark
	return isMark && o.Behavior == mergedWithNext && !o.Invert
}

// spaceMarker is Metaspace: it writes a mark for white space and before a text, and may start a word at each mark.
type spaceMarker struct {
	Mark       string `json:"replacement"`
	Prepend    string `json:"prepend"`
	Whitespace string `json:"whitespace_match"`

	mark   []byte
	splits bool
	// byOrigin tells the start of a text by the origins of its bytes, as version 1.0 does, and not by Work.OpensText.
	byOrigin bool
}

// prepends reports whether the text that starts at a byte of w.src gets a mark before it.
func (m *spaceMarker) prepends(w *Work, start int) bool {
	switch {
	case m.Prepend != "first":
		return m.Prepend == "always"
	case m.byOrigin:
		return w.src.Origins[start].Start == 0
	}
	return w.OpensText
}

// markSpaces writes a mark for each space.
func (m *spaceMarker) markSpaces(w *Work, start, end int) error {
	word := len(w.dst.Bytes)
	if markLen(w.src.Bytes[:end], start, m.mark) == 0 && m.prepends(w, start) {
		w.dst.Put(m.Mark, &w.src, start)
	}
	word = m.copyMarked(w, word, start, end)
	w.addWord(word, len(w.dst.Bytes))
	return nil
}

// markWords drops all white space, and writes a mark before each word that it stood before.
func (m *spaceMarker) markWords(w *Work, start, end int) error {
	table := ucd.Load()
	in := w.src.Bytes[:end]
	word := len(w.dst.Bytes)
	prepends := m.prepends(w, start)
	for i := table.Skip(in, start, ucd.Space); i < end; i = table.Skip(in, i, ucd.Space) {
		if prepends && !bytes.HasPrefix(in[i:], m.mark) {
			word = m.putMark(w, word, i)
		}
		stop := table.SkipOthers(in, skipLatin(in, i), ucd.Space)
		word = m.copyMarked(w, word, i, stop)
		i = stop
		prepends = true
	}
	w.addWord(word, len(w.dst.Bytes))
	return nil
}

// copyMarked copies a range of w.src with a mark for each space. Word is where the current word starts in w.dst, before and after.
func (m *spaceMarker) copyMarked(w *Work, word, start, end int) int {
	in := w.src.Bytes[:end]
	done := start
	for i := start; i < end; i++ {
		if n := markLen(in, i, m.mark); n > 0 {
			w.dst.Copy(&w.src, done, i)
			word = m.putMark(w, word, i)
			done = i + n
		}
	}
	w.dst.Copy(&w.src, done, end)
	return word
}

// putMark writes a mark that has the origin of a byte of w.src, and returns where the current word now starts.
func (m *spaceMarker) putMark(w *Work, word, origin int) int {
	if m.splits {
		w.addWord(word, len(w.dst.Bytes))
		word = len(w.dst.Bytes)
	}
	w.dst.Put(m.Mark, &w.src, origin)
	return word
}

// markLen returns the length of the space or the mark at in[i], or 0 if neither is there.
func markLen(in []byte, i int, mark []byte) int {
	if in[i] == ' ' {
		return 1
	}
	if in[i] == mark[0] && bytes.HasPrefix(in[i:], mark) {
		return len(mark)
	}
	return 0
}

func prefixSpace(w *Work, start, end int) error {
	from := len(w.dst.Bytes)
	if w.src.Bytes[start] != ' ' {
		w.dst.Put(" ", &w.src, start)
	}
	w.dst.Copy(&w.src, start, end)
	w.addWord(from, len(w.dst.Bytes))
	return nil
}
