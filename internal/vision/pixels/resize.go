package pixels

// Filter is one library's way to resize.
// Pillow's filters smooth what they shrink. Of OpenCV's, only OpenCVArea does.
type Filter uint8

// The filters.
const (
	PillowNearest Filter = iota
	PillowBilinear
	PillowBicubic
	PillowLanczos
	PillowBox
	PillowHamming
	OpenCVNearest
	OpenCVLinear
	OpenCVCubic
	OpenCVArea
)

// Resize stretches the image to a size, which must pass CheckSize. Each channel is resized by itself, alpha too.
func (m Image) Resize(width, height int, filter Filter) (Image, error) {
	if max(m.Width, m.Height) > MaxSide {
		return Image{}, invalidf("the image is %dx%d, and the limit is %d pixels a side", m.Width, m.Height, MaxSide)
	}
	if err := CheckSize(width, height); err != nil {
		return Image{}, err
	}
	switch {
	case width == m.Width && height == m.Height:
		return m, nil
	case filter == PillowNearest:
		return m.pickPixels(pillowNearest(m.Width, width), pillowNearest(m.Height, height)), nil
	case filter == OpenCVNearest:
		return m.pickPixels(openCVNearest(m.Width, width), openCVNearest(m.Height, height)), nil
	case filter < OpenCVNearest:
		return m.resizeAsPillow(width, height, pillowKernels[filter]), nil
	}
	return m.resizeAsOpenCV(width, height, filter), nil
}

// pickPixels returns the pixels at the given columns and rows.
func (m Image) pickPixels(columns, rows []int) Image {
	out := New(len(columns), len(rows), m.Channels)
	for y, row := range rows {
		from := m.Row(row)
		to := out.Row(y)
		for x, column := range columns {
			for c := range m.Channels {
				to[x*m.Channels+c] = from[column*m.Channels+c]
			}
		}
	}
	return out
}

func clamp(v int32) byte { return byte(min(max(v, 0), 255)) }
