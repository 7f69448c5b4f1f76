// Package decode turns tokens into text, as the decoders of a tokenizer.json do.
//
// Every decoder works token by token, and holds back only what a later token could change.
// So text that is decoded in chunks equals text that is decoded at once.
package decode

import (
	"fmt"
	"strings"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/aligned"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/regex"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/spec"
)

// A stage takes tokens one by one through put, and passes its own on. end, which may be nil, flushes what is pending.
type stage struct {
	put func(token string)
	end func()
}

// A stageFactory returns a stage with fresh state.
type stageFactory func(s *Stream, next func(token string)) stage

// Chain is a list of decoders. It is immutable.
type Chain struct {
	factories []stageFactory
	// fused says that the tokens so far have become one, which arrives in fragments.
	fused bool
}

// New builds the chain that a file describes. With no decoder, spaces go between the tokens.
func New(root *spec.Component) (*Chain, error) {
	chain := &Chain{}
	if root == nil {
		chain.addRewrite(func(_ *Stream, token string, first bool) string { return spaced(token, first) })
	}
	return chain, spec.Each("decoder", root, "decoders", chain.addComponent)
}

func spaced(token string, first bool) string {
	if first {
		return token
	}
	return " " + token
}

// addStage adds a stage that needs whole tokens, so fragments are joined before it.
func (ch *Chain) addStage(start stageFactory) {
	if ch.fused {
		ch.factories = append(ch.factories, joinFragments)
	}
	ch.factories = append(ch.factories, start)
	ch.fused = false
}

// addRewrite adds a stage that rewrites each token on its own.
func (ch *Chain) addRewrite(rewrite func(s *Stream, token string, first bool) string) {
	ch.addStage(func(s *Stream, next func(string)) stage {
		first := true
		return stage{put: func(token string) {
			next(rewrite(s, token, first))
			first = false
		}}
	})
}

func (ch *Chain) addComponent(c *spec.Component) error {
	switch c.Type {
	case "WordPiece":
		o := struct {
			Prefix  string `json:"prefix"`
			Cleanup bool   `json:"cleanup"`
		}{"##", true}
		err := c.Read(&o)
		ch.wordPiece(o.Prefix, o.Cleanup)
		return err
	case "Metaspace":
		m, err := c.Metaspace()
		ch.addRewrite(func(_ *Stream, token string, first bool) string {
			if first && m.PrependScheme != "never" {
				return strings.ReplaceAll(token, m.Replacement, "")
			}
			return strings.ReplaceAll(token, m.Replacement, " ")
		})
		return err
	case "Replace":
		re, content, err := c.Replace()
		ch.addRewrite(func(s *Stream, token string, _ bool) string { return s.replace(token, re, content) })
		return err
	case "ByteLevel":
		_, err := c.ByteLevel()
		ch.addStage(byteLevel)
		ch.fused = true
		return err
	case "ByteFallback":
		ch.addStage(byteFallback)
		return c.None()
	case "Fuse":
		ch.fused = true
		return c.None()
	case "Strip":
		return ch.strip(c)
	case "BPEDecoder":
		o := struct {
			Suffix string `json:"suffix"`
		}{"</w>"}
		err := c.Read(&o)
		ch.addStage(endOfWord(o.Suffix))
		return err
	case "CTC":
		o := ctc{Pad: "<pad>", Delimiter: "|", Cleanup: true}
		err := c.Read(&o)
		ch.addStage(o.start)
		return err
	}
	return spec.ErrUnknown
}

func (ch *Chain) wordPiece(prefix string, clean bool) {
	ch.addRewrite(func(_ *Stream, token string, first bool) string {
		if rest, inner := strings.CutPrefix(token, prefix); inner && !first {
			token = rest
		} else {
			token = spaced(token, first)
		}
		if clean {
			return cleanUp(token)
		}
		return token
	})
}

// maxStrip bounds the text that a Strip decoder holds back.
const maxStrip = 1024

func (ch *Chain) strip(c *spec.Component) error {
	var o strip
	if err := c.Read(&o); err != nil {
		return err
	}
	if min(o.Start, o.Stop) < 0 || o.Stop > maxStrip {
		return fmt.Errorf("start is %d and stop is %d, expected 0 to %d", o.Start, o.Stop, maxStrip)
	}
	if ch.fused {
		ch.factories = append(ch.factories, o.fragments)
	} else {
		ch.addRewrite(func(_ *Stream, token string, _ bool) string { return o.trimEnd(o.trimStart(token, new(o.Start))) })
	}
	_, err := spec.Char("content", o.Content)
	return err
}

// Stream is one run of a chain.
type Stream struct {
	put     func(token string)
	ends    []func() // from the last stage to the first
	text    []byte
	bytesIn int // of the tokens so far, which bounds what a stage may pass on
	err     error
	matcher regex.Matcher
	in, out aligned.Text
}

// Start begins a run. It links the stages from the last to the first, with a check on growth after each.
func (ch *Chain) Start() *Stream {
	s := &Stream{}
	s.put = func(token string) { s.text = append(s.text, token...) }
	for i := len(ch.factories) - 1; i >= 0; i-- {
		next := s.put
		passed := 0
		stage := ch.factories[i](s, func(token string) {
			passed += len(token)
			if passed > aligned.GrowthLimit(s.bytesIn) {
				s.err = aligned.ErrGrowth
			}
			if s.err == nil {
				next(token)
			}
		})
		s.put = stage.put
		if stage.end != nil {
			s.ends = append(s.ends, stage.end)
		}
	}
	return s
}

// Put gives the stream its next token.
func (s *Stream) Put(token string) {
	s.bytesIn += len(token) + 1
	s.put(token)
}

// End says that no token follows.
func (s *Stream) End() {
	for i := len(s.ends) - 1; i >= 0; i-- {
		s.ends[i]()
	}
	s.ends = nil
}

// Take returns the text that has become final since the last call.
func (s *Stream) Take() (string, error) {
	if s.err != nil {
		return "", s.err
	}
	text := string(s.text)
	s.text = s.text[:0]
	return text, nil
}

func (s *Stream) replace(token string, re *regex.Regex, content string) string {
	s.in.Set("", token, false)
	s.out.Reset(false)
	s.matcher.Allow(len(token))
	if err := s.matcher.Replace(&s.out, &s.in, re, content, aligned.GrowthLimit(len(token))); err != nil {
		s.err = err
	}
	return string(s.out.Bytes)
}
