package rank

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/turn"
	"github.com/tutti-gateway/tutti/internal/step/pick"
	"github.com/tutti-gateway/tutti/tensor"
)

// TopKKind is the step kind top_k.
var TopKKind = dag.Kind{
	Name: "top_k",
	Doc: "Sorts a row's list of `scores`, and keeps the best. It gives `scores` and their `indexes` in the list that " +
		"came. Every other list that is wired under `inputs` is reordered alike, and is an output under the same name. " +
		"Equal scores keep their order, and NaN comes last.",
	New: func() dag.Config { return &topK{Order: "descending"} },
}

type topK struct {
	K         int      `key:"k" min:"1" doc:"The most items to keep. Left out, all are kept."`
	Order     string   `key:"order" enum:"descending,ascending" doc:"descending puts the largest score first."`
	Threshold *float64 `key:"threshold" doc:"Keeps only the scores that are at least this or, when ascending, at most this."`

	inputs []dag.Port
}

func (k *topK) Check(_ context.Context, site *dag.Site) (dag.Signature, error) {
	k.inputs = []dag.Port{{Name: "scores", Type: tensor.TypeOf(tensor.AnyNumber, tensor.Variable)}}
	for _, name := range site.Wired {
		if name == "indexes" {
			return dag.Signature{}, dag.KeyErrorf("inputs", "the step has an output %q of its own: wire this list under another name", name)
		}
		if name != "scores" {
			k.inputs = append(k.inputs, dag.Port{Name: name, Type: tensor.AnyShape(tensor.Any), Optional: true})
		}
	}
	return dag.Signature{Inputs: k.inputs, Outputs: k.outputs(k.inputs), Bind: k.bind, Open: dag.PerLongRow(k.run).Open}, nil
}

func (k *topK) bind(inputs []dag.Port) ([]dag.Port, error) {
	var faults []error
	scores := inputs[0].Type
	for _, in := range inputs[1:] {
		if !mayHaveLength(in.Type, scores.Shape[0]) {
			faults = append(faults, dag.KeyErrorf("inputs",
				"%s is %s and scores is %s: expected a list with an item for each score", in.Name, in.Type, scores))
		}
	}
	return k.outputs(inputs), errors.Join(faults...)
}

// mayHaveLength reports whether a tensor of type t can be a list of the given length, which may be tensor.Variable.
func mayHaveLength(t tensor.Type, length int) bool {
	if t.AnyRank {
		return true
	}
	if t.Rank() == 0 {
		return false
	}
	return t.Shape[0] == length || t.Shape[0] == tensor.Variable || length == tensor.Variable
}

func (k *topK) outputs(inputs []dag.Port) []dag.Port {
	kept := inputs[0].Type.Shape[0]
	if k.Threshold != nil {
		kept = tensor.Variable
	} else if k.K > 0 {
		kept = min(kept, k.K)
	}
	outputs := []dag.Port{{Name: "indexes", Type: tensor.TypeOf(tensor.Int64, kept)}}
	for _, in := range inputs {
		t := in.Type
		if t.Rank() > 0 {
			t.Shape = append([]int{kept}, t.Shape[1:]...)
		}
		outputs = append(outputs, dag.Port{Name: in.Name, Type: t})
	}
	return outputs
}

func (k *topK) run(t *turn.Turn, req *dag.Request, in dag.Row, out *dag.Row) error {
	scores := in.Values[0]
	order, err := k.order(t, scores)
	if err != nil {
		return err
	}
	indexes := make([]int64, len(order))
	for i, index := range order {
		indexes[i] = int64(index)
	}
	out.Values[0] = tensor.Vector(indexes)
	for port, list := range in.Values {
		if list.Absent() {
			continue
		}
		if list.Rank() == 0 || list.Dim(0) != scores.Len() {
			return dag.Errorf(dag.Invalid, "%s is %s, and there are %d scores: expected an item for each",
				k.inputs[port].Name, list, scores.Len())
		}
		out.Values[port+1], err = pick.Along(req, list, 0, order)
		if err != nil {
			return err
		}
	}
	return nil
}

// order returns the positions of the scores that are kept, best first.
func (k *topK) order(t *turn.Turn, scores tensor.Tensor) (order []int, err error) {
	values := scores.Float64s()
	sign := 1
	if k.Order == "descending" {
		sign = -1
	}
	var nans []int
	limit := k.limit(scores.DType())
	for i, value := range values {
		switch {
		case math.IsNaN(value):
			nans = append(nans, i)
		case k.Threshold == nil || sign*cmp.Compare(value, limit) <= 0:
			order = append(order, i)
		}
	}
	switch scores.DType() { // a float64 cannot tell large integers apart
	case tensor.Int64:
		err = sortBy(t, order, tensor.Values[int64](scores), sign)
	case tensor.Uint64:
		err = sortBy(t, order, tensor.Values[uint64](scores), sign)
	default:
		err = sortBy(t, order, values, sign)
	}
	if k.Threshold == nil {
		order = append(order, nans...)
	}
	if k.K > 0 {
		order = order[:min(k.K, len(order))]
	}
	return order, err
}

// limit returns the threshold rounded as the scores were, so that a score of 0.7 meets a threshold of 0.7.
func (k *topK) limit(dtype tensor.DType) float64 {
	if k.Threshold == nil {
		return 0
	}
	if rounded, err := tensor.Scalar(*k.Threshold).Cast(dtype); err == nil && dtype.IsFloat() {
		return rounded.Float64s()[0]
	}
	return *k.Threshold
}

// sortBy sorts positions by their values, ascending for the sign 1 and descending for -1. Ties go by position.
func sortBy[T cmp.Ordered](t *turn.Turn, order []int, values []T, sign int) error {
	return turn.Sort(t, order, func(a, b int) int { return cmp.Or(sign*cmp.Compare(values[a], values[b]), a-b) })
}
