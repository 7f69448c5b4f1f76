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

// termPattern matches NAME=TYPE(ARGUMENTS) or [NAME,NAME]=TYPE(ARGUMENTS), and the comma after it.
var termPattern = regexp.MustCompile(`^\s*(?:\[([^\]]*)\]|([^=,()\[\]]*))\s*=\s*(\w+)\s*\(([^()]*)\)\s*(?:,|$)`)

// termWriter turns the terms of a graph into its steps.
type termWriter struct {
	templateWriter
	steps   []*document.Node
	defined []string // the names that a term may read
}

// graph returns the pipeline for the terms of a graph. The last term answers.
func (w templateWriter) graph(text string) (*document.Node, error) {
	t := termWriter{templateWriter: w, defined: []string{requestName}}
	for strings.TrimSpace(text) != "" {
		parts := termPattern.FindStringSubmatch(text)
		if parts == nil {
			return nil, fmt.Errorf("expected a term such as name=onnx(input), but got %.80q", text)
		}
		names := splitList(parts[1] + parts[2]) // one of the two is empty
		if err := t.add(names, strings.ToLower(parts[3]), splitList(parts[4])); err != nil {
			return nil, fmt.Errorf("%s: %w", strings.Trim(parts[0], ", "), err)
		}
		text = text[len(parts[0]):]
	}
	return mapping("pipeline", document.Literal("outputStep", t.defined[len(t.defined)-1]), mapping("steps", t.steps...)), nil
}

// add writes the steps of one term.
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
	if err := t.checkDefined(arguments...); err != nil {
		return err
	}
	return t.define(names[0], step)
}

func (t *termWriter) checkDefined(sources ...string) error {
	for _, source := range sources {
		if !slices.Contains(t.defined, source) {
			return fmt.Errorf("no earlier term defines %q: %s", source, suggest.Hint(source, t.defined))
		}
	}
	return nil
}

// define adds a step under a name that later terms may read.
func (t *termWriter) define(name string, step *document.Node) error {
	_, isStep := steps.Named(slices.Concat(t.table, flowSteps), name)
	isTypeName := isStep && name == strings.ToUpper(name)
	switch {
	case name == "":
		return errors.New("a name is empty")
	case strings.EqualFold(name, requestName) || isTypeName:
		return fmt.Errorf("the name %q is reserved", name)
	case slices.Contains(t.defined, name):
		return fmt.Errorf("there are two steps named %q", name)
	}
	step.Key = name
	t.defined = append(t.defined, name)
	t.steps = append(t.steps, step)
	return nil
}

// addSwitch writes a SWITCH, and a SWITCH_OUTPUT for each name.
func (t *termWriter) addSwitch(names, arguments []string) error {
	onInt := len(arguments) == 3 && arguments[0] == "int"
	onString := len(arguments) >= 3 && arguments[0] == "string"
	wellFormed := (onInt || onString) && arguments[1] != ""
	if !wellFormed {
		return errors.New("expected switch(int,FIELD,SOURCE) or switch(string,FIELD,KEY:0,KEY:1,SOURCE)")
	}
	if len(names) < 2 {
		return errors.New("a switch has two names or more, as in [left,right]")
	}
	source := arguments[len(arguments)-1]
	if err := t.checkDefined(source); err != nil {
		return err
	}

	fn := mapping("switchFn",
		document.Literal("@type", strings.ToUpper(arguments[0])+"_SWITCH"),
		document.Literal("numOutputs", len(names)),
		document.Literal("fieldName", arguments[1]),
	)
	if onString {
		branches, err := switchMap(arguments[2:len(arguments)-1], len(names))
		if err != nil {
			return err
		}
		fn.Items = append(fn.Items, branches)
	}
	fork := fmt.Sprintf("%s_switch_%08x", source, rand.Uint32())
	t.steps = append(t.steps, mapping(fork, document.Literal("@type", switchStep.Type), document.Literal("@input", source), fn))
	for i, name := range names {
		branch := mapping("",
			document.Literal("@type", branchStep.Type),
			document.Literal("@input", fork),
			document.Literal("outputNum", i),
		)
		if err := t.define(name, branch); err != nil {
			return err
		}
	}
	return nil
}

// switchMap returns the map of a STRING_SWITCH, given entries of the form KEY:OUTPUT.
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
