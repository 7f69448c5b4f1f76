package pieces

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/tensor"
)

// GatherKind is the step kind gather.
var GatherKind = dag.Kind{
	Name: "gather",
	Doc: "Collects the pieces of a row. Name their tensors under `inputs`; each comes out under the same name, beside " +
		"`count`, the number of pieces. A piece that lacks one of them is left out, so gather the `index` of `split`, or an id, " +
		"to know whose each item is. A list then has a note under `_rows`, unless the step chooses its pieces " +
		"with `when`. Of no pieces, a list is empty and the other modes give an absent value.",
	New: func() dag.Config { return &gatherConfig{Mode: "list"} },
}

type gatherConfig struct {
	Mode string `key:"mode" enum:"list,concat,mean,max,best" doc:"list stacks the pieces in order, and concat joins their lists into one. mean and max go element by element. best takes the piece that is highest in the input named under by."`
	By   string `key:"by" doc:"For best: the input that has one number for each piece. The default is score."`
}

type gatherer struct {
	mode    string
	by      int // for the mode best: the input port that has the score
	outputs []dag.Port
}

func (c *gatherConfig) Check(_ context.Context, site *dag.Site) (dag.Signature, error) {
	inputs, outputs, err := wiredPorts(site, "count")
	if err != nil {
		return dag.Signature{}, err
	}
	g := &gatherer{mode: c.Mode, outputs: outputs}
	switch {
	case c.Mode == "best":
		by := cmp.Or(c.By, "score")
		g.by = slices.Index(site.Wired, by)
		if g.by < 0 {
			return dag.Signature{}, dag.KeyErrorf("by", "%s", suggest.Unknown("input", by, site.Wired))
		}
		inputs[g.by].Type = tensor.TypeOf(tensor.AnyNumber)
	case c.By != "":
		return dag.Signature{}, dag.KeyErrorf("by", "only mode best has a use for it")
	case c.Mode == "mean" || c.Mode == "max":
		for i := range inputs {
			inputs[i].Type = tensor.AnyShape(tensor.AnyNumber)
		}
	}
	return dag.Signature{Inputs: inputs, Outputs: outputs, Flow: dag.Gather, Bind: g.bind, Open: dag.PerRow(g.run).Open}, nil
}

func (g *gatherer) bind(given []dag.Port) ([]dag.Port, error) {
	var errs []error
	for i, in := range given {
		t := in.Type
		switch {
		case g.mode == "mean" && t.DType != tensor.FP64:
			t.DType = tensor.FP32
		case t.AnyRank:
		case g.mode == "list":
			t.Shape = append([]int{tensor.Variable}, t.Shape...)
		case g.mode == "concat" && t.Rank() == 0:
			errs = append(errs, dag.KeyErrorf("mode", "%q is %s, and concat joins lists: use list", in.Name, t))
		case g.mode == "concat":
			t.Shape = append([]int{tensor.Variable}, t.Shape[1:]...)
		}
		g.outputs[i].Type = t
	}
	return g.outputs, errors.Join(errs...)
}

func (g *gatherer) run(req *dag.Request, in dag.Row, out *dag.Row) (err error) {
	ports := len(g.outputs) - 1
	out.Values[ports] = tensor.Scalar(int64(len(in.Pieces)))
	// With pieces left out, a caller would mistake an item's position in a list for the index of its piece.
	if g.mode == "list" {
		out.Notes = in.Notes
	}
	if g.mode == "best" {
		copy(out.Values, g.best(in.Pieces))
		return nil
	}
	if err := req.Charge(g.cost(in.Pieces)); err != nil {
		return err
	}
	for port, output := range g.outputs[:ports] {
		column := make([]tensor.Tensor, len(in.Pieces))
		for i, piece := range in.Pieces {
			column[i] = piece[port]
		}
		out.Values[port], err = g.combine(output.Type, column)
		if err != nil {
			return dag.Errorf(dag.Invalid, "the pieces of %q differ in shape: %w", output.Name, err)
		}
	}
	return nil
}

// cost returns the bytes that combining some pieces takes. Each may repeat one large tensor of their row.
func (g *gatherer) cost(pieces [][]tensor.Tensor) (bytes int) {
	for _, piece := range pieces {
		for _, value := range piece {
			bytes += value.Footprint()
			if g.mode == "mean" || g.mode == "max" {
				bytes += 8 * value.Len() // it is reduced in 64 bits
			}
		}
	}
	return bytes
}

// best returns the first of the highest pieces, or nil. NaN is never the highest.
func (g *gatherer) best(pieces [][]tensor.Tensor) (best []tensor.Tensor) {
	var highest float64
	for _, piece := range pieces {
		score := piece[g.by].Float64s()[0]
		if math.IsNaN(score) {
			continue
		}
		if best == nil || score > highest {
			best = piece
			highest = score
		}
	}
	return best
}

// combine returns one tensor of the type result for a column, which has one port's tensor of every piece.
func (g *gatherer) combine(result tensor.Type, column []tensor.Tensor) (tensor.Tensor, error) {
	isList := g.mode == "list" || g.mode == "concat"
	switch {
	case len(column) == 0 && isList:
		shape := []int{0}
		for _, size := range result.Shape[min(1, result.Rank()):] {
			shape = append(shape, max(size, 0))
		}
		return tensor.Zeros(result.DType, shape...), nil
	case len(column) == 0:
		return tensor.Tensor{}, nil
	case g.mode == "concat":
		return tensor.Concat(0, column...)
	}
	stacked, err := tensor.Stack(column...)
	if err != nil || isList {
		return stacked, err
	}
	return g.reduce(result, stacked, column)
}

// reduce returns the mean or the maximum of a column, element by element. stacked is the column as one tensor.
func (g *gatherer) reduce(result tensor.Type, stacked tensor.Tensor, column []tensor.Tensor) (tensor.Tensor, error) {
	var flat tensor.Tensor
	switch size := column[0].Len(); {
	case g.mode == "mean":
		sums := fold(stacked.Float64s(), size, func(a, b float64) float64 { return a + b })
		for i := range sums {
			sums[i] /= float64(len(column))
		}
		flat = tensor.Vector(sums)
	case result.DType == tensor.Uint64:
		flat = tensor.Vector(fold(tensor.Values[uint64](stacked), size, larger))
	case result.DType.IsInteger():
		flat = tensor.Vector(fold(stacked.Int64s(), size, larger))
	default:
		flat = tensor.Vector(fold(stacked.Float64s(), size, larger))
	}
	flat, err := flat.Cast(result.DType)
	if err != nil {
		return flat, err
	}
	return flat.Reshape(column[0].Shape()...)
}

func larger[T int64 | uint64 | float64](a, b T) T { return max(a, b) }

// fold combines runs of the given size, element by element.
func fold[T any](values []T, size int, f func(a, b T) T) []T {
	out := slices.Clone(values[:size])
	for i, value := range values[size:] {
		out[i%size] = f(out[i%size], value)
	}
	return out
}
