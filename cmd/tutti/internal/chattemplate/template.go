// Package chattemplate reduces a tokenizer's chat template to fixed text around a row's texts, so that no Jinja runs
// when a request is served.
//
// Parse reads a template as transformers does, and Template.Frame reduces it. A template that does more to a text than
// to trim it is refused.
package chattemplate

import (
	"errors"
	"fmt"
	"maps"
	"runtime/metrics"

	"github.com/ardanlabs/jinja"
)

const (
	maxSourceBytes = 256 << 10
	// maxSteps bounds the rounds of loops, the assignments and the calls of macros in one rendering, which has at most three messages.
	maxSteps = 2000
	// maxAllocated bounds the bytes that the process allocates during one rendering, in which a string may be doubled at each step.
	maxAllocated = 256 << 20
)

// The variables that the rewritten source uses.
const (
	ownPrefix      = "tutti_"
	textsVariable  = ownPrefix + "texts"
	stepVariable   = ownPrefix + "step"
	printVariable  = ownPrefix + "print"
	refuseVariable = ownPrefix + "refuse"
)

// ErrRoles says that a template has no place for the messages: it leaves one out, or raises an exception.
var ErrRoles = errors.New("it has no place for such messages")

// A Template is a parsed chat template.
type Template struct {
	source   string
	compiled *jinja.Template
	lexed    lexed
}

// Parse reads a template's source.
func Parse(source string) (_ *Template, err error) {
	defer recoverInto(&err)
	if len(source) > maxSourceBytes {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d", len(source), maxSourceBytes)
	}
	t := &Template{source: source}
	t.lexed, err = lex(source)
	if err != nil {
		return nil, err
	}
	t.compiled, err = jinja.Compile(t.lexed.source.String())
	if err != nil {
		return nil, fmt.Errorf("it cannot be read: %.200w", err)
	}
	return t, nil
}

// recoverInto turns a panic of the library, on a template that it did not expect, into an error.
func recoverInto(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("it cannot be run: %.200v", cause)
	}
}

// render runs the template with the variables that transformers gives it.
func (t *Template) render(messages []any, variables map[string]any) (_ string, err error) {
	defer recoverInto(&err)
	plain := map[string]any{"add_generation_prompt": false, "tools": nil, "documents": nil}
	maps.Copy(plain, variables)
	plain["messages"] = messages
	plain[textsVariable] = t.lexed.texts

	r := rendering{allocatedBefore: allocated()}
	values := r.functions()
	for name, value := range plain {
		values[name] = jinja.FromGoValue(value)
	}
	text, err := t.compiled.RenderValues(values)
	if r.stopped != nil {
		return "", r.stopped
	}
	if err != nil {
		return "", fmt.Errorf("it cannot be run: %.200w", err)
	}
	return text, nil
}

// A rendering is one run of a template.
type rendering struct {
	steps           int
	allocatedBefore uint64
	// stopped is why one of the functions has ended the run.
	stopped error
}

// functions take the place of those of the library's own that could make a run long, or depend on the day.
func (r *rendering) functions() map[string]jinja.Value {
	all := map[string]jinja.Value{}
	for name, call := range map[string]func(arguments []jinja.Value) (jinja.Value, error){
		stepVariable:  func([]jinja.Value) (jinja.Value, error) { return jinja.NewString(""), r.step() },
		printVariable: printed,
		refuseVariable: func(arguments []jinja.Value) (jinja.Value, error) {
			return jinja.None(), fmt.Errorf("it uses %.80s, which is not implemented", arguments[0].AsString())
		},
		"range": r.numbers,
		"raise_exception": func(arguments []jinja.Value) (jinja.Value, error) {
			return jinja.None(), fmt.Errorf("%w, and raises %.200v", ErrRoles, arguments)
		},
		"strftime_now": func([]jinja.Value) (jinja.Value, error) {
			return jinja.None(), errors.New("it calls strftime_now, so its text changes from day to day")
		},
	} {
		all[name] = jinja.NewCallable(name, func(arguments []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
			value, err := call(arguments)
			if r.stopped == nil {
				r.stopped = err
			}
			return value, err
		})
	}
	return all
}

func (r *rendering) step() error {
	r.steps++
	if r.steps > maxSteps {
		return fmt.Errorf("it takes more than %d steps", maxSteps)
	}
	if allocated()-r.allocatedBefore > maxAllocated {
		return fmt.Errorf("it takes more than %d MiB of memory", maxAllocated>>20)
	}
	return nil
}

// allocated returns the bytes that the process has ever allocated.
func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// printed returns what Jinja prints for an expression.
func printed(arguments []jinja.Value) (jinja.Value, error) {
	switch {
	case len(arguments) != 1 || arguments[0].IsFloat():
		return jinja.None(), errors.New("it prints a tuple or a fraction, which is not implemented")
	case arguments[0].IsNone():
		return jinja.NewString("None"), nil
	}
	return arguments[0], nil
}

// numbers is Python's range. Each number is a step.
func (r *rendering) numbers(arguments []jinja.Value) (jinja.Value, error) {
	bounds := []int64{0, 0, 1} // the start, the end and the stride
	given := bounds
	if len(arguments) == 1 {
		given = bounds[1:]
	}
	for i, argument := range arguments {
		if i >= len(given) || !argument.IsInt() {
			return jinja.None(), errors.New("it calls range with something other than one to three integers")
		}
		given[i] = argument.AsInt()
	}

	var numbers []jinja.Value
	for n := bounds[0]; bounds[2] > 0 && n < bounds[1] || bounds[2] < 0 && n > bounds[1]; n += bounds[2] {
		if err := r.step(); err != nil {
			return jinja.None(), err
		}
		numbers = append(numbers, jinja.NewInt(n))
	}
	return jinja.NewList(numbers), nil
}
