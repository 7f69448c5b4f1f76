package nn

import (
	"slices"

	"github.com/tutti-gateway/tutti/tensor"
)

// segments cut a long row into overlapping rows of a bounded length. An operator that visits every key of a row then
// takes time and memory in proportion to the text's length.
//
// Each segment has a run of the row's tokens as its own, and around them the tokens that those see.
type segments struct {
	// before and after are the distances up to which a token sees others.
	before, after int
}

// segmentReaches is the length of a segment's own run, in reaches. The tokens around it are computed twice.
const segmentReaches = 8

// A segmentation is a batch whose rows are segments.
type segmentation struct {
	*packing
	// sources has the batch's packed token for each token of the segments, and results leads back.
	sources, results []int64
}

// tokens has the packed token of each token of the segments.
func (s segments) tokens() index {
	return newIndex("segment_tokens", tensor.Int64, []string{segmentName(packedAxis)}, func(p *packing) tensor.Tensor {
		return tensor.Vector(s.cut(p).sources)
	})
}

// results says where each packed token is among the segments' own.
func (s segments) results() index {
	return perTokenIndex("segment_results", func(p *packing) tensor.Tensor { return tensor.Vector(s.cut(p).results) })
}

// describe returns an index for the segments in place of the batch's rows.
func (s segments) describe(i index) index {
	axes := slices.Clone(i.axes)
	for at, axis := range axes {
		axes[at] = segmentName(axis)
	}
	return newIndex(segmentName(i.name), i.dtype, axes, func(p *packing) tensor.Tensor { return i.compute(s.cut(p).packing) })
}

func segmentName(name string) string { return "segments_" + name }

func (s segments) cut(p *packing) *segmentation {
	if p.segmentation != nil {
		return p.segmentation
	}
	cut := &segmentation{packing: &packing{text: p.text, mask: p.mask, bounds: []int{0}}}
	for row := range p.rows() {
		length := len(p.columnsOf(row))
		run := segmentReaches * s.before
		if length <= s.before+run+s.after {
			run = length
		}
		for first := 0; first < length; first += run {
			end := min(first+run, length)
			from := max(0, first-s.before)
			for token := first; token < end; token++ {
				cut.results = append(cut.results, int64(len(cut.columns)+token-from))
			}
			cut.add(p, row, from, min(length, end+s.after))
		}
	}
	p.segmentation = cut
	return cut
}

// add makes a segment of a range of one row's packed tokens.
func (s *segmentation) add(p *packing, row, from, to int) {
	columns := p.columnsOf(row)[from:to]
	for i, column := range columns {
		s.columns = append(s.columns, column-columns[0])
		s.sources = append(s.sources, int64(p.bounds[row]+from+i))
	}
	s.starts = append(s.starts, p.starts[row]+columns[0])
	s.bounds = append(s.bounds, len(s.columns))
	s.longest = max(s.longest, columns[len(columns)-1]-columns[0]+1)
}
