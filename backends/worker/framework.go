package worker

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

// frameworkKeys are the keys of every step that runs a framework's saved model in a worker.
type frameworkKeys struct {
	OutputNames  []string        `key:"output_names" doc:"The outputs to give. In a graph they may be any of its nodes. The default is the model's own."`
	InputTypes   dag.Map[string] `key:"input_types" doc:"The type of one row of an input whose shape the model leaves open, as in {x: \"fp32[4]\"}."`
	OutputTypes  dag.Map[string] `key:"output_types" doc:"The same for outputs. A string that is not text must be declared as bytes."`
	MaxBatchSize int             `key:"max_batch_size" min:"1" doc:"The most rows in one call of the model."`
	MaxQueue     int             `key:"max_queue" min:"1" doc:"The number of waiting rows at which a new request gets a 429."`
	Instances    int             `key:"instances" min:"1" max:"256" doc:"The number of processes."`
	Batch        *bool           `key:"batch" doc:"Left out, rows share a call where the model's layers show that to be safe. false gives the model one row at a time. true vouches that no row's answer depends on another."`
}

var frameworkDefaults = frameworkKeys{MaxBatchSize: 64, MaxQueue: defaultMaxQueue, Instances: 1}

// framework is a saved model, with the worker that can run it.
type framework struct {
	frameworkKeys
	model *Model
	// name and which are the Name and Which of the framework's needs.Program.
	name, which string
	// install says how to get the framework.
	install func() string
	// description is nil unless it could be read without a worker.
	description *description
}

// batchModel returns the model's inputs and outputs.
// Where the framework is not installed, the config's own types are enough for a check.
func (f *framework) batchModel(ctx context.Context, name string) (declared batch.Model, err error) {
	f.model.Config = &pb.ModelConfig{Name: name, InstanceGroup: []*pb.ModelInstanceGroup{{Count: int32(f.Instances)}}}
	f.declareProgram(ctx)
	inputTypes, inputErr := parsePorts("input_types", f.InputTypes)
	outputTypes, outputErr := parsePorts("output_types", f.OutputTypes)
	if err := errors.Join(inputErr, outputErr); err != nil {
		return declared, err
	}

	if f.description == nil {
		f.description, err = describe(ctx, f.model)
		err = f.addInstallHint(err)
		if dag.CodeOf(err) == dag.Unavailable && len(inputTypes) > 0 && len(outputTypes) > 0 {
			f.description = &description{Inputs: specsOfPorts(inputTypes), Outputs: specsOfPorts(outputTypes)}
		} else if err != nil {
			return declared, dag.KeyErrorf("model", "%w", err)
		}
	}

	outputs, nameErr := chooseOutputs(f.description.Outputs, f.OutputNames)
	vouched := f.Batch != nil && *f.Batch
	declared.RowsFirst = f.description.Rows || vouched
	declared.Inputs, inputErr = batchTensors("input", f.description.Inputs, inputTypes)
	declared.Outputs, outputErr = batchTensors("output", outputs, outputTypes)
	if len(declared.Inputs) == 0 {
		inputErr = dag.KeyErrorf("model", "its outputs depend on no input")
	}
	return declared, cmp.Or(nameErr, errors.Join(inputErr, outputErr))
}

// addInstallHint adds what to install to the error of a worker that lacks its framework.
func (f *framework) addInstallHint(err error) error {
	if _, missing := errors.AsType[missingError](err); missing {
		return dag.Errorf(dag.Unavailable, "%w: %s", err, f.install())
	}
	return err
}

// chooseOutputs returns the outputs that output_names names, or all if it is empty.
func chooseOutputs(all []tensorSpec, names []string) (chosen []tensorSpec, _ error) {
	if len(names) == 0 {
		return all, nil
	}
	known := namesOf(all)
	for i, name := range names {
		at := slices.Index(known, name)
		switch {
		case at < 0:
			return nil, dag.KeyErrorf("output_names", "%s", suggest.Unknown("output", name, known))
		case slices.Contains(names[:i], name):
			return nil, dag.KeyErrorf("output_names", "%q is there twice", name)
		}
		chosen = append(chosen, all[at])
	}
	return chosen, nil
}

