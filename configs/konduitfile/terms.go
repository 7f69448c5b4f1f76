package konduitfile

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tutti-gateway/tutti/configs/konduitfile/internal/steps"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/internal/userfile/document"
)

// term matches NAME=TYPE(ARGUMENTS) or [NAME,NAME]=TYPE(ARGUMENTS), and the comma after it.
var term = regexp.MustCompile(`^\s*(?:\[([^\]]*)\]|([^=,()\[\]]*))\s*=\s*(\w+)\s*\(([^()]*)\)\s*(?:,|$)`)

// termWriter turns the terms of a graph into its steps.
type termWriter struct {
	templater
	steps   []*document.Node
	defined []string
}

func (w templater) graph(text string) (*document.Node, error) {
	t := termWriter{templater: w, defined: []string{request}}
	for strings.TrimSpace(text) != "" {
		parts := term.FindStringSubmatch(text)
		if parts == nil {
			return nil, fmt.Errorf("expected a term such as name=onnx(input), but got %.80q", text)
		}
		if err := t.add(splitList(parts[1]+parts[2]), strings.ToLower(parts[3]), splitList(parts[4])); err != nil {
			return nil, fmt.Errorf("%s: %w", strings.Trim(parts[0], ", "), err)
		}
		text = text[len(parts[0]):]
	}
	return mapping("pipeline", document.Literal("outputStep", t.defined[len(t.defined)-1]), mapping("steps", t.steps...)), nil
}

func (t *termWriter) add(names []string, kind string, arguments []string) (err error) {
	if kind == switchStep.Name {
		return t.addSwitch(names, arguments)
	}
	var step *document.Node
	switch joins := kind == mergeStep.Name || kind == anyStep.Name; {
	case len(names) != 1:
		return errors.New("only a switch has several names")
	case joins && len(arguments) < 2:
		return fmt.Errorf("%s takes two sources or more", kind)
	case joins:
		step = mapping("", document.Literal("@type", strings.ToUpper(kind)), document.Literal("@input", arguments))
	case len(arguments) != 1:
		return errors.New("a step takes one source: join several with merge or any")
	default:
		step, err = t.step(kind, document.Literal("@input", arguments[0]))
		if err != nil {
			return err
		}
	}
	if err := t.need(arguments...); err != nil {
		return err
	}
	return t.define(names[0], step)
}

func (t *termWriter) need(sources ...string) error {
	for _, source := range sources {
		if !slices.Contains(t.defined, source) {
			return fmt.Errorf("no earlier term defines %q: %s", source, suggest.Hint(source, t.defined))
		}
	}
	return nil
}

func (t *termWriter) define(name string, step *document.Node) error {
	_, isStep := steps.Named(slices.Concat(t.table, flowSteps), name)
	switch {
	case name == "":
		return errors.New("a name is empty")
	case strings.EqualFold(name, request) || isStep && name == strings.ToUpper(name):
		return fmt.Errorf("the name %q is reserved", name)
	case slices.Contains(t.defined, name):
		return fmt.Errorf("there are two steps named %q", name)
	}
	step.Key = name
	t.defined = append(t.defined, name)
	t.steps = append(t.steps, step)
	return nil
}

func (t *termWriter) addSwitch(names, arguments []string) error {
	if len(arguments) < 3 || arguments[1] == "" || arguments[0] != "string" && (arguments[0] != "int" || len(arguments) > 3) {
		return errors.New("expected switch(int,FIELD,SOURCE) or switch(string,FIELD,KEY:0,KEY:1,SOURCE)")
	}
	if len(names) < 2 {
		return errors.New("a switch has two names or more, as in [left,right]")
	}
	source := arguments[len(arguments)-1]
	if err := t.need(source); err != nil {
		return err
	}
	fn := mapping("switchFn", document.Literal("@type", strings.ToUpper(arguments[0])+"_SWITCH"), document.Literal("numOutputs", len(names)), document.Literal("fieldName", arguments[1]))
	if arguments[0] == "string" {
		branches, err := switchMap(arguments[2:len(arguments)-1], len(names))
		if err != nil {
			return err
		}
		fn.Items = append(fn.Items, branches)
	}
	fork := fmt.Sprintf("%s_switch_%08x", source, rand.Uint32())
	t.steps = append(t.steps, mapping(fork, document.Literal("@type", switchStep.Type), document.Literal("@input", source), fn))
	for i, name := range names {
		if err := t.define(name, mapping("", document.Literal("@type", branchStep.Type), document.Literal("@input", fork), document.Literal("outputNum", i))); err != nil {
			return err
		}
	}
	return nil
}

func switchMap(entries []string, outputs int) (*document.Node, error) {
	if len(entries) != outputs {
		return nil, fmt.Errorf("the switch has %d names, and its map has %d entries", outputs, len(entries))
	}
	branches := mapping("map")
	for _, entry := range entries {
		colon := strings.LastIndex(entry, ":")
		branch, err := strconv.Atoi(strings.TrimSpace(entry[colon+1:]))
		if colon < 1 || err != nil || branch < 0 || branch >= outputs {
			return nil, fmt.Errorf("expected KEY:OUTPUT with an output from 0 to %d, but got %q", outputs-1, entry)
		}
		if branches.Get(entry[:colon]) != nil {
			return nil, fmt.Errorf("the key %q is given twice", entry[:colon])
		}
		branches.Items = append(branches.Items, document.Literal(entry[:colon], branch))
	}
	return branches, nil
}
