package kernels

// A Format is the kind of number in which a linear layer multiplies.
//
// In the integer formats, each row of the input is cut into blocks, and each block is scaled and rounded by itself.
// Each output's weights have one scale. A block's products are summed exactly in an int32, and the blocks in fp32.
//
// Int16 scales by Euclidean norms: a block of the input has a norm of at most 32,764 once rounded, and a block of the
// weights one of at most 65,507. By the Cauchy-Schwarz inequality their product fits an int32, whatever the data.
//
// Int8 scales by the largest element, and its sums are far from that limit. Two neighbouring weights add up to 128 at
// most, since AVX2 sums their products with unsigned bytes in 16 bits.
type Format int

// The formats. Their numbers are written into graphs.
const (
	FP32 Format = iota
	Int16
	Int8
)

func (f Format) String() string { return [...]string{"fp32", "int16", "int8"}[f] }

const (
	// panelWidth is the number of outputs whose weights lie together, as a panel. A panel is a sequence of steps, each of
	// which has four bytes for each output: the weights of one, two or four inputs.
	panelWidth = 32
	stepBytes  = 4 * panelWidth
	// headerBytes come before a panel's steps: the outputs' scales, and then their biases.
	headerBytes = 2 * stepBytes

	// tileRows is the number of rows that are multiplied at once, as a tile. A quantized tile is a sequence of blocks,
	// each of which has the integers of each row, and then scaleBytes for their scales.
	tileRows   = 6
	scaleBytes = 32
	// groupSize is the number of inputs that are quantized at once. It is a multiple of each block's size.
	groupSize = 128

	// scaleShift moves a factor from the rows' scales to the weights', so that a sum is as far from overflow as its result.
	scaleShift = 1 << 16
)

// A layout has the sizes and the limits of a format.
type layout struct {
	// blockSize is the number of inputs in a block, and numberBytes the size of one.
	blockSize, numberBytes int
	// offsetBytes come before the steps of each block of a panel. They hold the int32 from which each output's sum starts
	// in assembly, whose instructions take the input as unsigned, and so 128 higher.
	offsetBytes int
	// inputLimit is what a block of the input is scaled to: its norm, or its largest element.
	inputLimit float32
	// weightLimit bounds a weight, and weightNormLimit the norm of a block of them.
	weightLimit, weightNormLimit float64
	// boundsPairs has weightLimit bound the sum of each pair of weights too.
	boundsPairs bool
}

var layouts = [...]layout{
	FP32:  {blockSize: 1, numberBytes: 4},
	Int16: {blockSize: 32, numberBytes: 2, inputLimit: 32760, weightLimit: 32766, weightNormLimit: 65500},
	Int8: {
		blockSize: 128, numberBytes: 1, offsetBytes: stepBytes,
		inputLimit: 127, weightLimit: 127, weightNormLimit: 65500, boundsPairs: true,
	},
}

func (l layout) blocks(in int) int { return ceilDiv(in, l.blockSize) }

// rowBytes is the size of one row's block.
func (l layout) rowBytes() int { return l.blockSize * l.numberBytes }

// tileBlockBytes is the size of one block of a quantized tile.
func (l layout) tileBlockBytes() int { return tileRows*l.rowBytes() + scaleBytes }

func (l layout) tileBytes(in int) int { return l.blocks(roundUp(in, groupSize)) * l.tileBlockBytes() }

// panelBlockBytes is the size of one block of a panel.
func (l layout) panelBlockBytes() int { return l.offsetBytes + panelWidth*l.rowBytes() }

func (l layout) panelBytes(in int) int { return headerBytes + l.blocks(in)*l.panelBlockBytes() }

// weightAt returns where the weight of an input lies in a panel, for one of its columns.
func (l layout) weightAt(input, column int) int {
	within := input % l.blockSize * l.numberBytes
	block := headerBytes + input/l.blockSize*l.panelBlockBytes() + l.offsetBytes
	return block + within/4*stepBytes + 4*column + within%4
}

// balanceBytes is the size of what packed weights have before their panels: a factor for each input.
func balanceBytes(in int) int { return 4 * roundUp(in, groupSize) }

// PackedSize returns the bytes that Pack gives for a layer.
func (f Format) PackedSize(in, out int) int {
	return balanceBytes(in) + ceilDiv(out, panelWidth)*layouts[f].panelBytes(in)
}

func ceilDiv(n, unit int) int { return (n + unit - 1) / unit }

func roundUp(n, unit int) int { return ceilDiv(n, unit) * unit }