// batchTensors returns tensors as the batcher takes them, with the types that the config gives to their rows.
func batchTensors(role string, all []tensorSpec, rows []dag.Port) (tensors []batch.Tensor, _ error) {
	var errs []error
	for _, d := range all {
		t, err := d.batchTensor(role)
		tensors = append(tensors, t)
		errs = append(errs, err)
	}
	known := namesOf(all)
	for _, row := range rows {
		at := slices.Index(known, row.Name)
		if at < 0 {
			errs = append(errs, dag.KeyErrorf(role+"_types", "%s", suggest.Unknown(role, row.Name, known)))
			continue
		}
		if errs[at] != nil {
			continue // the model's own type is refused already
		}
		t := &tensors[at]
		bothText := t.DType.IsText() && row.Type.DType.IsText()
		if t.DType != row.Type.DType && !bothText {
			errs = append(errs, dag.KeyErrorf(role+"_types", "%q is %s in the model, and not %s", row.Name, t.DType, row.Type.DType))
			continue
		}
		t.DType = row.Type.DType
		t.AnyRank = false
		t.Axes = axes(slices.Concat([]int{tensor.Variable}, row.Type.Shape))
	}
	return tensors, errors.Join(errs...)
}

// frameworkConfig is the config of a framework's kind.
type frameworkConfig interface {
	framework(context.Context, *dag.Site) (*framework, error)
}

// inspect returns a model's tensors and, for each input, nil or another shape that it may have.
func inspect(ctx context.Context, site *dag.Site, config frameworkConfig) (_ batch.Model, unflattened [][]int, _ error) {
	f, err := config.framework(ctx, site)
	if err != nil {
		return batch.Model{}, nil, err
	}
	declared, err := f.batchModel(ctx, site.Name)
	for i := range declared.Inputs {
		unflattened = append(unflattened, f.description.Inputs[i].Unflattened)
	}
	return declared, unflattened, err
}

// checkFramework is the Check of a framework's kind.
func checkFramework(ctx context.Context, site *dag.Site, config frameworkConfig) (dag.Signature, error) {
	f, err := config.framework(ctx, site)
	if err != nil {
		return dag.Signature{}, err
	}
	declared, err := f.batchModel(ctx, site.Name)
	if err != nil {
		return dag.Signature{}, err
	}

	var layout *batch.Layout // set by Bind, for Open
	inputs, outputs := declared.Ports()
	return dag.Signature{
		Inputs:    inputs,
		Outputs:   outputs,
		Caching:   dag.Caching{Recheck: dag.DefaultRecheck},
		Footprint: guessFootprint(f.Instances, frameworkBytes),
		Bind: func(given []dag.Port) (outputs []dag.Port, err error) {
			bound := declared
			bound.Inputs = slices.Clone(declared.Inputs)
			for i, d := range f.description.Inputs {
				if d.Unflattened != nil && given[i].Type.Rank() >= len(d.Unflattened)-1 {
					bound.Inputs[i].Axes = axes(d.Unflattened)
				}
			}
			layout, outputs, err = bound.Bind(given, f.Batch == nil || *f.Batch)
			return outputs, err
		},
		Open: func(ctx context.Context) (dag.Step, error) {
			p, err := openPool(ctx, f.model, policy{maxQueue: math.MaxInt}) // the batcher has the queue
			if err != nil {
				return nil, f.addInstallHint(err)
			}
			s := &frameworkStep{workers: p, declared: declared}
			options := batch.Options{MaxRows: f.MaxBatchSize, MaxQueue: f.MaxQueue}
			s.Step = batch.New(batch.NewPool(f.Instances), layout, options, s.runBatch)
			return s, nil
		},
	}, nil
}
