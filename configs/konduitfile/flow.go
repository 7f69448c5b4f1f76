package konduitfile

import (
	"context"
	"errors"

	"github.com/tutti-gateway/tutti/configs/konduitfile/internal/steps"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/tensor"
)

// The steps that only a graph has.
var (
	mergeStep  = flowStep[mergeConfig]("merge", "MERGE")
	anyStep    = flowStep[passConfig]("any", "ANY")
	switchStep = flowStep[switchConfig]("switch", "SWITCH")
	branchStep = flowStep[branchConfig]("switch_output", "SWITCH_OUTPUT")
	flowSteps  = []steps.Step{mergeStep, anyStep, switchStep, branchStep}
)

func flowStep[C any](name, typeName string) steps.Step {
	newConfig := func() dag.Config { return any(new(C)).(dag.Config) }
	return steps.Step{Kind: dag.Kind{Name: name, New: newConfig}, Type: typeName}
}

// branchPort is the output in which a SWITCH gives the number of the branch that it chose.
const branchPort = "branch"

var recordPort = dag.Port{Name: steps.Port, Type: record.TensorType}

// passConfig is the config of a step that passes its record on. For an ANY, the wire does the choosing.
type passConfig struct{}

func (passConfig) Check(context.Context, *dag.Site) (dag.Signature, error) {
	pass := dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) error {
		out.Values[0] = in.Values[0]
		return nil
	})
	return dag.Signature{Inputs: []dag.Port{recordPort}, Outputs: []dag.Port{recordPort}, Open: pass.Open}, nil
}

// branchConfig is the config of a SWITCH_OUTPUT, which passes its record on under a condition.
type branchConfig struct {
	passConfig
	OutputNum int `key:"outputNum" min:"0"`
}

// mergeConfig is the config of a MERGE, which makes one record of the keys of several.
type mergeConfig struct{}

func (mergeConfig) Check(_ context.Context, site *dag.Site) (dag.Signature, error) {
	signature := dag.Signature{Outputs: []dag.Port{recordPort}, Open: dag.PerRow(merge).Open}
	for _, name := range site.Wired {
		signature.Inputs = append(signature.Inputs, dag.Port{Name: name, Type: record.TensorType})
	}
	return signature, nil
}

func merge(_ *dag.Request, in dag.Row, out *dag.Row) error {
	var fields []record.Field
	inputOf := map[string]int{}
	for i, value := range in.Values {
		r, err := record.FromTensor(value)
		if err != nil {
			return err
		}
		for _, field := range r.Fields() {
			if first, taken := inputOf[field.Key]; taken {
				return dag.Errorf(dag.Invalid, "inputs %d and %d both have the key %.60q", first+1, i+1, field.Key)
			}
			inputOf[field.Key] = i
			fields = append(fields, field)
		}
	}
	out.Values[0] = record.New(fields...).Tensor()
	return nil
}

// switchConfig is the config of a SWITCH, which chooses a branch by the value of one of the record's keys.
type switchConfig struct {
	Fn struct {
		Type       string       `key:"@type,required" enum:"INT_SWITCH,STRING_SWITCH"`
		NumOutputs int          `key:"numOutputs,required" min:"1"`
		FieldName  string       `key:"fieldName,required"`
		Map        dag.Map[int] `key:"map" min:"0"`
	} `key:"switchFn,required"`
}

func (c *switchConfig) Check(context.Context, *dag.Site) (dag.Signature, error) {
	var faults []error
	branches := map[string]int64{}
	for _, entry := range c.Fn.Map {
		branches[entry.Key] = int64(entry.Value)
		if entry.Value >= c.Fn.NumOutputs {
			faults = append(faults, dag.KeyErrorf("switchFn",
				"map: %q leads to %d, and the outputs are 0 to %d", entry.Key, entry.Value, c.Fn.NumOutputs-1))
		}
	}
	if c.Fn.Type == "STRING_SWITCH" && len(branches) == 0 {
		faults = append(faults, dag.KeyErrorf("switchFn", "a STRING_SWITCH needs a map from each string to an output"))
	}
	if c.Fn.FieldName == "" {
		faults = append(faults, dag.KeyErrorf("switchFn", "fieldName is empty"))
	}

	choose := dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) error {
		r, err := record.FromTensor(in.Values[0])
		if err != nil {
			return err
		}
		branch, err := c.branch(r, branches)
		out.Values[0] = in.Values[0]
		out.Values[1] = tensor.Scalar(branch)
		return err
	})
	outputs := []dag.Port{recordPort, {Name: branchPort, Type: tensor.TypeOf(tensor.Int64)}}
	return dag.Signature{Inputs: []dag.Port{recordPort}, Outputs: outputs, Open: choose.Open}, errors.Join(faults...)
}

// branch returns the number of a record's branch. branches is the map of a STRING_SWITCH.
func (c *switchConfig) branch(r record.Record, branches map[string]int64) (int64, error) {
	if c.Fn.Type == "INT_SWITCH" {
		branch, key, err := record.Get[int64](r, c.Fn.FieldName)
		if err == nil && (branch < 0 || branch >= int64(c.Fn.NumOutputs)) {
			err = dag.Errorf(dag.Invalid, "%q is %d, and the outputs are 0 to %d", key, branch, c.Fn.NumOutputs-1)
		}
		return branch, err
	}
	text, key, err := record.Get[string](r, c.Fn.FieldName)
	branch, known := branches[text]
	if err == nil && !known {
		err = dag.Errorf(dag.Invalid, "%q is %.60q, which the map does not have", key, text)
	}
	return branch, err
}
