// Package rank has the kinds of step that score vectors against each other and sort by a score.
package rank

import (
	"context"
	"fmt"
	"math"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// SimilarityKind is the step kind similarity.
var SimilarityKind = dag.Kind{
	Name: "similarity",
	Doc: "Compares the vector `a` with `b`, and gives `score` (fp32). If `b` is a list of vectors, " +
		"`score` is a list with a number for each.",
	New: func() dag.Config { return &similarity{Metric: "cosine"} },
}

type similarity struct {
	Metric string `key:"metric" enum:"cosine,dot,euclidean" doc:"cosine is 0 for a vector of zeros. euclidean is the distance, so the smallest is the nearest."`
}

func (s *similarity) Check(context.Context, *dag.Site) (dag.Signature, error) {
	return dag.Signature{
		Inputs: []dag.Port{
			{Name: "a", Type: tensor.TypeOf(tensor.AnyNumber, tensor.Variable)},
			{Name: "b", Type: tensor.AnyShape(tensor.AnyNumber)},
		},
		Outputs: []dag.Port{{Name: "score", Type: tensor.AnyShape(tensor.FP32)}},
		Bind: func(inputs []dag.Port) ([]dag.Port, error) {
			score, err := scoreType(inputs[0].Type, inputs[1].Type)
			if err != nil {
				return nil, dag.KeyErrorf("inputs", "%w", err)
			}
			return []dag.Port{{Name: "score", Type: score}}, nil
		},
		Open: dag.PerRow(s.run).Open,
	}, nil
}

// scoreType returns the type of the score for a vector a, and a vector or list of vectors b.
func scoreType(a, b tensor.Type) (tensor.Type, error) {
	if b.AnyRank {
		return tensor.AnyShape(tensor.FP32), nil
	}
	if b.Rank() != 1 && b.Rank() != 2 {
		return b, fmt.Errorf("b is %s: expected a vector or a list of vectors", b)
	}
	emptyList := b.Rank() == 2 && b.Shape[0] == 0 // may not know the width of its vectors
	widthA := a.Shape[0]
	widthB := b.Shape[b.Rank()-1]
	widthsKnown := widthA != tensor.Variable && widthB != tensor.Variable && !emptyList
	if widthsKnown && widthA != widthB {
		return b, fmt.Errorf("a is %s and b is %s: their vectors must be of one length", a, b)
	}
	return tensor.TypeOf(tensor.FP32, b.Shape[:b.Rank()-1]...), nil
}

func (s *similarity) run(_ *dag.Request, in dag.Row, out *dag.Row) error {
	a := in.Values[0]
	b := in.Values[1]
	result, err := scoreType(a.Type(), b.Type())
	if err != nil {
		return dag.Errorf(dag.Invalid, "%w", err)
	}
	if a.Len() == 0 {
		return dag.Errorf(dag.Invalid, "a is empty")
	}
	var scores []float32
	if a.DType() == tensor.FP32 && b.DType() == tensor.FP32 {
		scores = score(s.Metric, a.Float32s(), b.Float32s())
	} else {
		scores = score(s.Metric, a.Float64s(), b.Float64s())
	}
	out.Values[0] = tensor.New(scores, result.Shape...)
	return nil
}

// score compares a with each vector in others, which holds vectors of a's length end to end.
func score[T float32 | float64](metric string, a, others []T) []float32 {
	scores := make([]float32, len(others)/len(a))
	length := math.Sqrt(dot(a, a))
	for i := range scores {
		var result float64
		switch b := others[i*len(a):][:len(a)]; metric {
		case "dot":
			result = dot(a, b)
		case "cosine":
			if lengths := length * math.Sqrt(dot(b, b)); lengths != 0 {
				result = dot(a, b) / lengths
			}
		default:
			for j := range a {
				gap := float64(a[j]) - float64(b[j])
				result += gap * gap
			}
			result = math.Sqrt(result)
		}
		scores[i] = float32(result)
	}
	return scores
}

func dot[T float32 | float64](a, b []T) (sum float64) {
	for i := range a {
		sum += float64(a[i]) * float64(b[i])
	}
	return sum
}
