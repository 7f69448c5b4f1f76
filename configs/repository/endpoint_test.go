package repository_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
)

// openVersions opens the models a, with the versions 1 and 2, and b, and an ensemble own of the overlay.
func openVersions(t *testing.T) *configs.Config {
	t.Helper()
	const config = `max_batch_size: 4 version_policy { all {} } <input x FP32 [2]> <output y FP32 [2]>`
	dir := files{
		"models/a/config.pbtxt": config,
		"models/a/1/model.onnx": times(t, 2),
		"models/a/2/model.onnx": times(t, 3),
		"models/b/config.pbtxt": config,
		"models/b/1/model.onnx": times(t, 2),
		"c.yaml": `{version: 1, repository: {path: models}, ensembles: {own: {inputs: {x: "fp32[2]"},
			steps: [{name: s, kind: ensemble, ensemble: a}], outputs: {y: s.y}}}}`,
	}.write(t, t.TempDir())
	return open(t, dir+"/c.yaml")
}

// Access rules go by an endpoint's name, so every plan of a model must have the model's.
func TestEveryPlanOfAModelHasItsName(t *testing.T) {
	config := openVersions(t)
	var got []string
	for _, plan := range config.AllPlans() {
		e := config.EndpointOf(plan)
		entry := e.Name + "@" + e.Version
		if e.Superseded {
			entry += " superseded"
		}
		if e.Wrapped != nil {
			entry += " wraps " + e.Wrapped.Name + "@" + e.Wrapped.Version
		}
		got = append(got, entry)
	}
	slices.Sort(got)
	want := []string{"a@1 superseded", "a@2", "a@2 wraps a@2", "b@1", "b@1 wraps b@1", "own@"}
	if !slices.Equal(got, want) {
		t.Errorf("the endpoints are %q, want %q", got, want)
	}
}

func TestACalleeIsFoundByNameAndVersion(t *testing.T) {
	config := openVersions(t)
	own, _ := config.Plan("own")
	for _, c := range []struct {
		name    string
		version int64
		want    dag.Callee
		err     string
	}{
		{name: "a", version: 1, want: dag.Callee{Plan: config.Model("a", "1").Plan, Unsplit: true}},
		{name: "a", version: -1, want: dag.Callee{Plan: config.Model("a", "2").Plan, Unsplit: true}},
		{name: "own", version: 7, want: dag.Callee{Plan: own}},
		{name: "a", version: 3, err: "its version 3 is not served"},
		{name: "a/1", version: -1, err: "its version -1 is not served"}, // a key is no model's name
		{name: "nowhere", version: -1, err: "expected one of: a, b, own"},
	} {
		got, err := config.Find(c.name, c.version)
		if got != c.want || !strings.Contains(fmt.Sprint(err), c.err) {
			t.Errorf("%s, version %d: got %v, %v", c.name, c.version, got, err)
		}
	}
}
