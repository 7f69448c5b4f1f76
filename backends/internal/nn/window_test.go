package nn_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/backends/internal/models"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/tensor"
)

// widestWindow returns the length of the longest run of keys that a form's local layers visit, in a row of so many tokens.
func widestWindow(t *testing.T, form engine.Form, tokens int) (widest int) {
	t.Helper()
	ones := tensor.New(slices.Repeat([]int64{1}, tokens), 1, tokens)
	indices, err := form.Host.Feed(batch.Batch{Inputs: []tensor.Tensor{ones, ones}})
	if err != nil {
		t.Fatal(err)
	}
	for i, declared := range form.Host.Inputs {
		isLocal := strings.HasPrefix(declared.Name, "window_") || strings.HasPrefix(declared.Name, "segments_")
		if isLocal && indices[i].Rank() > 1 {
			widest = max(widest, slices.Max(indices[i].Shape()[1:]))
		}
	}
	return widest
}

func TestASlidingWindowIsLinearInEveryForm(t *testing.T) {
	for _, name := range []string{"modernbert-embedding", "mistral-embedding", "qwen3-embedding", "gemma3-embedding"} {
		path := filepath.Join(testenv.Root(), "backends", "transformer", "testdata", name, "config.json")
		model, err := models.ReadEncoder(path, models.EncoderOptions{Name: name})
		if err != nil {
			t.Fatal(err)
		}
		for _, formName := range []string{"", "fused", "packed"} {
			form := model.InForm(new(checkpoint.Weights), formName)
			short := widestWindow(t, form, 500)
			if long := widestWindow(t, form, 4000); short == 0 || long != short {
				t.Errorf("%s, %q: a token visits %d keys of 500, and %d of 4,000", name, formName, short, long)
			}
		}
	}
}
