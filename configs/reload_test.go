package configs_test

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"testing"
	"weak"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/tensor"
)

// clinging is a step that keeps its site, and that a reload takes over while its number stays.
type clinging struct {
	Number int `key:"number"`
	dag.PerRow
	site *dag.Site
}

func (c *clinging) Check(_ context.Context, site *dag.Site) (dag.Signature, error) {
	c.site = site
	ports := []dag.Port{{Name: "x", Type: tensor.TypeOf(tensor.Int64)}}
	return dag.Signature{Inputs: ports, Outputs: ports, Open: func(context.Context) (dag.Step, error) { return c, nil }}, nil
}

func (*clinging) Close() error { return nil }

func TestAConfigDoesNotHoldThoseBeforeIt(t *testing.T) {
	text := func(turn int) string { // the two steps change in turn, so each config shares one with the last
		return fmt.Sprintf(`{version: 1, ensembles: {e: {inputs: {x: int64}, outputs: {x: b.x},
			steps: [{name: a, kind: clinging, number: %d}, {name: b, kind: clinging, number: %d}]}}}`, turn/2, (turn+1)/2)
	}
	path := testenv.File(t, "c.yaml", text(0))
	config, err := configs.Load(t.Context(), path,
		configs.Options{Kinds: []dag.Kind{{Name: "clinging", New: func() dag.Config { return &clinging{} }}}})
	var earlier []weak.Pointer[dag.Plan]
	for turn := 1; turn <= 6 && err == nil; turn++ {
		old := config
		earlier = append(earlier, weak.Make(old.Plans()[0]))
		err = os.WriteFile(path, []byte(text(turn)), 0o600)
		if err != nil {
			break
		}
		config, err = old.Reload(t.Context())
		if err == nil {
			err = config.OpenAll(t.Context())
		}
		_ = old.Close()
	}
	if err != nil {
		t.Fatal(err)
	}
	runtime.GC()
	for turn, plan := range earlier {
		if plan.Value() != nil {
			t.Errorf("the plan of turn %d is still in memory", turn)
		}
	}
	_ = config.Close()
}
