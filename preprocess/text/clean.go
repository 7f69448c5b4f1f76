package text

import (
	"context"
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
	"golang.org/x/text/unicode/norm"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/turn"
	"github.com/tutti-gateway/tutti/tensor"
)

// CleanKind is the step kind clean.
var CleanKind = dag.Kind{
	Name: "clean",
	Doc: "Tidies text. It takes `text` (a string or a list of them, at most 16 MiB) and gives `text`. " +
		"Its keys apply in the order in which they are listed here.",
	New: func() dag.Config { return &cleaner{Trim: true} },
}

type cleaner struct {
	StripHTML    bool   `key:"strip_html" doc:"Removes tags, comments, scripts and styles, and decodes entities. Paragraphs and other blocks are parted by a line end."`
	LineEnds     bool   `key:"unify_line_ends" doc:"Turns CR LF, CR and Unicode's line and paragraph separators into LF."`
	StripControl bool   `key:"strip_control" doc:"Removes control and invisible format characters. White space stays, and so do the joiners that emoji and Persian need."`
	Normalize    string `key:"normalize" enum:"nfc,nfd,nfkc,nfkd" doc:"The Unicode normal form. A run of more than 30 combining marks is broken by U+034F."`
	Case         string `key:"case" enum:"lower,upper,fold" doc:"Changes the case, for no one language. fold is for comparing, and makes ss of ß."`
	StripAccents bool   `key:"strip_accents" doc:"Removes all nonspacing marks, as BERT does: é becomes e. Scripts such as Thai and Devanagari lose vowels too."`
	Collapse     bool   `key:"collapse_whitespace" doc:"Turns each run of white space, line ends included, into one space."`
	Trim         bool   `key:"trim" doc:"Removes white space at both ends."`
	MaxChars     int    `key:"max_chars" min:"1" doc:"Cuts the text after this many code points, and says so under _rows."`

	passes []func(string) string // the keys that act all along a text, and not at its ends
}

// longText is the size above which a row's turn is checked after each pass over a text.
const longText = 1 << 10

var (
	forms    = map[string]norm.Form{"": norm.NFC, "nfc": norm.NFC, "nfd": norm.NFD, "nfkc": norm.NFKC, "nfkd": norm.NFKD}
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u0085", "\n", "\u2028", "\n", "\u2029", "\n")
)

func (c *cleaner) Check(context.Context, *dag.Site) (dag.Signature, error) {
	c.choosePasses()
	ports := func(t tensor.Type) []dag.Port {
		t.DType = tensor.String
		return []dag.Port{{Name: "text", Type: t}}
	}
	return dag.Signature{
		Inputs:  ports(tensor.AnyShape(tensor.String)),
		Outputs: ports(tensor.AnyShape(tensor.String)),
		Bind:    func(inputs []dag.Port) ([]dag.Port, error) { return ports(inputs[0].Type), nil },
		Open:    dag.PerLongRow(c.run).Open,
	}, nil
}

func (c *cleaner) run(t *turn.Turn, _ *dag.Request, in dag.Row, out *dag.Row) error {
	given := in.Values[0]
	if given.Size() > maxText {
		return errTooLong
	}
	texts := make([]string, given.Len())
	truncated := false
	for i, text := range tensor.Values[string](given) {
		text, err := c.clean(t, text, given.Size() > longText)
		if err != nil {
			return err
		}
		texts[i] = c.truncate(text)
		truncated = truncated || len(texts[i]) < len(text)
	}
	if truncated {
		out.Notes = []dag.Note{{Kind: dag.Truncated, Message: fmt.Sprintf("the text was cut to %d characters", c.MaxChars)}}
	}
	out.Values[0] = tensor.New(texts, given.Shape()...)
	if given.Marked() {
		out.Values[0] = c.keepMarks(given, out.Values[0])
	}
	return nil
}

