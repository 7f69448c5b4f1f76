package dag_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
)

func TestFaults(t *testing.T) {
	const x = "x: int64"
	for name, c := range map[string]struct {
		config string
		want   []string
	}{
		"cycle": {
			config(x, "o: c.x", "name: a, kind: add, inputs: {x: c.x}", "name: b, kind: add", "name: c, kind: add"),
			[]string{"test.yaml:6: steps form a cycle: a -> b -> c -> a"},
		},
		"two cycles": {
			config(x, "o: c.x", "name: a, kind: add, inputs: {x: a.x}", "name: b, kind: add, inputs: {x: c.x}", "name: c, kind: add"),
			[]string{"test.yaml:6: steps form a cycle: a -> a", "test.yaml:7: steps form a cycle: b -> c -> b"},
		},
		"cycle through a condition": {
			config(x, "o: b.x", "name: a, kind: add, when: b.x > 0", "name: b, kind: add"),
			[]string{"steps form a cycle: a -> b -> a"},
		},
		"ensembles in a cycle": {
			config(x, "o: a.o", "name: a, kind: ensemble, ensemble: f") +
				"  f: {inputs: {x: int64}, steps: [{name: a, kind: ensemble, ensemble: e}], outputs: {o: a.o}}",
			[]string{`test.yaml:8: step "a": ensemble: ensembles form a cycle: e -> f -> e`},
		},
		"unwired": {config("z: int64", "o: a.x", "name: a, kind: add"),
			[]string{`test.yaml:6: step "a": input "x" (int64) is not wired`}},
		"wrong type":   {config("x: fp32", "o: a.x", "name: a, kind: add"), []string{`step "a": input "x" needs int64, but x is fp32`}},
		"wrong shape":  {config("x: int64[3]", "o: a.x", "name: a, kind: add"), []string{`needs int64, but x is int64[3]`}},
		"unknown port": {config(x, "o: a.x", "name: a, kind: add, inputs: {yy: x}"), []string{`unknown input "yy": did you mean "y"?`}},
		"unknown output": {config(x, "o: a.txet", "name: a, kind: add"),
			[]string{`test.yaml:7: output "o": unknown tensor "a.txet": did you mean "a.text"?`}},
		"output, no step": {config(x, "o: text", "name: a, kind: add"), []string{`did you mean "a.text"?`}},
		"unknown ensemble": {config(x, "o: a.x", "name: a, kind: ensemble, ensemble: ee"),
			[]string{`unknown ensemble "ee": did you mean "e"?`}},
		"same name": {config(x, "o: a.x", "name: a, kind: add", "name: a, kind: add"),
			[]string{`test.yaml:7: there are two steps named "a"`}},
		"reserved name": {config(x, "_rows: a.x", "name: a, kind: add"), []string{`output name "_rows" is not allowed`}},
		"no outputs":    {config(x, "", "name: a, kind: add"), []string{`has no outputs`}},
		"mixed join": {config(x, "o: [a.x, a.text]", "name: a, kind: add"),
			[]string{`joins a.x, which is int64, with a.text, which is string`}},
		"bad condition":    {config(x, "o: a.x", "name: a, kind: add, when: x +"), []string{`step "a": when: unexpected token`}},
		"not a condition":  {config(x, "o: a.x", "name: a, kind: add, when: x + 1"), []string{`step "a": when: expected bool`}},
		"condition's name": {config(x, "o: a.x", "name: a, kind: add, when: b.x > 1"), []string{`step "a": when: unknown tensor "b.x"`}},
		"fallback": {
			config(x, "o: a.x", "name: a, kind: add, on_error: {fallback: {x: no, txt: a}}"),
			[]string{`fallback for "x": expected int64, but got a string`, `unknown output "txt"`},
		},
		"pieces as output": {config("l: int64[-1]", "o: s.x", "name: s, kind: split, inputs: {x: l}"),
			[]string{`has a value for each piece of "s"`}},
		"nothing to gather": {config(x, "o: g.x", "name: g, kind: gather, inputs: {x: x}"), []string{`has nothing to gather`}},
		"unrelated pieces": {
			config("l: int64[-1]", "o: g.x", "name: s, kind: split, inputs: {x: l}", "name: t, kind: split, inputs: {y: l}",
				"name: a, kind: add", "name: g, kind: gather, inputs: {x: a.x}"),
			[]string{`step "a" mixes the pieces of "s" with those of "t"`},
		},
		"each fault once": {
			config("x: int64, f: fp32", "o: d.x, p: nope", "name: a, kind: ad", "name: b, kind: add, n: many",
				"name: c, kind: add, inputs: {x: f}",
				"name: d, kind: add, timeuot: 1s, inputs: {y: a.anything}"),
			[]string{`:6: step "a": unknown kind "ad": did you mean "add"?`, `:7: step "b": n: expected a whole number, but got "many"`,
				`:8: step "c": input "x" needs int64`, `:9: step "d": unknown key "timeuot": did you mean "timeout"?`, `:10: output "p"`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := dagtest.Load(t, c.config, new(lab).kinds()...)
			dagtest.ExpectError(t, err, c.want...)
			if lines := strings.Count(fmt.Sprint(err), "\n") + 1; lines != len(c.want) {
				t.Errorf("%d faults, want %d:\n%v", lines, len(c.want), err)
			}
		})
	}
}

