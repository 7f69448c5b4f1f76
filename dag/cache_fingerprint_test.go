package dag_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/fetch/files"
	"github.com/tutti-gateway/tutti/tensor"
)

// printer is a cache that only notes a fingerprint.
type printer struct {
	sum [32]byte
}

func (*printer) Check(context.Context, dag.Files) error { return nil }
func (*printer) Open(context.Context) error             { return nil }
func (*printer) Close() error                           { return nil }

func (p *printer) Wrap(c dag.Cacheable) dag.Step {
	p.sum = c.Fingerprint
	return c.Step
}

// printed is a step that reads some files.
type printed struct {
	Folder string          `file:"true"`
	Labels json.RawMessage `file:"true"`
	Table  map[string]*int
	reads  []string
}

func (c *printed) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	for _, ref := range c.reads {
		if _, err := site.Path(ctx, ref); err != nil {
			return dag.Signature{}, err
		}
	}
	ports := []dag.Port{{Name: "x", Type: tensor.TypeOf(tensor.Int64)}}
	return dag.Signature{Inputs: ports, Outputs: ports, Open: dag.PerRow(nil).Open}, nil
}

func TestFingerprintsHaveContentAndNoPaths(t *testing.T) {
	// Each call lays its files out in a new folder.
	fingerprint := func(a, b, labels, beside string, number int) [32]byte {
		dir := t.TempDir()
		c := &printed{Folder: filepath.Join(dir, "m"), Table: map[string]*int{"p": &number, "q": nil, "r": new(7)}}
		c.Labels, _ = json.Marshal(filepath.Join(dir, "labels.txt"))
		for name, content := range map[string]string{"m/a/w": a, "m/b/w": b, "labels.txt": labels, "beside": beside} {
			path := filepath.Join(dir, name)
			if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil || os.WriteFile(path, []byte(content), 0o600) != nil {
				t.Fatal("cannot write", path)
			}
			c.reads = append(c.reads, path)
		}
		cache := new(printer)
		set, faults := dag.Compile(t.Context(), []dag.Graph{{
			Name: "e", Cache: true, Inputs: []dag.Input{{Name: "x", Type: tensor.TypeOf(tensor.Int64)}},
			Nodes: []dag.Node{{Name: "s", Config: c}}, Outputs: []dag.Wire{{Name: "y", From: []string{"s.x"}}},
		}}, dag.Options{Files: &files.Finder{}, Sections: []dag.SectionConfig{{Section: cache, Kind: dag.CacheSection}}})
		if faults != nil {
			t.Fatal(faults)
		}
		if err := set.Open(t.Context(), set.Plans()...); err != nil {
			t.Fatal(err)
		}
		return cache.sum
	}
	first := fingerprint("1", "2", "3", "4", 5)
	if fingerprint("1", "2", "3", "4", 5) != first {
		t.Error("the same step in another folder has another fingerprint")
	}
	for change, sum := range map[string][32]byte{
		"a file in the folder": fingerprint("1", "x", "3", "4", 5),
		"two files' places":    fingerprint("2", "1", "3", "4", 5),
		"a named file":         fingerprint("1", "2", "x", "4", 5),
		"a file beside it":     fingerprint("1", "2", "3", "x", 5),
		"a value in a map":     fingerprint("1", "2", "3", "4", 6),
	} {
		if sum == first {
			t.Errorf("a change in %s goes unnoticed", change)
		}
	}
}
