package konduitfile

import (
	"context"

	"github.com/tutti-gateway/tutti/configs/konduitfile/internal/steps"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
)

// endWith adds the step that ends every pipeline.
func (g *graphBuilder) endWith(source string, at dag.Position) {
	end := dag.Node{Name: g.newName("output"), Kind: "output_step", At: at, Config: &outputStep{}}
	end.Wires = []dag.Wire{{Name: steps.Port, From: []string{source}, At: at}}
	g.Nodes = append(g.Nodes, end)
	g.answerWith(recordOf(end.Name), at)
}

// outputStep is the last step of every pipeline, and its own config. It fails a row that no door could write: one
// that a switch has led past the step that the key outputStep names, or that has a broken image which no step has decoded.
type outputStep struct{}

func (o outputStep) Check(context.Context, *dag.Site) (dag.Signature, error) {
	optional := recordPort
	optional.Optional = true
	open := func(context.Context) (dag.Step, error) { return o, nil }
	return dag.Signature{Inputs: []dag.Port{optional}, Outputs: []dag.Port{recordPort}, Open: open}, nil
}

func (outputStep) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	return dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) error {
		if in.Values[0].Absent() {
			return dag.Errorf(dag.Invalid, "the outputStep has no value, since it needs a branch that a SWITCH did not take")
		}
		r, err := record.FromTensor(in.Values[0])
		if err != nil {
			return err
		}
		r, err = r.Writable(ctx)
		if err == nil {
			out.Values[0] = r.Tensor()
		}
		return err
	}).Run(ctx, req)
}
