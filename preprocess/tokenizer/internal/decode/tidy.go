package decode

import (
	"slices"
	"strings"
	"unicode"
)

// spacesToClean are what clean_up_tokenization_spaces of transformers replaces, in its order.
var spacesToClean = [][2]string{
	{" .", "."}, {" ?", "?"}, {" !", "!"}, {" ,", ","}, {" ' ", "'"},
	{" n't", "n't"}, {" 'm", "'m"}, {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"},
}

// WithCleanUp returns a chain that also removes the spaces before punctuation and English contractions.
func (ch *Chain) WithCleanUp() *Chain {
	longer := &Chain{factories: slices.Clone(ch.factories)}
	for _, pair := range spacesToClean {
		longer.factories = append(longer.factories, replaceInText(pair[0], pair[1]))
	}
	return longer
}

// WithWordEnds returns a chain that also turns each suffix into a space, and trims the text, as CLIP's tokenizer does.
func (ch *Chain) WithWordEnds(suffix string) *Chain {
	return &Chain{factories: append(slices.Clone(ch.factories), replaceInText(suffix, " "), trimText)}
}

// replaceInText replaces a string in the whole text, across tokens. It holds back an end that could become that string.
func replaceInText(old, replacement string) stageFactory {
	return func(_ *Stream, next func(string)) stage {
		pending := ""
		put := func(token string) {
			rest := pending + token
			for at := strings.Index(rest, old); at >= 0; at = strings.Index(rest, old) {
				next(rest[:at] + replacement)
				rest = rest[at+len(old):]
			}
			final := max(len(rest)-len(old), 0)
			for !strings.HasPrefix(old, rest[final:]) {
				final++
			}
			pending = rest[final:]
			next(rest[:final])
		}
		return stage{put: put, end: func() { next(pending) }}
	}
}

// trimText removes what Python takes for white space at both ends of the whole text.
func trimText(_ *Stream, next func(string)) stage {
	isSpace := func(r rune) bool {
		isSeparator := r >= 0x1C && r <= 0x1F
		return isSeparator || unicode.IsSpace(r)
	}
	var (
		pending []byte
		begun   bool
	)
	return stage{put: func(token string) {
		if !begun {
			token = strings.TrimLeftFunc(token, isSpace)
		}
		text := strings.TrimRightFunc(token, isSpace)
		if text != "" {
			next(string(pending) + text)
			pending = pending[:0]
			begun = true
		}
		pending = append(pending, token[len(text):]...)
	}}
}
