package kernels

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"sync"
)

// Weights are those of a linear layer.
type Weights struct {
	In, Out int
	// Values are [Out, In], or [In, Out] if ByInput is set.
	Values  []float32
	ByInput bool
	// Bias may be nil.
	Bias []float32
}

// errNotFinite keeps a layer out of the integer formats.
var errNotFinite = errors.New("a linear layer has a weight that is not finite, or close to it")

// Pack returns weights as Linear takes them.
func Pack(format Format, w Weights) ([]byte, error) {
	l := layouts[format]
	packed := new(buffer).bytes(format.PackedSize(w.In, w.Out))
	balance := view[float32](packed)[:w.In]
	if format != FP32 {
		if err := w.chooseBalance(balance); err != nil {
			return nil, err
		}
	}

	var workers sync.WaitGroup
	panels := ceilDiv(w.Out, panelWidth)
	parts := min(panels, runtime.GOMAXPROCS(0))
	for part := range parts {
		workers.Go(func() {
			p := packer{Weights: w, layout: l, balance: balance, rows: make([][panelWidth]float32, roundUp(w.In, l.blockSize))}
			from, to := share(part, parts, panels)
			for panel := from; panel < to; panel++ {
				p.pack(format, packed[balanceBytes(w.In)+panel*l.panelBytes(w.In):][:l.panelBytes(w.In)], panel*panelWidth)
			}
		})
	}
	workers.Wait()
	return packed, nil
}

// chooseBalance sets the factor by which each input is multiplied, and its weights are divided.
//
// Transformers have a few inputs that are huge and have tiny weights. Rounding would lose both those weights and the
// other inputs of their block. The factor is the root of the size of an input's weights, which halves that imbalance.
func (w Weights) chooseBalance(balance []float32) error {
	squares := w.squaresByInput()
	var mean float64
	for _, sum := range squares {
		mean += sum / float64(w.In)
	}
	if !(mean < 1e50) {
		return errNotFinite
	}
	const tiny = 1e-12
	for i, sum := range squares {
		balance[i] = float32(math.Sqrt(math.Sqrt(max(tiny, sum/max(mean, math.SmallestNonzeroFloat64)))))
	}
	return nil
}

func (w Weights) squaresByInput() []float64 {
	squares := make([]float64, w.In)
	if w.ByInput {
		for i := range squares {
			var sum float64
			for _, value := range w.Values[i*w.Out:][:w.Out] {
				sum += float64(value) * float64(value) // which is exact, fused or not
			}
			squares[i] = sum
		}
		return squares
	}
	for output := range w.Out {
		for i, value := range w.Values[output*w.In:][:w.In] {
			squares[i] += float64(value) * float64(value)
		}
	}
	return squares
}

// A packer packs panels, one after the other.
type packer struct {
	Weights
	layout
	balance []float32
	// rows has the panel's weights by input, in whole blocks.
	rows [][panelWidth]float32
}

func (p packer) pack(format Format, panel []byte, first int) {
	width := min(panelWidth, p.Out-first)
	p.read(first, width)
	header := view[float32](panel)
	if p.Bias != nil {
		copy(header[panelWidth:], p.Bias[first:first+width])
	}
	switch format {
	case FP32:
		copy(view[float32](panel[headerBytes:]), view[float32](p.rows))
	case Int16:
		roundPanel[int16](p, panel)
	case Int8:
		roundPanel[int8](p, panel)
	}
}

// read fills p.rows with the weights of some outputs.
func (p packer) read(first, width int) {
	clear(p.rows)
	if p.ByInput {
		for i := range p.In {
			copy(p.rows[i][:], p.Values[i*p.Out+first:][:width])
		}
		return
	}
	set := portable
	if fastest := Fastest(); fastest != nil {
		set = fastest
	}
	set.transposeMatrix(view[float32](p.rows), p.Values[first*p.In:], width, p.In, panelWidth, p.In, 1)
}

// chooseSteps divides p.rows by the balance, and returns for each column the least step that keeps it within the limits.
func (p packer) chooseSteps() (steps [panelWidth]float64) {
	var largest [panelWidth]uint32
	for block := 0; block < p.In; block += p.blockSize {
		var squares [panelWidth]float64
		for i := block; i < min(block+p.blockSize, p.In); i++ {
			row := &p.rows[i]
			inverse := 1 / p.balance[i]
			for column := range row {
				value := row[column] * inverse
				row[column] = value
				squares[column] += float64(value) * float64(value)
				largest[column] = max(largest[column], math.Float32bits(value)&math.MaxInt32)
			}
		}
		for column, sum := range squares {
			steps[column] = max(steps[column], math.Sqrt(sum)/p.weightNormLimit)
		}
	}
	if p.boundsPairs {
		for pair := range slices.Chunk(p.rows, 2) {
			for column := range largest {
				largest[column] = max(largest[column], math.Float32bits(pair[0][column]+pair[1][column])&math.MaxInt32)
			}
		}
	}
	for column, bits := range largest {
		steps[column] = max(steps[column], float64(math.Float32frombits(bits))/p.weightLimit, 1e-37)
	}
	return steps
}

func roundPanel[T int16 | int8](p packer, panel []byte) {
	var factors [panelWidth]float32
	for column, step := range p.chooseSteps() {
		factors[column] = float32(1 / step)
		view[float32](panel)[column] = scaleShift / factors[column]
	}

	inStep := 4 / p.numberBytes
	for i := range p.In {
		integers := view[T](panel[p.weightAt(i, 0):])
		for column, value := range &p.rows[i] {
			integers[column*inStep] = T(roundWeight(float32(value*factors[column]), p.offsetBytes == 0))
		}
	}
	if p.offsetBytes > 0 {
		p.writeOffsets(panel)
	}
}

// roundWeight rounds to the nearest integer. With keepSign only zero becomes zero, so that an infinite input gives what
// it does in fp32.
func roundWeight(value float32, keepSign bool) int32 {
	const rounder = 3 << 22
	rounded := int32(math.Float32bits(value+rounder) - math.Float32bits(rounder))
	if rounded == 0 && keepSign && value != 0 {
		return int32(math.Copysign(1, float64(value)))
	}
	return rounded
}

func (p packer) writeOffsets(panel []byte) {
	for block := range p.blocks(p.In) {
		start := panel[headerBytes+block*p.panelBlockBytes():][:p.panelBlockBytes()]
		offsets := view[int32](start[:p.offsetBytes])
		for i, weight := range view[int8](start[p.offsetBytes:]) {
			offsets[i%stepBytes/4] -= 128 * int32(weight)
		}
	}
}
