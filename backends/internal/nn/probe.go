package nn

import (
	"cmp"
	"math"
	"math/rand/v2"

	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/tensor"
)

// probes returns made-up batches, which a GPU must answer as the CPU does.
func (e *Encoder) probes(options engine.Options) []map[string]tensor.Tensor {
	random := rand.New(rand.NewPCG(1, 1))
	if e.Image != nil {
		return []map[string]tensor.Tensor{e.Image.probe(random)}
	}

	maxTokens := cmp.Or(options.MaxAxis(tokenAxis.Name), e.Text.MaxTokens)
	rows := min(3, cmp.Or(options.MaxAxis(batchAxis.Name), options.MaxBatchSize, math.MaxInt))
	if options.Device == "tensorrt" && options.MaxBatchTokens > 0 { // its engine takes no more rows than fit at their longest
		rows = min(rows, max(1, options.MaxBatchTokens/maxTokens))
	}

	// Kernels are chosen by length, so there is a short batch and a longer one.
	var probes []map[string]tensor.Tensor
	for _, length := range []int{11, 136} {
		probes = append(probes, e.Text.probe(random, rows, min(length, maxTokens, e.Text.MaxTokens)))
	}
	return probes
}

// probe returns a batch whose rows differ in length, and have a gap in their mask.
func (t *Text) probe(random *rand.Rand, rows, length int) map[string]tensor.Tensor {
	probe := map[string]tensor.Tensor{}
	for _, in := range t.Inputs() {
		values := make([]int64, rows*length)
		for i := range values {
			row := i / length
			column := i % length
			switch {
			case in.Name != AttentionMask:
				values[i] = random.Int64N(int64(in.Limit))
			case column <= length/(1+3*row) && column != 2:
				values[i] = 1
			}
		}
		probe[in.Name] = tensor.New(values, rows, length)
	}
	return probe
}

// probe returns a batch of one image of noise.
func (i *Image) probe(random *rand.Rand) map[string]tensor.Tensor {
	values := make([]float32, i.Channels*i.Size[0]*i.Size[1])
	for at := range values {
		values[at] = 2*random.Float32() - 1
	}
	return map[string]tensor.Tensor{PixelValues: tensor.New(values, 1, i.Channels, i.Size[0], i.Size[1])}
}
