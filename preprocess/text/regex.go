package text

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/turn"
	"github.com/tutti-gateway/tutti/tensor"
)

// RegexKind is the step kind regex.
var RegexKind = dag.Kind{
	Name: "regex",
	Doc: "Searches `text` (at most 16 MiB) with a regular expression. Its outputs depend on `mode`:\n\n" +
		"- `match` gives `matched` (bool): whether the pattern is found anywhere.\n" +
		"- `find` gives `match`: the first match, or its first group if the pattern has groups. Each named group is " +
		"an output too, and so is `matched`. What is not found is absent.\n" +
		"- `find_all` gives the list `matches`, and a list for each named group.\n" +
		"- `replace` gives `text`, with every match replaced.\n" +
		"- `split` gives the list `parts`: the text between the matches.",
	New: func() dag.Config { return &regex{Mode: "find"} },
}

type regex struct {
	Pattern string  `key:"pattern,required" doc:"In RE2 syntax, which has no look-around or back-references. \\w, \\d and \\b know only ASCII: \\pL is a letter of any script. (?i) ignores case."`
	Mode    string  `key:"mode" enum:"match,find,find_all,replace,split" doc:"What to do with the matches."`
	With    *string `key:"with" doc:"For replace: the new text, in which $1 or $name is a group and $$ is a dollar sign."`

	search *searcher
	groups []int // for find and find_all: the group that each output has
	with   []replacementPart
}

// replacementPart is some fixed text, and then the text of a group unless group is negative.
type replacementPart struct {
	fixed string
	group int
}

func (r *regex) Check(context.Context, *dag.Site) (_ dag.Signature, err error) {
	r.search, err = newSearcher(r.Pattern)
	if err != nil {
		return dag.Signature{}, dag.KeyErrorf("pattern", "%w (RE2 syntax has no look-around or back-references)", err)
	}
	if (r.With != nil) != (r.Mode == "replace") {
		return dag.Signature{}, dag.KeyErrorf("with", `this key and mode: replace go together (with: "" removes the matches)`)
	}
	outputs, err := r.prepareMode()
	return dag.Signature{
		Inputs:  []dag.Port{{Name: "text", Type: stringType}},
		Outputs: outputs,
		Open:    dag.PerLongRow(r.run).Open,
	}, err
}

// prepareMode fills what the mode needs of r.groups and r.with, and returns the mode's outputs.
func (r *regex) prepareMode() ([]dag.Port, error) {
	list := tensor.TypeOf(tensor.String, tensor.Variable)
	matched := dag.Port{Name: "matched", Type: tensor.TypeOf(tensor.Bool)}
	switch r.Mode {
	case "match":
		return []dag.Port{matched}, nil
	case "find":
		groups, err := r.groupPorts("match", stringType)
		return append(groups, matched), err
	case "find_all":
		return r.groupPorts("matches", list)
	case "replace":
		return []dag.Port{{Name: "text", Type: stringType}}, r.parseWith()
	default:
		return []dag.Port{{Name: "parts", Type: list}}, nil
	}
}

func (r *regex) run(t *turn.Turn, _ *dag.Request, in dag.Row, out *dag.Row) error {
	given := in.Values[0]
	if given.Size() > maxText {
		return errTooLong
	}
	text := tensor.Values[string](given)[0]
	switch r.Mode {
	case "match":
		matched, err := r.search.matches(t, text)
		out.Values[0] = tensor.Scalar(matched)
		return err
	case "find":
		return r.find(t, text, out.Values)
	case "find_all":
		return r.findAll(t, text, out.Values)
	case "replace":
		return r.replace(t, text, given.Marks(0), out.Values)
	default:
		return r.split(t, text, out.Values)
	}
}

// groupPorts returns the outputs of find or find_all: one named first, and one for each named group. It fills r.groups.
func (r *regex) groupPorts(first string, t tensor.Type) ([]dag.Port, error) {
	ports := []dag.Port{{Name: first, Type: t}}
	taken := []string{first, "matched"}
	r.groups = []int{min(1, r.search.NumSubexp())}
	for group, name := range r.search.SubexpNames() {
		if slices.Contains(taken, name) {
			return nil, dag.KeyErrorf("pattern", "the step already has an output %q: give the group another name", name)
		}
		if name != "" {
			ports = append(ports, dag.Port{Name: name, Type: t})
			r.groups = append(r.groups, group)
			taken = append(taken, name)
		}
	}
	return ports, nil
}

