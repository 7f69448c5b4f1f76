package generate

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/backends/generate/internal/decode"
)

// A skewed model has logits that are off by some amount once it reads its cache.
type skewed struct {
	decode.Batch
	device string
	by     float32
	steps  int
	open   *int
}

func (m *skewed) Start(context.Context, []int32, bool) (int32, decode.State, error) {
	return 0, nil, nil
}
func (m *skewed) NewBatch() decode.Batch { return m }
func (m *skewed) Add(decode.State)       {}
func (m *skewed) Device() string         { return m.device }
func (m *skewed) Close() error           { *m.open--; return nil }

func (m *skewed) Step(_ context.Context, tokens []int32, _ bool) ([][]float32, error) {
	m.steps++
	return slices.Repeat([][]float32{{1, 2 + m.by*float32(m.steps-1)}}, len(tokens)), nil
}

func TestAGPUThatAnswersWronglyIsNotUsed(t *testing.T) {
	for _, c := range []struct {
		device string
		by     float32
		want   string
	}{{"auto", 1e-5, "cuda"}, {"auto", 0.1, "cpu"}, {"cuda", 0.1, "from the CPU's"}} {
		var loaded int
		open := func(setup decode.Setup) (decode.Model, error) {
			if loaded++; setup.Device == "cpu" {
				return &skewed{device: "cpu", open: &loaded}, nil
			}
			return &skewed{device: "cuda", by: c.by, open: &loaded}, nil
		}
		model, err := openChecked(t.Context(), open, decode.Setup{Device: c.device, MaxRows: 2, MaxPrompt: 8, MaxAnswer: 8}, 2)
		if err == nil && (model.Device() != c.want || model.Close() != nil) || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v gave %v, %v", c, model, err)
		}
		if loaded != 0 {
			t.Errorf("%v left %d models loaded", c, loaded)
		}
	}
}
