package pixels

import "math"

// The arithmetic here is OpenCV's, operation for operation. As in pillow.go, a conversion keeps a product apart from a sum.

// openCVStep returns the distance in the source between two pixels of the result.
func openCVStep(from, to int) float64 { return 1 / (float64(to) / float64(from)) }

// openCVNearest returns the source position of each pixel on one axis.
func openCVNearest(from, to int) []int {
	positions := make([]int, to)
	step := openCVStep(from, to)
	for i := range positions {
		positions[i] = min(int(float64(i)*step), from-1)
	}
	return positions
}

func (m Image) resizeAsOpenCV(width, height int, filter Filter) Image {
	isWholeFactor := func(from, to int) bool {
		return from%to == 0 && math.Abs(openCVStep(from, to)-float64(from/to)) < 0x1p-52
	}
	switch {
	case filter == OpenCVLinear && m.Width == 2*width && m.Height == 2*height,
		filter == OpenCVArea && isWholeFactor(m.Width, width) && isWholeFactor(m.Height, height):
		return m.averageBlocks(width, height)
	case filter == OpenCVArea && width <= m.Width && height <= m.Height:
		return m.averageAreas(width, height)
	}
	return m.interpolate(width, height, filter)
}

// neighbours are the pixels on one axis that make a pixel of the result: four for a cubic, and else the first two.
type neighbours struct {
	at     [4]int
	weight [4]int32 // with 11 bits of fraction
}

// newNeighbours returns the neighbours of each pixel on one axis of the result.
func newNeighbours(from, to int, filter Filter, horizontal bool) []neighbours {
	list := make([]neighbours, to)
	step := openCVStep(from, to)
	for i := range list {
		x := float32(float64((float64(i)+0.5)*step) - 0.5)
		first := int(math.Floor(float64(x)))
		x -= float32(first)
		if filter == OpenCVArea {
			first = int(float64(i) * step)
			x = max(0, float32(float64(i+1)-float64(float64(first+1)*(float64(to)/float64(from)))))
			x -= float32(int(x))
		}
		atEdge := first < 0 || first >= from-1
		if horizontal && atEdge && filter != OpenCVCubic {
			x = 0
		}
		weights := [4]float32{1 - x, x}
		if filter == OpenCVCubic {
			first--
			weights = cubicWeights(x)
		}
		for k, weight := range weights {
			list[i].at[k] = min(max(first+k, 0), from-1)
			list[i].weight[k] = int32(math.RoundToEven(float64(weight * 2048)))
		}
	}
	return list
}

func cubicWeights(x float32) (w [4]float32) {
	const a = -0.75
	inner := func(x float32) float32 { return float32((float32((a+2)*x)-(a+3))*x*x) + 1 }
	w[0] = float32((float32((float32(a*(x+1))-5*a)*(x+1))+8*a)*(x+1)) - 4*a
	w[1] = inner(x)
	w[2] = inner(1 - x)
	w[3] = 1 - w[0] - w[1] - w[2]
	return w
}

// interpolate resizes with two or four neighbours on each axis, in fixed point.
func (m Image) interpolate(width, height int, filter Filter) Image {
	out := New(width, height, m.Channels)
	columns := newNeighbours(m.Width, width, filter, true)
	count := 2
	if filter == OpenCVCubic {
		count = 4
	}

	// Row y, once resized across, is kept in place y%4: the rows that are needed together are adjacent.
	var cachedRows [4][]int32
	cachedY := [4]int{-1, -1, -1, -1}
	for i := range cachedRows {
		cachedRows[i] = make([]int32, width*m.Channels)
	}

	for y, n := range newNeighbours(m.Height, height, filter, false) {
		var rows [4][]int32
		for k, at := range n.at[:count] {
			rows[k] = cachedRows[at%4]
			if cachedY[at%4] != at {
				cachedY[at%4] = at
				interpolateAcross(rows[k], m.Row(at), m.Channels, columns, count)
			}
		}
		dst := out.Row(y)
		w := n.weight
		if count == 2 {
			upper := rows[0][:len(dst)]
			lower := rows[1][:len(dst)]
			for x := range dst {
				dst[x] = byte((w[0]*(upper[x]>>4)>>16 + w[1]*(lower[x]>>4)>>16 + 2) >> 2)
			}
			continue
		}
		for x := range dst {
			dst[x] = clamp((w[0]*rows[0][x] + w[1]*rows[1][x] + w[2]*rows[2][x] + w[3]*rows[3][x] + 1<<21) >> 22)
		}
	}
	return out
}

