package boxes

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/tutti-gateway/tutti/dag/turn"
)

// maxCandidates is how many of the best detections Suppress looks at.
const maxCandidates = 30_000

// Detection is a box that a model has found.
type Detection struct {
	Box
	Score float64
	Class int
}

// SSD reads the outputs of a TensorFlow detector: y1, x1, y2 and x2 for each box, its score, and its class unless
// classes is nil. Boxes that score threshold or more are kept, in order. A box that is not finite is left out.
func SSD(corners, scores, classes []float64, threshold float64) ([]Detection, error) {
	classesFit := classes == nil || len(classes) == len(scores)
	if len(corners) != 4*len(scores) || !classesFit {
		return nil, fmt.Errorf("there are %d scores, %d coordinates and %d classes, and each score needs 4 coordinates and 1 class",
			len(scores), len(corners), len(classes))
	}
	var found []Detection
	for i, score := range scores {
		c := corners[4*i:]
		d := Detection{Box: Box{X1: c[1], Y1: c[0], X2: c[3], Y2: c[2]}, Score: score}
		if !meetsThreshold(score, threshold) || !d.Finite() {
			continue
		}
		if classes != nil {
			d.Class = truncate(classes[i])
			if float64(d.Class) != classes[i] {
				return nil, fmt.Errorf("box %d has the class %v, which is no index", i, classes[i])
			}
		}
		found = append(found, d)
	}
	return found, nil
}

// YOLOv5 reads a row for each box: its centre, its size, its objectness and a score for each class. The best
// class of each is kept, if that score times the objectness is threshold or more. There must be at least one class.
func YOLOv5(values []float32, classes int, threshold float64) []Detection {
	var found []Detection
	for row := range slices.Chunk(values, 5+classes) {
		best := float32(math.Inf(-1))
		class := 0
		for c, score := range row[5:] {
			if score > best {
				best = score
				class = c
			}
		}
		if score := float64(best * row[4]); meetsThreshold(score, threshold) {
			found = appendCentered(found, row, 1, score, class)
		}
	}
	return found
}

// YOLOv8 is as YOLOv5, but reads a column for each box, which has no objectness.
func YOLOv8(values []float32, classes int, threshold float64) []Detection {
	count := len(values) / (4 + classes)
	best := slices.Repeat([]float32{float32(math.Inf(-1))}, count)
	class := make([]int, count)
	for c := range classes {
		for i, score := range values[(4+c)*count:][:count] {
			if score > best[i] {
				best[i] = score
				class[i] = c
			}
		}
	}
	var found []Detection
	for i, score := range best {
		if meetsThreshold(float64(score), threshold) {
			found = appendCentered(found, values[i:], count, float64(score), class[i])
		}
	}
	return found
}

// meetsThreshold compares at the precision of models' outputs, where a score of 0.7 is below the float64 0.7.
func meetsThreshold(score, threshold float64) bool {
	return float32(score) >= float32(threshold) && isFinite(score)
}

// appendCentered appends a detection whose centre and size lie stride apart in v, unless they are not finite.
func appendCentered(found []Detection, v []float32, stride int, score float64, class int) []Detection {
	box := Centered(float64(v[0]), float64(v[stride]), float64(v[2*stride]), float64(v[3*stride]))
	if !box.Finite() {
		return found
	}
	return append(found, Detection{Box: box, Score: score, Class: class})
}

// Suppress returns at most limit detections, from the best down, without those that overlap a better one by more
// than overlap. Unless acrossClasses is set, only boxes of one class compete. found is overwritten. The only error is the turn's.
func Suppress(t *turn.Turn, found []Detection, overlap float64, acrossClasses bool, limit int) ([]Detection, error) {
	if err := turn.SortStable(t, found, func(a, b Detection) int { return cmp.Compare(b.Score, a.Score) }); err != nil {
		return nil, err
	}
	kept := found[:0]
	for _, d := range found[:min(len(found), maxCandidates)] {
		if len(kept) == limit {
			break
		}
		if err := t.Check(); err != nil {
			return nil, err
		}
		suppresses := func(better Detection) bool {
			competes := acrossClasses || better.Class == d.Class
			return competes && better.Overlap(d.Box) > overlap
		}
		if !slices.ContainsFunc(kept, suppresses) {
			kept = append(kept, d)
		}
	}
	return kept, nil
}
