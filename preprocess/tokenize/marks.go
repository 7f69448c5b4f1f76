package tokenize

import (
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
	"github.com/tutti-gateway/tutti/tensor"
)

// optionsFor returns the step's options for a row, which say what parts of its texts a template wrote.
func (enc *encoder) optionsFor(in dag.Row) (tokenizer.Options, error) {
	options := enc.options
	for i, value := range in.Values {
		marks := value.Marks(0)
		if marks == nil {
			continue
		}
		if err := enc.checkLost(in, textOf(value), marks); err != nil {
			return options, err
		}
		options.Templates[i] = &tokenizer.Template{Own: marks.Own}
	}
	return options, nil
}

// checkLost refuses a text with a control token that may be a template's or a caller's, since either guess could be
// wrong. Such a token is spelled both in a lost part of the template, and in the text outside the template's own parts.
func (enc *encoder) checkLost(in dag.Row, text string, marks *tensor.Marks) error {
	var written []int32
	for _, part := range marks.Lost {
		ids, err := enc.ControlTokens(part)
		if err != nil {
			return textError(in, err)
		}
		written = append(written, ids...)
	}
	if len(written) == 0 {
		return nil
	}
	done := 0
	atEnd := [2]int{len(text), len(text)} // an empty part, so that the text after the last one is looked at too
	for _, own := range append(slices.Clone(marks.Own), atEnd) {
		ids, err := enc.ControlTokens(text[done:own[0]])
		if err != nil {
			return textError(in, err)
		}
		if at := slices.IndexFunc(ids, func(id int32) bool { return slices.Contains(written, id) }); at >= 0 {
			token, _ := enc.Token(ids[at])
			return dag.Errorf(dag.Invalid,
				"the text has the control token %q, and after the step %q it is not known whether the template "+
					"wrote it or filled it in: move that step before the template", token, marks.LostAt)
		}
		done = own[1]
	}
	return nil
}
