package tokenize

import (
	"context"
	"math"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
	"github.com/tutti-gateway/tutti/tensor"
)

// WindowsKind is the step kind windows.
var WindowsKind = dag.Kind{
	Name: "windows",
	Doc: "Fans `text` out into windows of `max_length` tokens, so that none of it is cut. With the optional `text_pair`, " +
		"that is what is windowed, and every window repeats `text`, as a question beside its context. " +
		"A text with no tokens gives no window. Each window has `start` and `end` (code points of the whole text), " +
		"`text` (what lies between them), " + tokenPortsDoc + " Offsets count from the start of the whole text too.",
	New: func() dag.Config { return &windowsConfig{keys: defaultKeys()} },
}

type windowsConfig struct {
	keys
	Overlap int `key:"overlap" min:"0" doc:"How many tokens of the text each window shares with the one before. Transformers calls this the stride."`
}

// The outputs of a window, after its tokens.
const (
	windowStart = tokenPorts + iota
	windowEnd
	windowText
	windowPorts
)

// windowOverhead is about the bytes of a window beside its tokens.
const windowOverhead = 1 << 10

// WindowedPort implements dag.Windower.
func (*windowsConfig) WindowedPort() string { return "text" }

func (c *windowsConfig) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	enc, err := c.newEncoder(ctx, site)
	if err != nil {
		return dag.Signature{}, err
	}
	switch room := enc.options.MaxLength - enc.inserted; {
	case enc.options.MaxLength == 0:
		return dag.Signature{}, dag.KeyErrorf("max_length", "give the number of tokens in a window")
	case c.Overlap >= room:
		return dag.Signature{}, dag.KeyErrorf("overlap", "%d must be less than the %d tokens of text that a window holds", c.Overlap, room)
	}
	enc.options.Offsets = true
	s := &windowsStep{encoder: enc, overlap: c.Overlap}
	return dag.Signature{
		Inputs: textPorts(),
		Outputs: append(enc.ports(),
			dag.Port{Name: "start", Type: tensor.TypeOf(tensor.Int64)},
			dag.Port{Name: "end", Type: tensor.TypeOf(tensor.Int64)},
			dag.Port{Name: "text", Type: tensor.TypeOf(tensor.String)}),
		Flow:    dag.FanOut,
		Hooks:   dag.Hooks{ReadsMarks: true},
		Caching: dag.Caching{Salt: enc.salt},
		Open:    parallelRows(s.run).Open,
	}, nil
}

type windowsStep struct {
	*encoder
	overlap int
}

func (s *windowsStep) run(req *dag.Request, in dag.Row, out *dag.Row) error {
	options, err := s.optionsFor(in)
	if err != nil {
		return err
	}
	if err := req.Charge(scratchSize(in, options)); err != nil {
		return err
	}
	text := textOf(in.Values[0])
	sequence := int32(0)
	windows := s.Windows(text, s.overlap, options)
	if pair := in.Values[1]; !pair.Absent() {
		windows = s.PairWindows(text, textOf(pair), s.overlap, options)
		text = textOf(pair)
		sequence = 1
	}
	position := cursor{text: text}
	for tokens, err := range windows {
		if err != nil {
			return textError(in, err)
		}
		if len(out.Pieces) == dag.MaxPieces {
			return dag.Errorf(dag.TooLarge, "the text makes more than the limit of %d windows: send a shorter one",
				dag.MaxPieces)
		}
		if err := req.Charge(s.filledSize(req.Outputs, tokens) + windowOverhead); err != nil {
			return err
		}
		piece := make([]tensor.Tensor, windowPorts)
		span := extent(tokens, sequence)
		s.fill(piece, req, tokens)
		piece[windowStart] = tensor.Scalar(int64(span.Start))
		piece[windowEnd] = tensor.Scalar(int64(span.End))
		if req.Outputs[windowText] {
			start := position.seek(span.Start)
			piece[windowText] = tensor.Scalar(text[start:position.seek(span.End)])
		}
		out.Pieces = append(out.Pieces, piece)
	}
	return nil
}

// extent returns the range that the tokens of one sequence cover. The sequence must have a token in the encoding.
func extent(tokens *tokenizer.Encoding, sequence int32) tokenizer.Span {
	covered := tokenizer.Span{Start: math.MaxInt32}
	for i, span := range tokens.Offsets {
		if tokens.SequenceIDs[i] == sequence {
			covered = tokenizer.Span{Start: min(covered.Start, span.Start), End: max(covered.End, span.End)}
		}
	}
	return covered
}

// cursor turns positions in code points into byte offsets. It walks from its last position, so near ones are cheap.
type cursor struct {
	text string
	char int32 // the position in code points
	at   int   // the same in bytes
}

// seek returns the byte at which a code point starts.
func (c *cursor) seek(char int32) int {
	for ; c.char < char; c.char++ {
		_, n := utf8.DecodeRuneInString(c.text[c.at:])
		c.at += n
	}
	for ; c.char > char; c.char-- {
		_, n := utf8.DecodeLastRuneInString(c.text[:c.at])
		c.at -= n
	}
	return c.at
}
