package scaffold

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
)

// A use is how a caller of sentence-transformers asks for an answer: with which prompt, and for which task. Either may be empty.
type use struct{ prompt, task string }

// retrievalTasks are those of encode_query and encode_document. Each takes the prompt of its name, and never the default one.
var retrievalTasks = []string{"query", "document"}

// useNamed returns the use that a name of a prompt or a route stands for.
func (d *description) useNamed(name string) use {
	prompt, isPrompt := d.Prompts[name]
	switch {
	case slices.Contains(retrievalTasks, name) && !d.CrossEncoder:
		return use{prompt: prompt, task: name}
	case isPrompt:
		return use{prompt: prompt}
	}
	return d.defaultUse()
}

func (d *description) defaultUse() use { return use{prompt: d.Prompts[d.DefaultPrompt]} }

// uses returns each use that an ensemble may be built for.
func (d *description) uses() []use {
	all := []use{{}, d.defaultUse()}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(d.Prompts)), retrievalTasks, d.Routes) {
		if u := d.useNamed(name); !slices.Contains(all, u) {
			all = append(all, u)
		}
	}
	return all
}

// useNames returns the names that get an ensemble: those of the prompts, and of the tasks that the chat template tells apart.
// A route's name is not among them, since its own description builds that.
func (d *description) useNames() []string {
	names := slices.Collect(maps.Keys(d.Prompts))
	for _, task := range retrievalTasks {
		if u := d.useNamed(task); u.task != "" && !reflect.DeepEqual(d.frames[u], d.frames[use{}]) {
			names = append(names, task)
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return slices.Contains(d.Routes, name) })
}

// withPrompts returns the ensemble base, which uses the model's default prompt, and base_NAME for each named prompt.
// If a route is asked for, it returns only the ensemble of that name.
//
// build returns the ensemble for its builder's use, but for the step that puts a prompt before the given input.
func (b builder) withPrompts(base, input string, build func(builder) mapping) mapping {
	own := func(u use) mapping {
		b.use = u
		return b.putPromptFirst(build(b), input)
	}
	if route := b.options.route; route != "" {
		return pairs(nameFor(base, route, nil), own(b.useNamed(route)))
	}

	unprompted := base
	if b.DefaultPrompt != "" {
		unprompted = "unprompted"
	}
	plain := own(use{})
	prompted := func(u use) mapping { return callWithPrompt(u.prompt, input, unprompted, plain) }
	if b.SkipsPrompts || b.frames != nil { // the steps then differ by the prompt, and share only the loaded model
		prompted = own
	}

	var ensembles mapping
	if b.DefaultPrompt != "" {
		ensembles = ensembles.with(base, prompted(b.defaultUse()), "With the model's default prompt.")
	}
	ensembles = ensembles.with(unprompted, plain, "")
	for _, name := range b.useNames() {
		ensembles = ensembles.with(nameFor(base, name, ensembles), prompted(b.useNamed(name)), "")
	}
	return ensembles
}

// unfitForName matches what would be awkward or impossible in the path of a URL.
var unfitForName = regexp.MustCompile(`[^\pL\pM\pN_.-]`)

// nameFor returns a name for the ensemble of a prompt or a route, which none of the others has.
func nameFor(base, suffix string, others mapping) string {
	name := base + "_" + unfitForName.ReplaceAllString(suffix, "_")
	for others.get(name) != nil {
		name += "_"
	}
	return name
}

// promptStep returns the step prompt, which puts a prompt before an input.
// A template would keep [SEP] in a text from becoming that token, which it does in sentence-transformers.
func promptStep(prompt, input string) mapping {
	return step("prompt", "expr", "expr", strconv.Quote(prompt)+" + "+input)
}

// callWithPrompt returns an ensemble that puts a prompt before an input, and calls the ensemble callee by its name.
func callWithPrompt(prompt, input, name string, callee mapping) mapping {
	inputs, _ := callee.get("inputs").(mapping)
	calleeOutputs, _ := callee.get("outputs").(mapping)
	caller := "model"
	if calleeOutputs.get("embedding") != nil {
		caller = "vector"
	}
	outputs := slices.Clone(calleeOutputs)
	for i, output := range outputs {
		outputs[i].value = caller + "." + output.key
	}
	call := step(caller, "ensemble", "ensemble", name, "inputs", pairs(input, "prompt.output"))
	return ensemble(inputs, steps{promptStep(prompt, input), call}, outputs)
}

// putPromptFirst returns an ensemble whose steps read an input with the builder's prompt before it.
// The input must be wired outright, or else by its name to the first step.
func (b builder) putPromptFirst(plain mapping, input string) mapping {
	if b.use.prompt == "" || b.frames != nil { // a frame has the prompt already
		return plain
	}
	all, _ := plain.get("steps").(steps)
	if all[0].get("inputs") == nil {
		all[0] = all[0].with("inputs", pairs(input, input), "")
	}
	for _, s := range all {
		wires, _ := s.get("inputs").(mapping)
		for i := range wires {
			if wires[i].value == input {
				wires[i].value = "prompt.output"
			}
		}
	}
	inputs, _ := plain.get("inputs").(mapping)
	outputs, _ := plain.get("outputs").(mapping)
	return ensemble(inputs, slices.Concat(steps{promptStep(b.use.prompt, input)}, all), outputs)
}

// get returns the value of a key, or nil.
func (m mapping) get(key string) any {
	if at := slices.IndexFunc(m, func(e entry) bool { return e.key == key }); at >= 0 {
		return m[at].value
	}
	return nil
}
