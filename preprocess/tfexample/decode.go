package tfexample

import (
	"context"
	"encoding/json"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// DecodeKind is the step kind tf_example_decode.
var DecodeKind = dag.Kind{
	Name: "tf_example_decode",
	Doc: "Reads a serialized `tf.train.Example` or `SequenceExample`. It takes `examples` (bytes), and gives one " +
		"output for each declared feature, under the feature's name. Other features are ignored. " +
		"A feature list may have 1,048,576 steps.",
	New: func() dag.Config { return &decodeConfig{} },
}

type decodeConfig struct {
	Features dag.Map[json.RawMessage] `key:"features" doc:"Each feature's name and type: bytes, string (bytes that must be UTF-8), int64 or float. A bare type is exactly one value, int64[-1] is any number, and float[2,3] is six. A missing feature fails the row, unless it is declared as {type: int64, optional: true} or {type: int64, default: 0}."`
	Lists    dag.Map[json.RawMessage] `key:"feature_lists" doc:"The feature lists, declared as features are. The type is that of one time step, and the output has an axis of steps before it."`
}

func (c *decodeConfig) Check(context.Context, *dag.Site) (dag.Signature, error) {
	features, err := parseFeatures(c.Features, c.Lists)
	d := &decoder{features: features, ports: map[string]int{}}
	signature := dag.Signature{
		Inputs: []dag.Port{{Name: "examples", Type: tensor.TypeOf(tensor.Bytes)}},
		Open:   dag.PerRow(d.run).Open,
	}
	for port, f := range features {
		d.ports[f.name] = port
		signature.Outputs = append(signature.Outputs, dag.Port{Name: f.name, Type: f.portType()})
	}
	return signature, err
}

type decoder struct {
	features []feature
	ports    map[string]int // by the feature's name
}

func (d *decoder) run(_ *dag.Request, in dag.Row, out *dag.Row) error {
	entries, err := d.findEntries([]byte(tensor.Values[string](in.Values[0])[0]))
	if err != nil {
		return dag.Errorf(dag.Invalid, "%w", err)
	}
	for port, f := range d.features {
		value, err := f.decode(entries[port])
		if err != nil {
			return dag.Errorf(dag.Invalid, "feature %q: %w", f.name, err)
		}
		if value.Absent() {
			if !f.optional {
				return dag.Errorf(dag.Invalid, "feature %q is missing: declare it optional, or give it a default", f.name)
			}
			value = f.fallback
		}
		out.Values[port] = value
	}
	return nil
}