var groupReference = regexp.MustCompile(`\$(\$|\d+|\w+|\{\w+\})|\\(\d|g<)`)

// parseWith fills r.with. Unlike regexp's Expand, it takes $1st as $1 and "st", and refuses a group that is not there.
func (r *regex) parseWith() error {
	var faults []error
	with := *r.With
	consumed := 0
	r.with = nil
	for _, at := range groupReference.FindAllStringIndex(with, -1) {
		spelt := with[at[0]:at[1]]
		p := replacementPart{fixed: with[consumed:at[0]], group: -1}
		name := strings.Trim(spelt, "${}")
		switch number, err := strconv.Atoi(name); {
		case spelt == "$$":
			p.fixed += "$"
		case spelt[0] == '\\':
			faults = append(faults, dag.KeyErrorf("with", "a group is written as $1 or $name, not with a backslash"))
		case err == nil && number <= r.search.NumSubexp():
			p.group = number
		default:
			p.group = r.search.SubexpIndex(name)
			if p.group < 0 {
				faults = append(faults,
					dag.KeyErrorf("with", "the pattern has no group %s: for a dollar sign, write $$", spelt))
			}
		}
		r.with = append(r.with, p)
		consumed = at[1]
	}
	r.with = append(r.with, replacementPart{fixed: with[consumed:], group: -1})
	return errors.Join(faults...)
}

// groupText returns the text of a group, and whether the group took part in the match.
func groupText(text string, match []int, number int) (string, bool) {
	if match == nil || number < 0 || match[2*number] < 0 {
		return "", false
	}
	return text[match[2*number]:match[2*number+1]], true
}

func (r *regex) find(t *turn.Turn, text string, out []tensor.Tensor) error {
	match, err := r.search.find(t, text)
	for port, number := range r.groups {
		if found, ok := groupText(text, match, number); ok {
			out[port] = tensor.Scalar(found)
		}
	}
	out[len(r.groups)] = tensor.Scalar(match != nil)
	return err
}

func (r *regex) findAll(t *turn.Turn, text string, out []tensor.Tensor) error {
	matches, err := r.search.findAll(t, text)
	for port, number := range r.groups {
		found := make([]string, len(matches))
		for i, match := range matches {
			found[i], _ = groupText(text, match, number)
		}
		out[port] = tensor.Vector(found)
	}
	return err
}

// replace keeps the marks of what it copies from the text, so that a template's control tokens stay its own.
func (r *regex) replace(t *turn.Turn, text string, given *tensor.Marks, out []tensor.Tensor) error {
	matches, err := r.search.findAll(t, text)
	var result strings.Builder
	marks := derivedMarks(given)
	keep := func(start, end int) {
		marks.addCopy(result.Len(), given, start, end)
		result.WriteString(text[start:end])
	}
	consumed := 0
	for _, match := range matches {
		keep(consumed, match[0])
		for _, p := range r.with {
			found, matched := groupText(text, match, p.group)
			if result.Len()+len(p.fixed)+len(found)+len(text)-match[1] > maxText {
				return errTooLong
			}
			marks.addOwn(result.Len(), len(p.fixed))
			result.WriteString(p.fixed)
			if matched {
				keep(match[2*p.group], match[2*p.group+1])
			}
		}
		consumed = match[1]
	}
	keep(consumed, len(text))
	out[0] = marks.scalar(result.String())
	return err
}

func (r *regex) split(t *turn.Turn, text string, out []tensor.Tensor) error {
	matches, err := r.search.findAll(t, text)
	parts := make([]string, 0, len(matches)+1)
	consumed := 0
	for _, match := range matches {
		parts = append(parts, text[consumed:match[0]])
		consumed = match[1]
	}
	out[0] = tensor.Vector(append(parts, text[consumed:]))
	return err
}
