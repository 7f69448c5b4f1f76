package decode

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/bytelevel"
)

// joinFragments joins the fragments of a token.
func joinFragments(_ *Stream, next func(string)) stage {
	var all strings.Builder
	return stage{
		put: func(fragment string) { all.WriteString(fragment) },
		end: func() { next(all.String()) },
	}
}

// byteLevel holds back the first bytes of a character until its last one comes.
func byteLevel(_ *Stream, next func(string)) stage {
	var pending, text []byte
	decoder := unicode.UTF8.NewDecoder()
	flush := func(atEnd bool) {
		text = slices.Grow(text[:0], 3*len(pending))[:3*len(pending)]
		written, read, _ := decoder.Transform(text, pending, atEnd) // its only error is an unfinished character
		pending = append(pending[:0], pending[read:]...)
		next(string(text[:written]))
	}
	put := func(token string) {
		pending = bytelevel.AppendBytes(pending, token)
		flush(false)
	}
	return stage{put: put, end: func() { flush(true) }}
}

// byteFallback holds back a whole run of tokens such as <0xE4>, because one bad byte spoils all of it.
func byteFallback(_ *Stream, next func(string)) stage {
	var run []byte
	flush := func() {
		if !utf8.Valid(run) {
			for range run {
				next(string(utf8.RuneError))
			}
		} else if len(run) > 0 {
			next(string(run))
		}
		run = run[:0]
	}
	put := func(token string) {
		if len(token) == len("<0xFF>") && token[:3] == "<0x" && token[5] == '>' {
			if b, err := strconv.ParseUint(token[3:5], 16, 8); err == nil {
				run = append(run, byte(b))
				return
			}
		}
		flush()
		next(token)
	}
	return stage{put: put, end: flush}
}

// endOfWord makes a suffix a space, except in the last token.
func endOfWord(suffix string) stageFactory {
	return func(_ *Stream, next func(string)) stage {
		last := ""
		holding := false
		flush := func(gap string) {
			if holding {
				next(strings.ReplaceAll(last, suffix, gap))
			}
		}
		put := func(token string) {
			flush(" ")
			last = token
			holding = true
		}
		return stage{put: put, end: func() { flush("") }}
	}
}

// cleanUp closes the gaps before English punctuation, within one token.
func cleanUp(token string) string {
	for _, rule := range [...][2]string{
		{" .", "."}, {" ?", "?"}, {" !", "!"}, {" ,", ","}, {" ' ", "'"}, {" n't", "n't"},
		{" 'm", "'m"}, {" do not", " don't"}, {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"},
	} {
		token = strings.ReplaceAll(token, rule[0], rule[1])
	}
	return token
}

// ctc drops repeats and blanks from the output of a speech model.
type ctc struct {
	Pad       string `json:"pad_token"`
	Delimiter string `json:"word_delimiter_token"`
	Cleanup   bool   `json:"cleanup"`
}

func (c ctc) start(_ *Stream, next func(string)) stage {
	last := ""
	first := true
	return stage{put: func(token string) {
		if token == last && !first {
			return
		}
		last = token
		first = false
		token = strings.ReplaceAll(token, c.Pad, "")
		if c.Cleanup {
			token = strings.ReplaceAll(cleanUp(token), c.Delimiter, " ")
		}
		if token != "" {
			next(token)
		}
	}}
}

// strip removes a character from the ends of a token: up to Start times at its start, and Stop times at its end.
type strip struct {
	Content string `json:"content"`
	Start   int    `json:"start"`
	Stop    int    `json:"stop"`
}

// trimStart strips the start of text. left counts the removals that remain, and is zero once other text has come.
func (s strip) trimStart(text string, left *int) string {
	for ; *left > 0 && strings.HasPrefix(text, s.Content); *left-- {
		text = text[len(s.Content):]
	}
	if text != "" {
		*left = 0
	}
	return text
}

func (s strip) trimEnd(text string) string {
	for i := 0; i < s.Stop && strings.HasSuffix(text, s.Content); i++ {
		text = text[:len(text)-len(s.Content)]
	}
	return text
}

// fragments strips one token that arrives in fragments.
func (s strip) fragments(_ *Stream, next func(string)) stage {
	left := s.Start
	pending := ""
	return stage{put: func(fragment string) {
		text := pending + s.trimStart(fragment, &left)
		kept := s.trimEnd(text)
		pending = text[len(kept):]
		next(kept)
	}}
}