// keepMarks returns the cleaned texts with the marks of the given ones, or unmarked if any text's cannot be traced.
func (c *cleaner) keepMarks(given, cleaned tensor.Tensor) tensor.Tensor {
	all := make([]*tensor.Marks, given.Len())
	for i, text := range tensor.Values[string](given) {
		if given.Marks(i) == nil {
			continue
		}
		all[i] = c.traceMarks(text, given.Marks(i), tensor.Values[string](cleaned)[i])
		if all[i] == nil {
			return cleaned
		}
	}
	return cleaned.WithMarks(all...)
}

// traceMarks returns the marks of a cleaned text. It cleans the template's parts and the text between them separately,
// to see where each ends up. If they do not join to the cleaned text, as when a tag spans two parts, it returns nil.
func (c *cleaner) traceMarks(text string, given *tensor.Marks, cleaned string) *tensor.Marks {
	var (
		joined strings.Builder
		parts  markBuilder
	)
	write := func(part string) {
		part = c.rewrite(part)
		if c.Collapse && strings.HasSuffix(joined.String(), " ") {
			part = strings.TrimPrefix(part, " ")
		}
		joined.WriteString(part)
	}
	done := 0
	for _, own := range given.Own {
		write(text[done:own[0]])
		at := joined.Len()
		write(text[own[0]:own[1]])
		parts.addOwn(at, joined.Len()-at)
		done = own[1]
	}
	write(text[done:])

	rest := joined.String()
	if c.Trim {
		rest = strings.TrimLeftFunc(rest, unicode.IsSpace)
	}
	if !strings.HasPrefix(rest, cleaned) {
		return nil
	}
	trimmed := joined.Len() - len(rest)
	kept := derivedMarks(given)
	kept.addCopy(0, &parts.marks, trimmed, trimmed+len(cleaned))
	return &kept.marks
}

func (c *cleaner) clean(t *turn.Turn, text string, long bool) (string, error) {
	for _, pass := range c.passes {
		text = pass(text)
		if !long {
			continue
		}
		if err := t.Check(); err != nil {
			return "", err
		}
	}
	if c.Trim {
		text = strings.TrimSpace(text)
	}
	return text, nil
}

// rewrite applies the passes to a part of a text.
func (c *cleaner) rewrite(text string) string {
	for _, pass := range c.passes {
		text = pass(text)
	}
	return text
}

// choosePasses fills c.passes.
func (c *cleaner) choosePasses() {
	c.passes = nil
	add := func(wanted bool, passes ...func(string) string) {
		if wanted {
			c.passes = append(c.passes, passes...)
		}
	}
	add(c.StripHTML, stripHTML)
	add(c.LineEnds, lineEnds.Replace)
	add(c.StripControl, remover(isControl))
	add(c.Normalize != "", forms[c.Normalize].String)
	// A Caser has state, so calls cannot share one.
	add(c.Case == "lower", func(text string) string { return cases.Lower(language.Und).String(text) })
	add(c.Case == "upper", func(text string) string { return cases.Upper(language.Und).String(text) })
	add(c.Case == "fold", func(text string) string { return cases.Fold().String(text) })
	add(c.StripAccents, norm.NFD.String, remover(isAccent), forms[c.Normalize].String) // NFD takes Hangul apart too
	add(c.Collapse, collapse)
}

func (c *cleaner) truncate(text string) string {
	if c.MaxChars == 0 {
		return text
	}
	count := 0
	for at := range text {
		count++
		if count > c.MaxChars {
			return text[:at]
		}
	}
	return text
}

func isControl(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Cf) && !unicode.In(r, unicode.White_Space, unicode.Join_Control)
}

func isAccent(r rune) bool { return unicode.Is(unicode.Mn, r) }

// remover returns a pass that removes some characters.
func remover(unwanted func(rune) bool) func(string) string {
	keep := func(r rune) rune {
		if unwanted(r) {
			return -1
		}
		return r
	}
	return func(text string) string { return strings.Map(keep, text) }
}

func collapse(text string) string {
	var out strings.Builder
	out.Grow(len(text))
	inSpace := false
	for _, r := range text {
		wasSpace := inSpace
		inSpace = unicode.IsSpace(r)
		if !inSpace {
			out.WriteRune(r)
		} else if !wasSpace {
			out.WriteByte(' ')
		}
	}
	return out.String()
}
