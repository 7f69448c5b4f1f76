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

	axes     []axisIndex
	ellipsis int // how many of axes come before the ellipsis, which is at the end unless it was written
}

// axisIndex is one comma-separated part of an index: the range or the single position to keep of one axis.
type axisIndex struct {
	start, stop *int // nil where left out
	step        int  // 0 for the single position start
}

func (s *slicer) Check(context.Context, *dag.Site) (dag.Signature, error) {
	s.axes = nil
	s.ellipsis = -1
	for text := range strings.SplitSeq(s.Index, ",") {
		text = strings.TrimSpace(text)
		if text == "..." && s.ellipsis < 0 {
			s.ellipsis = len(s.axes)
			continue
		}
		c, err := parseAxisIndex(text)
		if err != nil {
			return dag.Signature{}, dag.KeyErrorf("index", "%q: %w", text, err)
		}
		s.axes = append(s.axes, c)
	}
	if s.ellipsis < 0 {
		s.ellipsis = len(s.axes)
	}
	return unaryStep("index", s.outputType, s.apply), nil
}

var errAxisIndex = errors.New("expected a whole number, start:stop, start:stop:step or one ellipsis")

func parseAxisIndex(text string) (axisIndex, error) {
	var numbers [3]*int
	parts := strings.Split(text, ":")
	if len(parts) > len(numbers) || text == "" {
		return axisIndex{}, errAxisIndex
	}
	for i, part := range parts {
		part = strings.TrimSpace(part)
		if part != "" {
			number, err := strconv.ParseInt(part, 10, 32)
			if err != nil {
				return axisIndex{}, errAxisIndex
			}
			numbers[i] = new(int(number))
		}
	}
	c := axisIndex{start: numbers[0], stop: numbers[1]}
	if len(parts) > 1 {
		c.step = 1
	}
	if numbers[2] != nil {
		c.step = *numbers[2]
		if c.step == 0 {
			return c, errors.New("the step cannot be 0")
		}
	}
	return c, nil
}

// span returns the first position that a range keeps of an axis, and how many it keeps. Ends are clamped as NumPy does.
func (c axisIndex) span(size int) (first, count int) {
	if c.step < 0 {
		first = clampIndex(c.start, size-1, size, -1)
		stop := clampIndex(c.stop, -1, size, -1)
		return first, max(0, (first-stop-c.step-1)/-c.step)
	}
	first = clampIndex(c.start, 0, size, 0)
	stop := clampIndex(c.stop, size, size, 0)
	return first, max(0, (stop-first+c.step-1)/c.step)
}

// clampIndex resolves one end of a range, and clamps it to [lowest, lowest+size]. A nil end gives the fallback.
func clampIndex(end *int, fallback, size, lowest int) int {
	if end == nil {
		return fallback
	}
	at, _ := resolveIndex(*end, size)
	return min(max(at, lowest), lowest+size)
}

// axis returns the axis that s.axes[i] applies to, in a tensor of the given rank.
func (s *slicer) axis(i, rank int) int {
	if i < s.ellipsis {
		return i
	}
	return rank - len(s.axes) + i
}

func (s *slicer) outputType(t tensor.Type) (tensor.Type, error) {
	if t.AnyRank {
		return t, nil
	}
	if len(s.axes) > t.Rank() {
		return t, fmt.Errorf("it cuts %d axes, but the input is %s: the axis of rows is not counted", len(s.axes), t)
	}
	shape := slices.Clone(t.Shape)
	for i, c := range slices.Backward(s.axes) {
		axis := s.axis(i, t.Rank())
		switch size := shape[axis]; {
		case c.step == 0:
			if _, ok := resolveIndex(*c.start, size); !ok && size != tensor.Variable {
				return t, fmt.Errorf("position %d is outside axis %d of %s", *c.start, axis, t)
			}
			shape = slices.Delete(shape, axis, axis+1)
		case size != tensor.Variable:
			_, shape[axis] = c.span(size)
		}
	}
	return tensor.TypeOf(t.DType, shape...), nil
}

func (s *slicer) apply(req *dag.Request, t tensor.Tensor) (tensor.Tensor, error) {
	result, err := s.outputType(t.Type())
	if err != nil {
		return t, err
	}
	if slices.Contains(result.Shape, 0) {
		return tensor.Zeros(result.DType, result.Shape...), nil
	}
	for i, c := range s.axes {
		axis := s.axis(i, t.Rank())
		if c.step == 0 {
			at, _ := resolveIndex(*c.start, t.Dim(axis))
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
		t, err = pick.Along(req, t, axis, positions)
		if err != nil {
			return t, err
		}
	}
	return t.Reshape(result.Shape...)
}
