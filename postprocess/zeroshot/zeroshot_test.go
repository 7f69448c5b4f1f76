package zeroshot_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/postprocess/pieces"
	"github.com/tutti-gateway/tutti/postprocess/zeroshot"
)

func hypothesesConfig(keys string) string {
	return fmt.Sprintf(`{version: 1, ensembles: {e: {inputs: {labels: string[-1]}, steps: [
		{name: h, kind: hypotheses, %s}, {name: g, kind: gather, inputs: {all: h.hypothesis}}], outputs: {all: g.all}}}}`, keys)
}

// entailmentConfig has the request give each label's logits.
func entailmentConfig(keys string) string {
	return fmt.Sprintf(`{version: 1, ensembles: {e: {inputs: {labels: string[-1], all: fp32[-1,3]}, steps: [
		{name: s, kind: split, inputs: {logits: all}}, {name: c, kind: entailment, %s}],
		outputs: {label: c.label, score: c.score, scores: c.scores}}}}`, keys)
}

var kinds = []dag.Kind{zeroshot.HypothesesKind, zeroshot.EntailmentKind, pieces.SplitKind, pieces.GatherKind}

func TestHypotheses(t *testing.T) {
	dagtest.Run(t, dagtest.Case{Config: hypothesesConfig("max_labels: 3"), Rows: []dagtest.Example{
		{In: `{"labels": ["a", "{} {{x}}", ""]}`, Out: `{"all": ["This example is a.", "This example is {} {{x}}.", "This example is ."]}`},
		{In: `{"labels": ["東京"]}`, Out: `{"all": ["This example is 東京."]}`},
		{In: `{"labels": []}`, Err: "there are no labels"},
		{In: `{"labels": ["a", "b", "c", "d"]}`, Err: "there are 4 labels, and the limit is 3"},
	}}, zeroshot.HypothesesKind, pieces.GatherKind)
}

func TestTemplates(t *testing.T) {
	plan := dagtest.Open(t, hypothesesConfig(""), kinds...)
	request := func(template string) string {
		return fmt.Sprintf(`{"labels": ["a"], "_parameters": {"hypothesis_template": %s}}`, template)
	}
	for template, want := range map[string]string{`"{}"`: "a", `"é {}!"`: "é a!", `"{{{}}}"`: "{a}", `"{{}} {}"`: "{} a"} {
		dagtest.Expect(t, plan, request(template), fmt.Sprintf(`{"all": [%q]}`, want))
		own := dagtest.Open(t, hypothesesConfig("hypothesis_template: "+template), kinds...)
		dagtest.Expect(t, own, request("null"), fmt.Sprintf(`{"all": [%q]}`, want))
	}
	for _, template := range []string{`"none"`, `"{} {}"`, `"{label}"`, `"{} {"`, `"} {}"`, `"{{}}"`} {
		_, err := dagtest.Ask(t, plan, request(template))
		dagtest.ExpectError(t, err, `parameter "hypothesis_template" must have {} once`)
		_, err = dagtest.Load(t, hypothesesConfig("hypothesis_template: "+template), kinds...)
		dagtest.ExpectError(t, err, "must have {} once")
	}
	for template, want := range map[string]string{"7": "must be a string", `"{}` + strings.Repeat("a", 4095) + `"`: "has 4097 bytes"} {
		_, err := dagtest.Ask(t, plan, request(template))
		dagtest.ExpectError(t, err, want)
	}
}

const (
	twoLabels = `"labels": ["a", "b"], "all": [[-3, 9, 1], [2, -9, 2]]`
	together  = `{"label": "b", "score": 0.73105858, "scores": [0.26894142, 0.73105858]}`
	eachAlone = `{"label": "a", "score": 0.98201379, "scores": [0.98201379, 0.5]}`
	classes   = "entailment: 2, contradiction: 0"
)

func TestEntailment(t *testing.T) {
	for keys, want := range map[string]string{classes: together, classes + ", multi_label: true": eachAlone} {
		dagtest.Run(t, dagtest.Case{Config: entailmentConfig(keys), Rows: []dagtest.Example{
			{In: "{" + twoLabels + "}", Out: want},
			{In: `{"labels": ["a"], "all": [[1, 9, 0]]}`, Out: `{"label": "a", "score": 0.26894142, "scores": [0.26894142]}`},
			{In: `{"labels": ["a", "b"], "all": [[0, 0, -1000], [0, 0, 1000]]}`, Out: `{"label": "b", "score": 1, "scores": [0, 1]}`},
		}}, zeroshot.EntailmentKind, pieces.SplitKind)

		plan := dagtest.Open(t, entailmentConfig(keys), kinds...)
		dagtest.Expect(t, plan, "{"+twoLabels+`, "_parameters": {"multi_label": true}}`, eachAlone)
		dagtest.Expect(t, plan, "{"+twoLabels+`, "_parameters": {"multi_label": false}}`, together)
	}
}

func TestEntailmentRefusals(t *testing.T) {
	for keys, want := range map[string]string{
		"entailment: 2":                   "contradiction",
		"entailment: 1, contradiction: 1": "expected another logit",
		"entailment: 3, contradiction: 0": "there are 3 logits",
	} {
		_, err := dagtest.Load(t, entailmentConfig(keys), kinds...)
		dagtest.ExpectError(t, err, want)
	}
	plan := dagtest.Open(t, entailmentConfig(classes), kinds...)
	for row, want := range map[string]string{
		"{" + twoLabels + `, "_parameters": {"multi_label": "yes"}}`: "must be true or false",
		`{"labels": ["a", "b"], "all": [[0, 0, 1]]}`:                 "there are 2 labels, and the model answered for 1",
		`{"labels": ["a"], "all": []}`:                               "none of the labels",
		`{"labels": ["a"], "all": [[0, 0, "NaN"]]}`:                  "NaN",
	} {
		_, err := dagtest.Ask(t, plan, row)
		dagtest.ExpectError(t, err, want)
	}
}
