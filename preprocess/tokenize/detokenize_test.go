package tokenize_test

import (
	"context"
	"slices"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/preprocess/tokenize"
	"github.com/tutti-gateway/tutti/tensor"
)

// drip streams the ids of one row, one at a time.
type drip struct{}

func (drip) Check(context.Context, *dag.Site) (dag.Signature, error) {
	ports := []dag.Port{{Name: "ids", Type: tensor.TypeOf(tensor.Int64, tensor.Variable)}}
	return dag.Signature{Inputs: ports, Outputs: ports, Traits: dag.Traits{Streams: true},
		Open: dag.PerRow(func(req *dag.Request, in dag.Row, out *dag.Row) error {
			out.Values[0] = in.Values[0]
			for id := range slices.Chunk(in.Values[0].Int64s(), 1) {
				if err := req.Emit(0, []tensor.Tensor{tensor.Vector(id)}); err != nil {
					return err
				}
			}
			return nil
		}).Open}, nil
}

func TestDetokenizePieceByPiece(t *testing.T) {
	plan := dagtest.Open(t, `
version: 1
ensembles:
  e:
    inputs: {ids: "int64[-1]"}
    steps: [{name: s, kind: drip}, {name: d, kind: detokenize, `+gpt2+`}]
    outputs: {text: d.text}`, tokenize.DetokenizeKind, dag.Kind{Name: "drip", New: func() dag.Config { return &drip{} }})
	stream := func(ids ...int64) (pieces []string, err error) {
		_, err = dag.Stream(t.Context(), plan, &dag.Request{
			Rows: []dag.Row{{Values: []tensor.Tensor{tensor.Vector(ids)}}},
			Emit: func(_ int, values []tensor.Tensor) error {
				pieces = append(pieces, tensor.Values[string](values[0])...)
				return nil
			},
		})
		return pieces, err
	}
	// 8582 is the first two bytes of an emoji, and 25081 the other two.
	for _, c := range []struct {
		ids  []int64
		want []string
	}{
		{[]int64{11274, 1110, 8582, 25081, 50256}, []string{"good", " day", "🙂"}},
		{[]int64{11274, 8582}, []string{"good", "\uFFFD"}},
		{[]int64{50256}, []string{""}},
	} {
		if got, err := stream(c.ids...); err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%v: got %q and %v, want %q", c.ids, got, err, c.want)
		}
	}
	_, err := stream(11274, -100)
	dagtest.ExpectError(t, err, `step "d"`, "-100")
}
