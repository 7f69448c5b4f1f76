package nn

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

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

// kernelProbes returns the batches on which the kernels are checked against fp32.
func (e *Encoder) kernelProbes(target Target) []map[string]tensor.Tensor {
	if e.Image != nil {
		return engine.Probes(e.declareInputs(), 0)
	}
	if e.checksEmptyText(target) {
		return engine.ProbesOf(e.declareInputs(), e.Text.Vocabulary, 2, 3)
	}
	return engine.Probes(e.declareInputs(), e.Text.Vocabulary)
}

// checksEmptyText reports whether the kernels must also suit the shortest texts. A sparse head's error is largest there,
// and would be lost among the weights of longer ones. A user who names a precision has chosen speed instead.
func (e *Encoder) checksEmptyText(target Target) bool {
	return e.Sparse != nil && target.Precision.Asked == "auto"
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

// probe returns the inputs on which the kernels are checked against fp32: a prompt, or one step of a few answers whose
// caches hold noise.
func (s *Seq2Seq) probe(l layout) map[string]tensor.Tensor {
	const (
		commonIDs = 5000
		endToken  = 1 // of T5, whose states are at their most extreme there
		room      = 3
	)
	random := rand.New(rand.NewPCG(1, 1))
	ids := make([]int32, 8)
	for i := range ids[1:] {
		ids[1+i] = random.Int32N(int32(min(s.Vocabulary, commonIDs)))
	}
	ids[len(ids)-1] = min(endToken, int32(s.Vocabulary-1))
	probe := map[string]tensor.Tensor{idsName: tensor.Vector(ids)}
	if l == promptLayout {
		return probe
	}

	noise := make([]float32, len(ids)*s.Heads*room*s.HeadSize)
	for i := range noise {
		noise[i] = random.Float32() - 0.5
	}
	for _, cache := range []kvCache{answerCache, promptCache} {
		probe[cache.lengths()] = tensor.Vector(slices.Repeat([]int32{room - 1}, len(ids)))
		for plane := range s.Planes() {
			probe[cache.planeInput(plane)] = tensor.New(noise, len(ids), s.Heads, room, s.HeadSize)
		}
	}
	return probe
}
