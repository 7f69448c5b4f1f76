package generate

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/backends/generate/internal/decode"
	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/dag"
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
	return 0, m, nil
}
func (m *skewed) NewBatch() decode.Batch     { return m }
func (m *skewed) Add(decode.State)           {}
func (*skewed) TokenBytes() int              { return 0 }
func (m *skewed) Arithmetic() dag.Arithmetic { return dag.Arithmetic{} }
func (m *skewed) Free()                      {}
func (m *skewed) Close() error               { *m.open--; return nil }

func (m *skewed) Step(_ context.Context, tokens []int32, _ bool) ([][]float32, error) {
	m.steps++
	return slices.Repeat([][]float32{{1, 2 + m.by*float32(m.steps-1)}}, len(tokens)), nil
}

func TestAGPUThatAnswersWronglyIsNotUsed(t *testing.T) {
	for _, c := range []struct {
		by   float32
		used bool
	}{{1e-5, true}, {0.1, false}} {
		var loaded int
		open := func(setup decode.Setup) (decode.Model, error) {
			loaded++
			if setup.Device == "cpu" {
				return &skewed{device: "cpu", open: &loaded}, nil
			}
			return &skewed{device: "cuda", by: c.by, open: &loaded}, nil
		}
		setup := decode.Setup{Device: "cuda", Precision: engine.Precision{Graph: "fp32"}, MaxRows: 2, MaxPrompt: 8, MaxAnswer: 8}
		model, err := openChecked(t.Context(), open, setup, 2)
		if c.used && (err != nil || model.(*skewed).device != "cuda" || model.Close() != nil) ||
			!c.used && (err == nil || !strings.Contains(err.Error(), "from the CPU's")) {
			t.Errorf("%v gave %v, %v", c, model, err)
		}
		if loaded != 0 {
			t.Errorf("%v left %d models loaded", c, loaded)
		}
	}
}