func TestWiring(t *testing.T) {
	var l lab
	plan := l.open(t, config("x: int64", "z: last.x, a: first.x",
		"name: last, kind: add, inputs: {x: second.x, y: second.x}", // reads a later step, twice
		"name: first, kind: add, n: 1, inputs: {x: x}",
		"name: second, kind: add, n: 10", // takes the nearest earlier x
	))
	if got, err := dagtest.Ask(t, plan, `{"x": 100}`); got != `{"z":222,"a":101}` {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestOnlyNeededStepsAreOpenedAndAllAreClosed(t *testing.T) {
	var l lab
	t.Run("", func(t *testing.T) {
		l.open(t, "default: e\n"+config("x: int64", "o: a.o, p: b.o", "name: a, kind: ensemble, ensemble: f",
			"name: b, kind: ensemble, ensemble: f",
			"name: unused, kind: add")+"  f: {inputs: {x: int64}, steps: [{name: shared, kind: add}], outputs: {o: shared.x}}")
	})
	if !slices.Equal(l.opened, []string{"shared"}) || !slices.Equal(l.closed, l.opened) {
		t.Errorf("opened %v, closed %v", l.opened, l.closed)
	}
}

func TestAStepThatIsPutOffHoldsUpOnlyItsEnsembles(t *testing.T) {
	file := config("x: int64", "o: a.o", "name: a, kind: ensemble, ensemble: f") +
		"  f: {inputs: {x: int64}, steps: [{name: far, kind: add, later: true}, {name: b, kind: add}], outputs: {o: b.x}}\n" +
		"  g: {inputs: {x: int64}, steps: [{name: b, kind: add, n: 1}], outputs: {o: b.x}}\n"
	_, err := dagtest.Ask(t, new(lab).open(t, file+"default: e"), `{"x": 1}`)
	dagtest.ExpectError(t, err, `step "far": no server has it`)
	if dag.CodeOf(err) != dag.Unavailable {
		t.Errorf("the code is %d", dag.CodeOf(err))
	}
	dagtest.Expect(t, new(lab).open(t, file+"default: g"), `{"x": 1}`, `{"o": 2}`)
}

func TestRowsThatSkipAStepThatIsPutOffAreAnswered(t *testing.T) {
	open := func(keys string) *dag.Plan {
		return new(lab).open(t, config("x: int64", "o: [far.x, a.x]", "name: a, kind: add, n: 1",
			"name: far, kind: add, later: true, "+keys))
	}
	plan := open("when: a.x > 5")
	dagtest.Expect(t, plan, `{"x": 1}`, `{"o": 2}`)
	_, err := dagtest.Ask(t, plan, `{"x": [1, 9]}`)
	dagtest.ExpectError(t, err, `row 1: step "far": no server has it`)
	if dag.CodeOf(err) != dag.Unavailable || plan.Pending() == nil {
		t.Errorf("the code is %d, and the plan is pending for %v", dag.CodeOf(err), plan.Pending())
	}
	dagtest.Expect(t, open("on_error: skip"), `{"x": 9}`,
		`{"o": 10, "_rows": [{"row": 0, "step": "far", "note": "failed", "message": "no server has it"}]}`)
}

func TestEnsembleKind(t *testing.T) {
	var l lab
	dagtest.Run(t, dagtest.Case{
		Config: "default: e\n" + config("x: int64", "o: a.o, t: a.t", "name: a, kind: ensemble, ensemble: f") +
			"  f: {inputs: {x: int64}, steps: [{name: b, kind: add, n: 1, fail_on: 13}], outputs: {o: b.x, t: b.text}}",
		Rows: []dagtest.Example{{In: `{"x": 1}`, Out: `{"o": 2, "t": "2"}`}, {In: `{"x": 13}`, Err: `step "a": step "b": unlucky`}},
	}, dag.EnsembleKind, l.kinds()...)
}

// refusing is a config whose Check fails.
type refusing struct{ err error }

func (r *refusing) Check(context.Context, *dag.Site) (dag.Signature, error) {
	return dag.Signature{}, r.err
}

func TestOnlyAJoinIsSeveralFaults(t *testing.T) {
	a := errors.New("no file")
	b := errors.New("no server")
	err := errors.Join(fmt.Errorf("neither source works: %w, and %w", a, b), a)
	kind := dag.Kind{Name: "refuse", New: func() dag.Config { return &refusing{err} }}
	_, err = dagtest.Load(t, config("x: int64", "o: a.x", "name: a, kind: refuse"), kind)
	want := "test.yaml:6: step \"a\": neither source works: no file, and no server\ntest.yaml:6: step \"a\": no file"
	if fmt.Sprint(err) != want {
		t.Errorf("got:\n%v\nwant:\n%s", err, want)
	}
}
