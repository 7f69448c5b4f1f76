package dag_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// closeLogger adds its name to a log when it is closed.
type closeLogger struct {
	dag.PerRow
	name string
	log  *[]string
}

func (c closeLogger) Close() error {
	*c.log = append(*c.log, c.name)
	return nil
}

type fixedVersion struct {
	dag.PerRow
	version string
}

func (f fixedVersion) Version() (string, bool) { return f.version, true }

func openAdapted(t *testing.T, inner, outer dag.Step, wrapErr error) (dag.Step, error) {
	t.Helper()
	signature := dag.Signature{Open: func(context.Context) (dag.Step, error) { return inner, nil }}
	wrap := func(context.Context, dag.Step) (dag.Step, error) { return outer, wrapErr }
	return dag.Adapt(signature, dag.Adapter{Wrap: wrap}).Open(t.Context())
}

func TestAdaptPassesOnWhatTheAdapterLeavesAlone(t *testing.T) {
	inner := dag.Signature{
		Outputs: []dag.Port{{Name: "declared"}},
		Traits:  dag.Traits{Parameters: []string{"b"}, UnpackedSize: func(tensor.Tensor) int { return 7 }},
		Caching: dag.Caching{Salt: "inner", Recheck: 3},
		Hooks:   dag.Hooks{ReadsMarks: true, Summarize: func(dag.Summary) bool { return true }},
		Bind:    func([]dag.Port) ([]dag.Port, error) { return []dag.Port{{Name: "bound"}}, nil },
	}
	same := dag.Adapt(inner, dag.Adapter{Traits: dag.Traits{Parameters: []string{"a"}}, Salt: "+outer"})
	if !slices.Equal(same.Traits.Parameters, []string{"a", "b"}) || same.Caching != (dag.Caching{Salt: "inner+outer", Recheck: 3}) {
		t.Errorf("got %+v and %+v", same.Traits, same.Caching)
	}
	if outputs, _ := same.BoundOutputs(nil); outputs[0].Name != "bound" || same.Hooks.Summarize == nil {
		t.Error("under the same ports, Bind or a hook was lost")
	}

	other := dag.Adapt(inner, dag.Adapter{Outputs: []dag.Port{{Name: "own"}}})
	if outputs, _ := other.BoundOutputs(nil); outputs[0].Name != "own" || other.Hooks.Summarize != nil {
		t.Error("under other ports, Bind or a hook of a port was kept")
	}
	if !other.Hooks.ReadsMarks || other.Traits.UnpackedSize(tensor.Tensor{}) != 7 {
		t.Error("under other ports, a trait was lost")
	}
}

func TestAdaptClosesTheInnerStepLast(t *testing.T) {
	var log []string
	inner := closeLogger{name: "inner", log: &log}
	step, err := openAdapted(t, inner, closeLogger{name: "outer", log: &log}, nil)
	if err != nil {
		t.Fatal(err)
	}
	if closer, ok := step.(io.Closer); !ok || closer.Close() != nil || !slices.Equal(log, []string{"outer", "inner"}) {
		t.Errorf("closed %q", log)
	}

	log = nil
	if _, err := openAdapted(t, inner, nil, io.EOF); !errors.Is(err, io.EOF) || !slices.Equal(log, []string{"inner"}) {
		t.Errorf("a failed Wrap gave %v, and closed %q", err, log)
	}
}

func TestAdaptHasAVersionOnlyIfOneOfItsStepsHas(t *testing.T) {
	plain := dag.PerRow(nil)
	for want, steps := range map[string][2]dag.Step{
		"none":  {plain, plain},
		"inner": {fixedVersion{version: "inner"}, plain},
		"outer": {fixedVersion{version: "inner"}, fixedVersion{version: "outer"}},
	} {
		step, _ := openAdapted(t, steps[0], steps[1], nil)
		got := "none"
		if versioned, ok := step.(dag.Versioned); ok {
			got, _ = versioned.Version()
		}
		if got != want {
			t.Errorf("got the version %q, want %q", got, want)
		}
	}
}
