package steps

import (
	"context"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
)

// Port names the one input and the one output of every step.
const Port = "record"

// maxRows bounds the rows, boxes or classes that a step makes of one record.
const maxRows = 1 << 16

func ports() []dag.Port { return []dag.Port{{Name: Port, Type: record.TensorType}} }

// perRecord is a dag.Step that treats each record by itself. Its error fails that row.
type perRecord func(ctx context.Context, req *dag.Request, in record.Record) (record.Record, error)

func (f perRecord) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	return dag.PerRow(func(req *dag.Request, row dag.Row, out *dag.Row) error {
		if err := req.Charge(record.Cost(row.Values[0])); err != nil {
			return err
		}
		in, err := record.FromTensor(row.Values[0])
		if err != nil {
			return err
		}
		result, err := f(ctx, req, in)
		if err != nil {
			return err
		}
		out.Values[0] = result.Tensor()
		return nil
	}).Run(ctx, req)
}

// signature returns the signature of a step that has nothing to load.
func (f perRecord) signature() dag.Signature {
	return dag.Signature{Inputs: ports(), Outputs: ports(), Open: func(context.Context) (dag.Step, error) { return f, nil }}
}

// impureSignature is like signature, for a step with effects beyond its answer.
func (f perRecord) impureSignature() dag.Signature {
	signature := f.signature()
	signature.Traits.Impure = true
	return signature
}

// statefulSignature returns the signature of a step that holds resources, and may answer the same record differently.
func statefulSignature(open func(context.Context) (dag.Step, error)) dag.Signature {
	return dag.Signature{Inputs: ports(), Outputs: ports(), Traits: dag.Traits{Impure: true}, Open: open}
}

func invalidf(format string, args ...any) error { return dag.Errorf(dag.Invalid, format, args...) }

// inKey names the key whose value caused an error. A nil error stays nil.
func inKey(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("key %q: %w", key, err)
}

// withOtherKeys returns a step's results and then the keys of its input, except for the used ones.
func withOtherKeys(results, in record.Record, used ...string) record.Record {
	return results.WithFields(in.Without(append(results.Keys(), used...)...).Fields()...)
}

func hasDuplicates(names []string) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(names)))) < len(names)
}

// oneOrList returns a lone value as it is, and any other number of values as a list.
func oneOrList(values []any) any {
	if len(values) == 1 {
		return values[0]
	}
	return record.ListOf(values...)
}
