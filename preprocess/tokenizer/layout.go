package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/spec"
)

// maxInserted bounds the length of a template.
const maxInserted = 1024

// specialSlot is the text of a slot that holds a special token.
const specialSlot = -1

// slot is a special token, or the place of a text's tokens.
type slot struct {
	text   int32 // 0 for the first text, 1 for the second, or specialSlot
	id     int32
	typeID int32
}

func tokenSlot(id, typeID int32) slot { return slot{text: specialSlot, id: id, typeID: typeID} }

func textSlot(text, typeID int32) slot { return slot{text: text, typeID: typeID} }

// template is the order of the texts and special tokens in an encoding.
type template []slot

// layout is what the post-processors do: put special tokens around the texts, and trim spaces from offsets.
type layout struct {
	single, pair template
	// trims has an entry for each trimming of spaces from offsets, which says whether to keep one space at a text's start.
	trims []bool
}

func (l *layout) template(pair bool) template {
	if pair {
		return l.pair
	}
	return l.single
}

func (l *layout) clearTypeIDs() {
	for _, slots := range []template{l.single, l.pair} {
		for i := range slots {
			slots[i].typeID = 0
		}
	}
}

// inserted returns the number of special tokens.
func (t template) inserted() int {
	n := 0
	for _, s := range t {
		if s.text == specialSlot {
			n++
		}
	}
	return n
}

func bertLayout(cls, sep int32) layout {
	return layout{
		single: template{tokenSlot(cls, 0), textSlot(0, 0), tokenSlot(sep, 0)},
		pair:   template{tokenSlot(cls, 0), textSlot(0, 0), tokenSlot(sep, 0), textSlot(1, 1), tokenSlot(sep, 1)},
	}
}

func robertaLayout(cls, sep int32) layout {
	l := bertLayout(cls, sep)
	l.pair = template{tokenSlot(cls, 0), textSlot(0, 0), tokenSlot(sep, 0), tokenSlot(sep, 0), textSlot(1, 0), tokenSlot(sep, 0)}
	return l
}

func newLayout(root *spec.Component) (layout, error) {
	l := layout{single: template{textSlot(0, 0)}, pair: template{textSlot(0, 0), textSlot(1, 1)}}
	laidOut := false
	err := spec.Each("post_processor", root, "processors", func(c *spec.Component) error {
		next, err := readProcessor(c)
		if err != nil {
			return err
		}
		hasEffect := next.single != nil || next.trims != nil
		switch {
		case laidOut && hasEffect:
			return errors.New("adding special tokens or trimming offsets after special tokens were added is not implemented")
		case next.single != nil:
			l.single = next.single
			l.pair = next.pair
			laidOut = true
		}
		l.trims = append(l.trims, next.trims...)
		return nil
	})
	return l, err
}

// namedID is a token as ["[CLS]", 101].
type namedID int32

// UnmarshalJSON reads the id.
func (n *namedID) UnmarshalJSON(data []byte) error {
	var pair [2]jsontext.Value
	if err := json.Unmarshal(data, &pair); err != nil {
		return err
	}
	return json.Unmarshal(pair[1], (*int32)(n))
}

func readProcessor(c *spec.Component) (l layout, err error) {
	o := struct {
		CLS *namedID `json:"cls"`
		SEP *namedID `json:"sep"`
		spec.ByteLevel
	}{ByteLevel: spec.ByteLevel{AddPrefixSpace: true, TrimOffsets: c.Type != "BertProcessing"}}
	switch c.Type {
	case "TemplateProcessing":
		return readTemplates(c)
	case "ByteLevel":
		o.ByteLevel, err = c.ByteLevel()
	case "BertProcessing", "RobertaProcessing":
		err = c.Read(&o)
		if err != nil {
			return l, err
		}
		if o.CLS == nil || o.SEP == nil {
			return l, errors.New("cls or sep is missing")
		}
		l = bertLayout(int32(*o.CLS), int32(*o.SEP))
		if c.Type == "RobertaProcessing" {
			l = robertaLayout(int32(*o.CLS), int32(*o.SEP))
		}
	default:
		return l, spec.ErrUnknown
	}
	if o.TrimOffsets {
		l.trims = []bool{o.AddPrefixSpace}
	}
	return l, err
}

