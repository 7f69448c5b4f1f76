package checkpoint_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/fetch/files"
)

func TestAByteOfACheckpointIn16BitsCountsTwice(t *testing.T) {
	for config, want := range map[string]float64{
		`{}`:                         1,
		`{"dtype": "float32"}`:       1,
		`{"dtype": {"": "float16"}}`: 1,
		`{"dtype": "bfloat16"}`:      2,
		`{"torch_dtype": "float16"}`: 2,
	} {
		folder := checkpoint.Folder{Files: &files.Finder{}, Ref: t.TempDir()}
		if err := os.WriteFile(filepath.Join(folder.Ref, "config.json"), []byte(config), 0o600); err != nil {
			t.Fatal(err)
		}
		got := folder.Footprint(t.Context(), &dag.Footprint{PerFileByte: 1, WhileLoading: 1})
		if got.PerFileByte != want || got.WhileLoading != want {
			t.Errorf("%s gives %+v, want %v for each byte", config, got, want)
		}
	}
}
