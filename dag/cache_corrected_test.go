package dag_test

import (
	"context"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/fetch/files"
	"github.com/tutti-gateway/tutti/tensor"
)

// corrected is a step whose config is the same whether or not it declares a correction.
type corrected struct {
	correction string
}

func (c *corrected) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	if c.correction != "" {
		site.Corrected(c.correction)
	}
	return new(printed).Check(ctx, site)
}

func TestACorrectionChangesTheFingerprint(t *testing.T) {
	fingerprint := func(correction string) [32]byte {
		cache := new(printer)
		set, faults := dag.Compile(t.Context(), []dag.Graph{{
			Name: "e", Cache: true, Inputs: []dag.Input{{Name: "x", Type: tensor.TypeOf(tensor.Int64)}},
			Nodes: []dag.Node{{Name: "s", Config: &corrected{correction}}}, Outputs: []dag.Wire{{Name: "y", From: []string{"s.x"}}},
		}}, dag.Options{Files: &files.Finder{}, Sections: []dag.SectionConfig{{Section: cache, Kind: dag.CacheSection}}})
		if faults != nil {
			t.Fatal(faults)
		}
		if err := set.Open(t.Context(), set.Plans()...); err != nil {
			t.Fatal(err)
		}
		return cache.sum
	}
	first := fingerprint("a header")
	if fingerprint("a header") != first {
		t.Error("the same correction gives another fingerprint")
	}
	if fingerprint("") == first || fingerprint("a separator") == first {
		t.Error("a correction goes unnoticed")
	}
}
