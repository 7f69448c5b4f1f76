package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tutti-gateway/tutti/backends/worker/internal/wire"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

// frameworkKeys are those of every step that runs a framework's saved model in a worker.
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
	// name and which are those of its needs.Program.
	name, which string
	// install says how to get the framework.
	install func() string
	// description is nil unless it could be read without a worker.
	description *description
}

// declared returns the model's tensors. Where the framework is missing, the config's own types do for a check.
func (f *framework) declared(ctx context.Context, name string) (declared batch.Model, err error) {
	f.model.Config = &pb.ModelConfig{Name: name, InstanceGroup: []*pb.ModelInstanceGroup{{Count: int32(f.Instances)}}}
	f.note(ctx)
	inputTypes, inputErr := parsePorts("input_types", f.InputTypes)
	outputTypes, outputErr := parsePorts("output_types", f.OutputTypes)
	if err := errors.Join(inputErr, outputErr); err != nil {
		return declared, err
	}
	if f.description == nil {
		f.description, err = describe(ctx, f.model)
		err = f.advise(err)
		if dag.CodeOf(err) == dag.Unavailable && len(inputTypes) > 0 && len(outputTypes) > 0 {
			f.description = &description{Inputs: describePorts(inputTypes), Outputs: describePorts(outputTypes)}
		} else if err != nil {
			return declared, dag.KeyErrorf("model", "%w", err)
		}
	}
	outputs, nameErr := choose("output", f.description.Outputs, f.OutputNames)
	declared.RowsFirst = f.description.Rows || f.Batch != nil && *f.Batch
	declared.Inputs, inputErr = declare("input", f.description.Inputs, inputTypes)
	declared.Outputs, outputErr = declare("output", outputs, outputTypes)
	if len(declared.Inputs) == 0 {
		inputErr = dag.KeyErrorf("model", "its outputs depend on no input")
	}
	return declared, cmp.Or(nameErr, errors.Join(inputErr, outputErr))
}

// advise adds what to install to the error of a worker that lacks its framework.
func (f *framework) advise(err error) error {
	if _, missing := errors.AsType[missingError](err); missing {
		return dag.Errorf(dag.Unavailable, "%w: %s", err, f.install())
	}
	return err
}

// choose returns the named tensors, or all.
func choose(role string, all []described, names []string) (chosen []described, _ error) {
	if len(names) == 0 {
		return all, nil
	}
	known := namesOf(all)
	for i, name := range names {
		at := slices.Index(known, name)
		switch {
		case at < 0:
			return nil, dag.KeyErrorf(role+"_names", "%s", suggest.Unknown(role, name, known))
		case slices.Contains(names[:i], name):
			return nil, dag.KeyErrorf(role+"_names", "%q is there twice", name)
		}
		chosen = append(chosen, all[at])
	}
	return chosen, nil
}

// declare returns tensors as the batcher takes them, with the types that the config gives to their rows.
func declare(role string, all []described, rows []dag.Port) (tensors []batch.Tensor, _ error) {
	var errs []error
	for _, d := range all {
		t, err := d.tensor(role)
		tensors = append(tensors, t)
		errs = append(errs, err)
	}
	known := namesOf(all)
	for _, row := range rows {
		switch at := slices.Index(known, row.Name); {
		case at < 0:
			errs = append(errs, dag.KeyErrorf(role+"_types", "%s", suggest.Unknown(role, row.Name, known)))
		case errs[at] != nil:
		case tensors[at].DType != row.Type.DType && (!tensors[at].DType.IsText() || !row.Type.DType.IsText()):
			errs = append(errs, dag.KeyErrorf(role+"_types", "%q is %s in the model, and not %s", row.Name, tensors[at].DType, row.Type.DType))
		default:
			tensors[at].DType = row.Type.DType
			tensors[at].AnyRank = false
			tensors[at].Axes = axes(slices.Concat([]int{tensor.Variable}, row.Type.Shape))
		}
	}
	return tensors, errors.Join(errs...)
}

// finder is the config of a framework's kind.
type finder interface {
	framework(context.Context, *dag.Site) (*framework, error)
}

// inspect returns a model's tensors and, for each input, nil or another shape that it may have.
func inspect(ctx context.Context, site *dag.Site, config finder) (_ batch.Model, unflattened [][]int, _ error) {
	f, err := config.framework(ctx, site)
	if err != nil {
		return batch.Model{}, nil, err
	}
	declared, err := f.declared(ctx, site.Name)
	for i := range declared.Inputs {
		unflattened = append(unflattened, f.description.Inputs[i].Unflattened)
	}
	return declared, unflattened, err
}

func checkFramework(ctx context.Context, site *dag.Site, config finder) (dag.Signature, error) {
	f, err := config.framework(ctx, site)
	if err != nil {
		return dag.Signature{}, err
	}
	declared, err := f.declared(ctx, site.Name)
	if err != nil {
		return dag.Signature{}, err
	}
	var layout *batch.Layout
	inputs, outputs := declared.Ports()
	return dag.Signature{
		Inputs: inputs, Outputs: outputs, Caching: dag.Caching{Recheck: dag.DefaultRecheck},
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
				return nil, f.advise(err)
			}
			s := &frameworkStep{workers: p, declared: declared}
			s.Step = batch.New(batch.NewPool(f.Instances), layout, batch.Options{MaxRows: f.MaxBatchSize, MaxQueue: f.MaxQueue}, s.call)
			return s, nil
		},
	}, nil
}

// frameworkStep gives each of the batcher's batches to a worker, as one call.
type frameworkStep struct {
	*batch.Step
	workers  *pool
	declared batch.Model
}

func (s *frameworkStep) Close() error { return errors.Join(s.Step.Close(), s.workers.Close()) }

func (s *frameworkStep) call(ctx context.Context, b batch.Batch) ([]tensor.Tensor, error) {
	c := &call{ctx: ctx, rows: 1, size: 1, alone: true, meta: &wire.Meta{Outputs: []string{}}}
	for i, in := range s.declared.Inputs {
		c.tensors = append(c.tensors, wire.Tensor{Name: in.Name, Value: b.Inputs[i]})
	}
	for i, out := range s.declared.Outputs {
		if b.Outputs[i] {
			c.meta.Outputs = append(c.meta.Outputs, out.Name)
		}
	}
	reply, err := s.workers.ask(c)
	if err != nil {
		return nil, err
	}
	if reply.Flags&wire.Failed != 0 {
		return nil, dag.Errorf(codeOf(reply.Meta.Code), "the model failed on %s: %s", given(c.tensors), reply.Meta.Error)
	}
	outputs := make([]tensor.Tensor, len(s.declared.Outputs))
	for _, t := range reply.Tensors {
		if i := slices.IndexFunc(s.declared.Outputs, func(out batch.Tensor) bool { return out.Name == t.Name }); i >= 0 {
			outputs[i], err = Retype(t.Value, s.declared.Outputs[i].DType)
			if err != nil {
				return nil, fmt.Errorf("output %q: %w", t.Name, err)
			}
		}
	}
	return outputs, nil
}

func given(inputs []wire.Tensor) (text string) {
	for i, in := range inputs {
		if i > 0 {
			text += ", "
		}
		text += in.Name + " " + in.Value.String()
	}
	return text
}

// ask runs a call that has one response.
func (p *pool) ask(c *call) (wire.Message, error) {
	if err := p.submit(c, true); err != nil {
		return wire.Message{}, err
	}
	defer p.leave(c)
	for {
		if replies, _, err := p.next(c); err != nil {
			return wire.Message{}, err
		} else if len(replies) > 0 {
			return replies[0], nil
		}
	}
}
