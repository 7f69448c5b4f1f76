// Package sparse has the step kind that turns a vector of mostly zeros into its indices and values.
package sparse

import (
	"cmp"
	"context"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// Kind is the step kind sparsify.
var Kind = dag.Kind{
	Name: "sparsify",
	Doc:  "Keeps the elements of a vector that are not zero. It takes `weights`, and gives " + PortsDoc,
	New:  func() dag.Config { return &config{} },
}

// PortsDoc describes Ports for the reference.
const PortsDoc = "`indices` (int64, ascending) and `values` (fp32), whose length varies from row to row. " +
	"[Static and sparse embeddings](embeddings.md#sparse-embeddings) has the details."

// Ports returns the outputs of a step that gives a sparse vector.
func Ports() []dag.Port {
	return []dag.Port{
		{Name: "indices", Type: tensor.TypeOf(tensor.Int64, tensor.Variable)},
		{Name: "values", Type: tensor.TypeOf(tensor.FP32, tensor.Variable)},
	}
}

// Keys are the config keys of a step that gives a sparse vector.
type Keys struct {
	MaxActive int `key:"max_active_dims" min:"0" doc:"Keeps only so many elements, those farthest from zero; 0 is no limit. Of equal ones, the lower index stays."`
}

// Fill sets a row's Ports to the elements of weights that are not zero, of those that indices lists in ascending order.
// It takes indices over.
func (k Keys) Fill(out *dag.Row, weights []float32, indices []int64) {
	indices = slices.DeleteFunc(indices, func(i int64) bool { return weights[i] == 0 })
	if k.MaxActive > 0 && len(indices) > k.MaxActive {
		size := func(i int64) float32 { return max(weights[i], -weights[i]) }
		// A NaN sorts first, so that it is not hidden.
		slices.SortFunc(indices, func(a, b int64) int { return cmp.Or(cmp.Compare(-size(a), -size(b)), cmp.Compare(a, b)) })
		indices = slices.Clone(indices[:k.MaxActive])
		slices.Sort(indices)
	}
	values := make([]float32, len(indices))
	for at, i := range indices {
		values[at] = weights[i]
	}
	out.Values[0] = tensor.Vector(indices)
	out.Values[1] = tensor.Vector(values)
}

type config struct{ Keys }

func (c *config) Check(context.Context, *dag.Site) (dag.Signature, error) {
	return dag.Signature{
		Inputs:  []dag.Port{{Name: "weights", Type: tensor.TypeOf(tensor.AnyFloat, tensor.Variable)}},
		Outputs: Ports(),
		Open:    dag.PerRow(c.run).Open,
	}, nil
}

func (c *config) run(_ *dag.Request, in dag.Row, out *dag.Row) error {
	weights := in.Values[0].Float32s()
	indices := []int64{}
	for i, weight := range weights {
		if weight != 0 {
			indices = append(indices, int64(i))
		}
	}
	c.Fill(out, weights, indices)
	return nil
}
