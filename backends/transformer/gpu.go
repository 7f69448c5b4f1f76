package transformer

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"

	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/tensor"
)

// A form is one way to write a model's graph. The plain one, which is empty, runs anywhere.
type form string

const (
	// fusedForm is for CUDA. It has fewer and larger operators.
	fusedForm form = "fused"
	// packedForm is fusedForm with no padding in attention either, by an operator that only CUDA has.
	packedForm form = "packed"
	// paddedForm is for TensorRT, which wants standard operators, and shapes that do not depend on values.
	paddedForm form = "padded"
)

func (a *architecture) fuses() bool { return a.form == fusedForm || a.form == packedForm }

// source returns the plain model, with what a GPU needs.
func (c *config) source(ctx context.Context, folder checkpoint.Folder, a *architecture) (engine.Source, error) {
	source, err := folder.Source(ctx, a.identity(), c.Precision, a.write)
	source.Host = a.host()
	source.Packed = !a.family.takesImages
	if err != nil || c.Device == "cpu" {
		return source, err
	}
	source.Probes = a.probes(c.Options)
	device := "cuda"
	tuned := a.in(fusedForm)
	switch {
	case c.Device == "tensorrt" && a.family.takesImages: // whose rows all have one shape
		return source, nil
	case c.Device == "tensorrt":
		device = "tensorrt"
		tuned = a.in(paddedForm)
	case c.PackedAttention && source.Half && !a.family.takesImages: // the kernels that skip the padding are for fp16
		tuned = a.in(packedForm)
	}
	formed, err := folder.Source(ctx, a.identity(), c.Precision, tuned.write)
	source.Forms = map[string]engine.Form{device: {
		Name:   string(tuned.form),
		Build:  formed.Build,
		Host:   tuned.host(),
		Pools:  tuned.averages(),
		Ragged: tuned.form == packedForm && !tuned.hasTokenAxis(),
	}}
	return source, err
}

func (a *architecture) in(f form) *architecture {
	formed := *a
	formed.form = f
	return &formed
}

// probes are a short batch and a longer one, since kernels are chosen by length. The rows differ in length, and have
// a gap in their mask.
func (a *architecture) probes(options engine.Options) (probes []map[string]tensor.Tensor) {
	if a.family.takesImages {
		return []map[string]tensor.Tensor{{pixelValues: a.noise()}}
	}
	rows := min(3, cmp.Or(options.MaxAxis(batchAxis.Name), options.MaxBatchSize, math.MaxInt))
	if options.Device == "tensorrt" && options.MaxBatchTokens > 0 { // its engine takes no more rows than fit at their longest
		rows = min(rows, max(1, options.MaxBatchTokens/cmp.Or(options.MaxAxis(tokenAxis.Name), a.MaxTokens())))
	}
	random := rand.New(rand.NewPCG(1, 1))
	for _, length := range []int{11, 136} {
		length = min(length, a.MaxTokens(), cmp.Or(options.MaxAxis(tokenAxis.Name), math.MaxInt))
		probe := map[string]tensor.Tensor{}
		for _, in := range a.inputs() {
			values := make([]int64, rows*length)
			for i := range values {
				if row, at := i/length, i%length; in.name != attentionMask {
					values[i] = random.Int64N(int64(in.limit))
				} else if at <= length/(1+3*row) && at != 2 {
					values[i] = 1
				}
			}
			probe[in.name] = tensor.New(values, rows, length)
		}
		probes = append(probes, probe)
	}
	return probes
}