type templatePiece struct {
	Sequence, SpecialToken *struct {
		ID     string `json:"id"`
		TypeID uint16 `json:"type_id"`
	}
	// Version 2.0 of the format has these instead.
	Text   string  `json:"seq"`
	IDs    []int32 `json:"ids"`
	TypeID uint16  `json:"type_id"`
}

// flatten gives a piece of version 1.0 the form of 2.0.
func (p *templatePiece) flatten(special map[string]templateToken) error {
	forms := []bool{p.Sequence != nil, p.SpecialToken != nil, p.Text != "", p.IDs != nil}
	switch first := slices.Index(forms, true); {
	case first < 0 || slices.Contains(forms[first+1:], true):
		return errors.New(`a piece needs either "Sequence" or "SpecialToken", which version 2.0 calls "seq" and "ids"`)
	case p.Sequence != nil:
		p.Text = cmp.Or(p.Sequence.ID, "(none)")
		p.TypeID = p.Sequence.TypeID
	case p.SpecialToken != nil:
		token, ok := special[p.SpecialToken.ID]
		if !ok {
			return fmt.Errorf("the token %.40q is not in special_tokens", p.SpecialToken.ID)
		}
		p.IDs = token.IDs
		p.TypeID = p.SpecialToken.TypeID
	}
	return nil
}

type templateToken struct {
	ID     string   `json:"id"`
	IDs    []int32  `json:"ids"`
	Tokens []string `json:"tokens"`
}

func readTemplates(c *spec.Component) (l layout, err error) {
	var o struct {
		Single  []templatePiece          `json:"single"`
		Pair    []templatePiece          `json:"pair"`
		Special map[string]templateToken `json:"special_tokens"`
	}
	err = c.Read(&o)
	if err != nil {
		return l, err
	}
	l.single, err = readTemplate(o.Single, o.Special, "A")
	if err != nil {
		return l, fmt.Errorf("single: %w", err)
	}
	// Some files have a pair template that is only a placeholder. They still serve single texts.
	l.pair, err = readTemplate(o.Pair, o.Special, "AB")
	if errors.Is(err, errTexts) {
		l.pair = nil
		err = nil
	}
	return l, err
}

var errTexts = errors.New("a template that does not hold each text once is not implemented")

func readTemplate(pieces []templatePiece, special map[string]templateToken, texts string) (template, error) {
	var t template
	seen := ""
	for _, p := range pieces {
		if err := p.flatten(special); err != nil {
			return nil, err
		}
		switch p.Text {
		case "A", "B":
			seen += p.Text
			t = append(t, textSlot(int32(p.Text[0]-'A'), int32(p.TypeID)))
		case "":
			for _, id := range p.IDs {
				t = append(t, tokenSlot(id, int32(p.TypeID)))
			}
		default:
			return nil, fmt.Errorf("the sequence is %.20q, expected A or B", p.Text)
		}
		if len(t) > maxInserted {
			return nil, fmt.Errorf("it is longer than the limit of %d tokens", maxInserted)
		}
	}
	swapped := seen == "BA" && texts == "AB"
	if seen != texts && !swapped {
		return nil, errTexts
	}
	return t, nil
}

// span returns the offsets of a token. First says that the token is the first of its text in the encoding.
func (l *layout) span(origin tokenOrigin, first bool) (start, end int32) {
	start = origin.Start
	end = origin.End
	for _, keepsPrefixSpace := range l.trims {
		atStart := first || start == 0
		keepsSpace := keepsPrefixSpace && origin.lead == 1 && atStart
		if !keepsSpace {
			start = min(start+origin.lead, end)
		}
		if end >= origin.trail {
			end = max(end-origin.trail, start)
		}
	}
	return start, end
}
