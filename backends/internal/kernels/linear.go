package kernels

import "sync"

// An Activation is a function that a linear layer applies to each of its outputs.
type Activation int

// The activations. Their numbers are written into graphs.
const (
	Identity Activation = iota
	ReLU
	GELU
	TanhGELU
	SiLU
)

// A Linear is a linear layer.
type Linear struct {
	Format  Format
	In, Out int
	// Packed is what Pack has made of the weights and the bias.
	Packed     []byte
	Activation Activation
	// Gated says that Packed has a second layer, as Gate joins them. Its outputs multiply those of the activation.
	Gated bool
}

// PackedOutputs returns the number of outputs that the layer's packed weights have.
func (l Linear) PackedOutputs() int {
	if l.Gated {
		return 2 * roundUp(l.Out, panelWidth)
	}
	return l.Out
}

// Gate joins two layers of one size, which are not ByInput and have biases, as the weights of a Gated one.
// They take turns by panels, in the order in which they are read.
func Gate(activated, factors Weights) Weights {
	in := activated.In
	out := Linear{Out: activated.Out, Gated: true}.PackedOutputs()
	joined := Weights{In: in, Out: out, Values: make([]float32, out*in), Bias: make([]float32, out)}
	for turn, w := range []Weights{activated, factors} {
		for first := 0; first < w.Out; first += panelWidth {
			end := min(first+panelWidth, w.Out)
			at := 2*first + turn*panelWidth
			copy(joined.Values[at*in:], w.Values[first*in:end*in])
			copy(joined.Bias[at:], w.Bias[first:end])
		}
	}
	return joined
}

const (
	// maxGroupTiles is how many tiles a task multiplies by each panel. They stay in the core's own cache meanwhile.
	maxGroupTiles = 16
	// leastThreadTiles is how many tiles each thread must get, for threads to share out the rows and not the outputs.
	leastThreadTiles = 8
	// leastCostlyRows is the number of rows below which reading the weights takes longer than multiplying.
	leastCostlyRows = 8
)

// Linear sets each row of out to activation(x × weights + bias + residual). residual may be nil.
func (set *InstructionSet) Linear(l Linear, out, x, residual []float32, threads Threads) {
	rows := len(x) / l.In
	tiles := ceilDiv(rows, tileRows)
	panels := ceilDiv(l.Out, panelWidth)
	workers := threads.worth(max(rows, leastCostlyRows) * l.In * l.PackedOutputs())

	rowWorkers := max(1, min(workers, tiles/leastThreadTiles))
	columnParts := min(panels, workers/rowWorkers)
	rowParts := roundUp(ceilDiv(tiles, maxGroupTiles), rowWorkers)

	threads.each(rowParts*columnParts, workers, func(part int) {
		from, to := share(part/columnParts, rowParts, tiles)
		from *= tileRows
		to = min(to*tileRows, rows)

		t := linearTasks.Get().(*linearTask)
		t.set = set
		t.Linear = l
		t.rows = to - from
		t.x = x[from*l.In : to*l.In]
		t.out = out[from*l.Out : to*l.Out]
		if residual != nil {
			t.residual = residual[from*l.Out : to*l.Out]
		}
		t.run(share(part%columnParts, columnParts, panels))
		*t = linearTask{linearScratch: t.linearScratch}
		linearTasks.Put(t)
	})
}

var linearTasks = sync.Pool{New: func() any { return new(linearTask) }}

// A linearTask computes some panels of a layer, for some rows.
type linearTask struct {
	set *InstructionSet
	Linear
	rows             int
	x, out, residual []float32
	// tiles has the quantized rows.
	tiles []byte
	// infinite has the rows with an infinity, which no scale can hold.
	infinite []infiniteRow

	linearScratch
}

type linearScratch struct {
	tileMemory, rowMemory, edgeMemory, factorMemory buffer
}

func (t *linearTask) run(fromPanel, toPanel int) {
	if t.Format != FP32 {
		t.quantizeRows()
	}
	size := layouts[t.Format].panelBytes(t.In)
	if t.Gated {
		size *= 2
	}
	panels := t.Packed[balanceBytes(t.In):]
	for i := fromPanel; i < toPanel; i++ {
		panel := panels[i*size : (i+1)*size]
		ahead := panels[min(i+1, toPanel-1)*size:]
		if first := i * panelWidth; first+panelWidth > t.Out {
			t.computeEdge(first, panel)
		} else if t.residual == nil {
			t.compute(t.out[first:], t.Out, zeros, 0, panel, ahead)
		} else {
			t.compute(t.out[first:], t.Out, t.residual[first:], t.Out, panel, ahead)
		}
	}
}

// computeEdge computes the last panel in scratch memory, where it has fewer outputs than the kernels write.
func (t *linearTask) computeEdge(first int, panel []byte) {
	size := t.rows * panelWidth
	memory := t.edgeMemory.floats(2 * size)
	out := memory[:size]
	residual := memory[size:]
	clear(residual)
	if t.residual != nil {
		for row := range t.rows {
			copy(residual[row*panelWidth:], t.residual[row*t.Out:][first:t.Out])
		}
	}
	t.compute(out, panelWidth, residual, panelWidth, panel, panel)
	for row := range t.rows {
		copy(t.out[row*t.Out:][first:t.Out], out[row*panelWidth:])
	}
}

// compute writes the outputs of one panel, or in a Gated layer of a pair of them.
func (t *linearTask) compute(out []float32, stride int, residual []float32, residualStride int, panel, ahead []byte) {
	if !t.Gated {
		t.multiply(out, stride, residual, residualStride, panel, ahead)
		t.activate(out, stride)
		return
	}
	second := panel[len(panel)/2:]
	factors := t.factorMemory.floats(t.rows * panelWidth)
	t.multiply(out, stride, residual, residualStride, panel, second)
	t.activate(out, stride)
	t.multiply(factors, panelWidth, zeros, 0, second, ahead)
	t.set.gate(out, factors, t.rows, stride)
}

// multiply sets out to the rows' products with one panel, plus its bias and the residual.
func (t *linearTask) multiply(out []float32, stride int, residual []float32, residualStride int, panel, ahead []byte) {
	out = strided(out, t.rows, panelWidth, stride)
	residual = strided(residual, t.rows, panelWidth, residualStride)
	if t.Format == FP32 {
		t.multiplyFloats(out, stride, residual, residualStride, view[float32](panel))
	} else {
		l := layouts[t.Format]
		t.set.multiply[t.Format](out, residual, t.tiles, panel, ahead, t.rows, l.blocks(t.In), stride, residualStride, l.tileBytes(t.In))
	}
	for _, row := range t.infinite {
		row.addTo(out[row.index*stride:][:panelWidth], t.Format, panel)
	}
}

func (t *linearTask) activate(out []float32, stride int) {
	switch t.Activation {
	case ReLU:
		t.set.relu(out, t.rows, stride)
	case GELU:
		t.set.gelu(out, erfConstants, t.rows, stride)
	case TanhGELU:
		t.set.gelu(out, tanhConstants, t.rows, stride)
	case SiLU:
		t.set.silu(out, erfConstants, t.rows, stride)
	}
}

func (t *linearTask) multiplyFloats(out []float32, stride int, residual []float32, residualStride int, panel []float32) {
	t.set.multiplyFloats(out, panel, t.x, panel[2*panelWidth:], t.rows, t.In, stride, panelWidth, 0, t.In, 1)
	if t.residual == nil {
		return
	}
	for row := range t.rows {
		sums := out[row*stride:][:panelWidth]
		for i, value := range residual[row*residualStride:][:panelWidth] {
			sums[i] += value
		}
	}
}
