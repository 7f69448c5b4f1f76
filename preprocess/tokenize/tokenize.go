package tokenize

import (
	"context"
	"fmt"
	"sync"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
)

// Kind is the step kind tokenize.
var Kind = dag.Kind{
	Name: "tokenize",
	Doc:  "Turns `text`, and the optional `text_pair`, into a model's tokens. It gives " + tokenPortsDoc,
	New:  func() dag.Config { return &config{keys: defaultKeys(), Overflow: "truncate"} },
}

type config struct {
	keys
	Overflow   string `key:"overflow" enum:"truncate,refuse" doc:"What becomes of a row with too many tokens: it is cut, with a note under _rows, or it fails."`
	Cut        string `key:"cut" enum:"longest,text,text_pair" doc:"Which of a pair is cut. Left out, it is what the tokenizer's file says, or else the longest."`
	Keep       string `key:"keep" enum:"start,end" doc:"Which end of a text that is cut stays. Left out, it is what the tokenizer's file says, or else the start."`
	KeepSuffix string `key:"keep_suffix" doc:"The text that every row ends in, such as the end of a prompt's template. A row that is cut gets its tokens in place of the last ones."`
}

func (c *config) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	enc, err := c.newEncoder(ctx, site)
	if err != nil {
		return dag.Signature{}, err
	}
	if c.Cut != "" {
		enc.options.Cut = map[string]tokenizer.Cut{"text": tokenizer.CutFirst, "text_pair": tokenizer.CutSecond}[c.Cut]
	}
	if c.Keep != "" {
		enc.options.KeepEnd = c.Keep == "end"
	}
	s := &step{encoder: enc, refuse: c.Overflow == "refuse"}
	s.suffix, err = enc.suffixTokens(c.KeepSuffix)
	if err != nil {
		return dag.Signature{}, err
	}
	return dag.Signature{
		Inputs:  textPorts(),
		Outputs: enc.ports(),
		Hooks:   dag.Hooks{ReadsMarks: true},
		Caching: dag.Caching{Salt: enc.salt},
		Open:    parallelRows(s.run).Open,
	}, nil
}

type step struct {
	*encoder
	refuse bool    // a row with too many tokens fails, and is not cut
	suffix []int32 // the ids that end a row that is cut
}

// maxPooledTokens is the size up to which an encoding's memory is kept for another row.
const maxPooledTokens = 1 << 14

var encodings = sync.Pool{New: func() any { return new(tokenizer.Encoding) }}

func (s *step) run(req *dag.Request, in dag.Row, out *dag.Row) (err error) {
	tokens, _ := encodings.Get().(*tokenizer.Encoding)
	defer func() {
		if cap(tokens.IDs) <= maxPooledTokens {
			encodings.Put(tokens)
		}
	}()
	options, err := s.optionsFor(in)
	if err != nil {
		return err
	}
	options.Offsets = req.Outputs[offsets] || req.Outputs[wordIDs]
	if err := req.Charge(scratchSize(in, options)); err != nil {
		return err
	}
	if pair := in.Values[1]; pair.Absent() {
		err = s.Encode(tokens, textOf(in.Values[0]), options)
	} else {
		err = s.EncodePair(tokens, textOf(in.Values[0]), textOf(pair), options)
	}
	if err != nil {
		return textError(in, err)
	}
	if tokens.Dropped > 0 {
		total := len(tokens.IDs) + tokens.Dropped
		if s.refuse {
			return dag.Errorf(dag.Invalid, "the text has %d tokens, and the limit is %d: send a shorter one",
				total, options.MaxLength)
		}
		restoreSuffix(tokens, s.suffix)
		message := fmt.Sprintf("cut from %d tokens to %d", total, len(tokens.IDs))
		out.Notes = append(out.Notes, dag.Note{Kind: dag.Truncated, Message: message})
	}
	s.fill(out.Values, req, tokens)
	return nil
}
