package pixels

import "github.com/tutti-gateway/tutti/tensor"

// Layout is the order of a tensor's axes.
type Layout uint8

// The layouts.
const (
	CHW Layout = iota
	HWC
)

// Normalizer turns images into the numbers that a model takes. It is safe for concurrent use.
type Normalizer struct {
	layout Layout
	table  tensor.Tensor // [channels,256]
}

// NewNormalizer returns a normalizer that gives f's value for each byte of each channel, cast to dtype as Tensor.Cast
// does. f is called only here, to fill a table, so any formula is as quick as any other. The only error is that of the
// cast.
func NewNormalizer(channels int, dtype tensor.DType, layout Layout, f func(channel int, value byte) float32) (Normalizer, error) {
	values := make([]float32, channels*256)
	for i := range values {
		values[i] = f(i/256, byte(i))
	}
	table, err := tensor.New(values, channels, 256).Cast(dtype)
	return Normalizer{layout: layout, table: table}, err
}

// Apply returns the normalized image as [C,H,W] or [H,W,C].
func (n Normalizer) Apply(m Image) (tensor.Tensor, error) {
	if m.Channels != n.table.Dim(0) {
		return tensor.Tensor{}, invalidf("expected an image with %d channels, but it has %d", n.table.Dim(0), m.Channels)
	}
	shape := []int{m.Channels, m.Height, m.Width}
	if n.layout == HWC {
		shape = []int{m.Height, m.Width, m.Channels}
	}
	var raw []byte
	switch n.table.DType().Size() {
	case 1:
		raw = lookUp[uint8](n, m, tensor.Uint8)
	case 2:
		raw = lookUp[uint16](n, m, tensor.Uint16)
	case 4:
		raw = lookUp[uint32](n, m, tensor.Uint32)
	default:
		raw = lookUp[uint64](n, m, tensor.Uint64)
	}
	return tensor.Adopt(n.table.DType(), raw, shape...)
}

// lookUp returns the table's element for each byte of an image. Elements are copied as the integers of their size, so
// one function serves every type.
func lookUp[T uint8 | uint16 | uint32 | uint64](n Normalizer, m Image, dtype tensor.DType) []byte {
	bits, _ := tensor.Adopt(dtype, n.table.Raw(), n.table.Len()) // the sizes are equal
	out := make([]T, len(m.Pix))
	area := m.Width * m.Height
	for c := range m.Channels {
		table := (*[256]T)(tensor.Values[T](bits)[256*c:])
		if n.layout == HWC {
			for i := c; i < len(out); i += m.Channels {
				out[i] = table[m.Pix[i]]
			}
			continue
		}
		plane := out[c*area:][:area]
		for i := range plane {
			plane[i] = table[m.Pix[i*m.Channels+c]]
		}
	}
	return tensor.Vector(out).Raw()
}
