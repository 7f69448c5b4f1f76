package arrays

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/step/pick"
	"github.com/tutti-gateway/tutti/tensor"
)

// SliceKind is the step kind slice.
var SliceKind = dag.Kind{
	Name: "slice",
	Doc:  "Gives a part of `input` as `output`, as NumPy's `input[index]` does for one row.",
	New:  func() dag.Config { return &slicer{} },
}

type slicer struct {
	Index string `key:"index,required" doc:"For each axis, parted by commas: start:stop or start:stop:step, or one position, which drops the axis. Negative numbers count from the end, and ... stands for all other axes. Examples: \"0\", \"1:-1\", \":, :256\", \"..., -1\"."`

	cuts     []cut
	ellipsis int // the number of cuts before it
}

// cut is what is kept of one axis.
type cut struct {
	start, stop *int
	step        int // 0 for the single position start
}

func (s *slicer) Check(context.Context, *dag.Site) (dag.Signature, error) {
	s.cuts = nil
	s.ellipsis = -1
	for text := range strings.SplitSeq(s.Index, ",") {
		text = strings.TrimSpace(text)
		if text == "..." && s.ellipsis < 0 {
			s.ellipsis = len(s.cuts)
			continue
		}
		c, err := parseCut(text)
		if err != nil {
			return dag.Signature{}, dag.KeyErrorf("index", "%q: %w", text, err)
		}
		s.cuts = append(s.cuts, c)
	}
	if s.ellipsis < 0 {
		s.ellipsis = len(s.cuts)
	}
	return unary("index", s.result, s.apply), nil
}

var errCut = errors.New("expected a whole number, start:stop, start:stop:step or one ellipsis")

func parseCut(text string) (cut, error) {
	var numbers [3]*int
	parts := strings.Split(text, ":")
	if len(parts) > len(numbers) || text == "" {
		return cut{}, errCut
	}
	for i, part := range parts {
		part = strings.TrimSpace(part)
		if part != "" {
			number, err := strconv.ParseInt(part, 10, 32)
			if err != nil {
				return cut{}, errCut
			}
			numbers[i] = new(int(number))
		}
	}
	c := cut{start: numbers[0], stop: numbers[1], step: min(len(parts)-1, 1)}
	if numbers[2] != nil {
		c.step = *numbers[2]
		if c.step == 0 {
			return c, errors.New("the step cannot be 0")
		}
	}
	return c, nil
}

// span returns the first position that a range keeps of an axis, and how many. Ends that overshoot are pulled in.
func (c cut) span(size int) (first, count int) {
	low := 0
	high := size
	first = low
	stop := high
	if c.step < 0 {
		low = -1
		high = size - 1
		first = high
		stop = low
	}
	resolve := func(given *int, otherwise int) int {
		if given == nil {
			return otherwise
		}
		at, _ := position(*given, size)
		return min(max(at, low), high)
	}
	first, stop = resolve(c.start, first), resolve(c.stop, stop)
	if c.step < 0 {
		return first, max(0, (first-stop-c.step-1)/-c.step)
	}
	return first, max(0, (stop-first+c.step-1)/c.step)
}

// axis returns the axis that cut i applies to.
func (s *slicer) axis(i, rank int) int {
	if i < s.ellipsis {
		return i
	}
	return rank - len(s.cuts) + i
}

func (s *slicer) result(t tensor.Type) (tensor.Type, error) {
	if t.AnyRank {
		return t, nil
	}
	if len(s.cuts) > t.Rank() {
		return t, fmt.Errorf("it cuts %d axes, but the input is %s: the axis of rows is not counted", len(s.cuts), t)
	}
	shape := slices.Clone(t.Shape)
	for i, c := range slices.Backward(s.cuts) {
		axis := s.axis(i, t.Rank())
		switch size := shape[axis]; {
		case c.step == 0:
			if _, ok := position(*c.start, size); !ok && size != tensor.Variable {
				return t, fmt.Errorf("position %d is outside axis %d of %s", *c.start, axis, t)
			}
			shape = slices.Delete(shape, axis, axis+1)
		case size != tensor.Variable:
			_, shape[axis] = c.span(size)
		}
	}
	return tensor.TypeOf(t.DType, shape...), nil
}

func (s *slicer) apply(t tensor.Tensor) (tensor.Tensor, error) {
	result, err := s.result(t.Type())
	if err != nil {
		return t, err
	}
	if slices.Contains(result.Shape, 0) {
		return tensor.Zeros(result.DType, result.Shape...), nil
	}
	for i, c := range s.cuts {
		axis := s.axis(i, t.Rank())
		if c.step == 0 {
			at, _ := position(*c.start, t.Dim(axis))
			t = t.Slice(axis, at, at+1)
			continue
		}
		first, count := c.span(t.Dim(axis))
		if c.step == 1 {
			t = t.Slice(axis, first, first+count)
			continue
		}
		positions := make([]int, count)
		for j := range positions {
			positions[j] = first + j*c.step
		}
		t, err = pick.Along(t, axis, positions)
		if err != nil {
			return t, err
		}
	}
	return t.Reshape(result.Shape...)
}
