package steps

import (
	"context"
	"fmt"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
)

// Port names the one input and the one output of every step.
const Port = "record"

func ports() []dag.Port { return []dag.Port{{Name: Port, Type: record.TensorType}} }

// perRecord is a dag.Step that treats each record by itself. Its error fails that row.
type perRecord func(ctx context.Context, req *dag.Request, in record.Record) (record.Record, error)

func (f perRecord) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	return dag.PerRow(func(req *dag.Request, row dag.Row, out *dag.Row) error {
		in, err := record.FromTensor(row.Values[0])
		if err != nil {
			return err
		}
		result, err := f(ctx, req, in)
		if err == nil {
			out.Values[0] = result.Tensor()
		}
		return err
	}).Run(ctx, req)
}

// signature returns that of a step with nothing to load.
func (f perRecord) signature() dag.Signature {
	return dag.Signature{Inputs: ports(), Outputs: ports(), Open: func(context.Context) (dag.Step, error) { return f, nil }}
}

// impure is as signature, for a step that does more than answer.
func (f perRecord) impure() dag.Signature {
	signature := f.signature()
	signature.Traits.Impure = true
	return signature
}

func invalidf(format string, args ...any) error { return dag.Errorf(dag.Invalid, format, args...) }

// under names the record's key whose value caused an error, if there is one.
func under(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("key %q: %w", key, err)
}

// followedBy adds to a step's results the keys of its input, but for those that it has used up.
func followedBy(results, in record.Record, used ...string) record.Record {
	return results.WithFields(in.Without(append(results.Keys(), used...)...).Fields()...)
}