// interpolateAcross resizes one row, and leaves 11 bits of fraction in dst.
func interpolateAcross(dst []int32, src []byte, channels int, columns []neighbours, count int) {
	for x := range columns {
		n := &columns[x]
		to := dst[x*channels:][:channels]
		a := src[n.at[0]*channels:][:channels]
		b := src[n.at[1]*channels:][:channels]
		for c := range to {
			to[c] = n.weight[0]*int32(a[c]) + n.weight[1]*int32(b[c])
		}
		if count == 4 {
			a = src[n.at[2]*channels:][:channels]
			b = src[n.at[3]*channels:][:channels]
			for c := range to {
				to[c] += n.weight[2]*int32(a[c]) + n.weight[3]*int32(b[c])
			}
		}
	}
}

// averageBlocks shrinks by whole factors.
func (m Image) averageBlocks(width, height int) Image {
	out := New(width, height, m.Channels)
	across := m.Width / width
	down := m.Height / height
	sums := make([]int64, width*m.Channels)
	share := 1 / float32(across*down)
	for y := range height {
		clear(sums)
		for row := y * down; row < (y+1)*down; row++ {
			addBlockRow(sums, m.Row(row), m.Channels, across)
		}
		dst := out.Row(y)
		for i, sum := range sums {
			dst[i] = byte((sum + 2) >> 2) // OpenCV halves in integers, and rounds up
			if across != 2 || down != 2 {
				dst[i] = roundToByte(float32(sum) * share)
			}
		}
	}
	return out
}

// addBlockRow adds each run of across pixels in src to one pixel of sums.
func addBlockRow(sums []int64, src []byte, channels, across int) {
	for x := range len(sums) / channels {
		to := sums[x*channels:][:channels]
		for range across {
			for c := range to {
				to[c] += int64(src[c])
			}
			src = src[channels:]
		}
	}
}

func roundToByte(v float32) byte { return clamp(int32(math.RoundToEven(float64(v)))) }

// overlap is the share that a pixel of the image has in one of the result.
type overlap struct {
	from, to int
	share    float32
}

// overlaps returns the overlaps on one axis, in the order of the result.
func overlaps(from, to int) (list []overlap) {
	step := openCVStep(from, to)
	for i := range to {
		start := float64(float64(i) * step)
		end := start + step
		size := min(step, float64(from)-start)
		last := min(int(end), from-1)
		first := min(int(math.Ceil(start)), last)
		if part := float64(first) - start; part > 1e-3 {
			list = append(list, overlap{from: first - 1, to: i, share: float32(part / size)})
		}
		for at := first; at < last; at++ {
			list = append(list, overlap{from: at, to: i, share: float32(1 / size)})
		}
		if part := end - float64(last); part > 1e-3 {
			list = append(list, overlap{from: last, to: i, share: float32(min(part, 1, size) / size)})
		}
	}
	return list
}

// averageAreas shrinks by any factors.
func (m Image) averageAreas(width, height int) Image {
	out := New(width, height, m.Channels)
	columns := overlaps(m.Width, width)
	rows := overlaps(m.Height, height)
	line := make([]float32, width*m.Channels)
	sums := make([]float32, width*m.Channels)
	for i, row := range rows {
		clear(line)
		src := m.Row(row.from)
		for _, column := range columns {
			for c, value := range src[column.from*m.Channels:][:m.Channels] {
				line[column.to*m.Channels+c] += float32(float32(value) * column.share)
			}
		}
		for x, value := range line {
			sums[x] += float32(value * row.share)
		}
		if i+1 == len(rows) || rows[i+1].to != row.to {
			dst := out.Row(row.to)
			for x, sum := range sums {
				dst[x] = roundToByte(sum)
				sums[x] = 0
			}
		}
	}
	return out
}
