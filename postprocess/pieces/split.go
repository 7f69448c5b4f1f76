// Package pieces has the kinds that take a row's lists apart into pieces, and gather pieces back into a row.
package pieces

import (
	"context"
	"errors"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// SplitKind is the step kind split.
var SplitKind = dag.Kind{
	Name: "split",
	Doc: "Fans a row out into a piece for each item of its lists, which may be none. Name the lists under `inputs`; " +
		"they must be equally long. Each piece has its items under the same names, and `index`, its place in the lists. " +
		"A step that reads a piece runs once for each, and sees the row's other tensors repeated.",
	New: func() dag.Config { return &splitConfig{} },
}

type splitConfig struct{}

// wiredPorts returns an input port for each name under a step's inputs. The outputs are the same ports, followed by an
// int64 port named extra.
func wiredPorts(site *dag.Site, extra string) (inputs, outputs []dag.Port, err error) {
	if len(site.Wired) == 0 {
		return nil, nil, errors.New("name its tensors under inputs, as {NAME: TENSOR}")
	}
	if slices.Contains(site.Wired, extra) {
		return nil, nil, dag.KeyErrorf("inputs", "the name %q is taken by an output of this kind", extra)
	}
	for _, name := range site.Wired {
		inputs = append(inputs, dag.Port{Name: name, Type: tensor.AnyShape(tensor.Any)})
	}
	return inputs, append(slices.Clone(inputs), dag.Port{Name: extra, Type: tensor.TypeOf(tensor.Int64)}), nil
}

func (*splitConfig) Check(_ context.Context, site *dag.Site) (dag.Signature, error) {
	inputs, outputs, err := wiredPorts(site, "index")
	return dag.Signature{
		Inputs:  inputs,
		Outputs: outputs,
		Flow:    dag.FanOut,
		Bind: func(given []dag.Port) ([]dag.Port, error) {
			var errs []error
			for i, in := range given {
				outputs[i].Type = in.Type
				switch {
				case in.Type.Rank() > 0:
					outputs[i].Type.Shape = in.Type.Shape[1:]
				case !in.Type.AnyRank:
					errs = append(errs, dag.KeyErrorf("inputs", "%q is %s, and only a list can be split", in.Name, in.Type))
				}
			}
			return outputs, errors.Join(errs...)
		},
		Open: dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) error { return split(site.Wired, in.Values, out) }).Open,
	}, err
}

// split makes a piece of each position in the lists: its item of every list, and then its index.
func split(names []string, lists []tensor.Tensor, out *dag.Row) error {
	for i, list := range lists {
		switch {
		case list.Rank() == 0:
			return dag.Errorf(dag.Invalid, "%q is %s, and only a list can be split", names[i], list)
		case list.Dim(0) != lists[0].Dim(0):
			return dag.Errorf(dag.Invalid, "%q has %d items, and %q has %d", names[i], list.Dim(0), names[0], lists[0].Dim(0))
		case list.Dim(0) > dag.MaxPieces:
			return dag.Errorf(dag.TooLarge, "%q has %d items, and the limit is %d pieces", names[i], list.Dim(0), dag.MaxPieces)
		}
	}
	for index, piece := range dag.NewRows(lists[0].Dim(0), len(lists)+1) {
		for i, list := range lists {
			piece.Values[i] = list.Index(index)
		}
		piece.Values[len(lists)] = tensor.Scalar(int64(index))
		out.Pieces = append(out.Pieces, piece.Values)
	}
	return nil
}
