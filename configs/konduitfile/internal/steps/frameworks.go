package steps

import (
	"context"
	"errors"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/tensor"
)

// savedModel has the keys of every step that runs a framework's file.
type savedModel struct {
	ModelURI  string `key:"modelUri,required" file:"true" doc:"The model's file: a path or a URL."`
	Instances int    `key:"instances" min:"1" max:"256" doc:"The number of processes."`
	Batch     *bool  `key:"batch" doc:"Left out, the rows of several records share a call where the model's layers show that to be safe. false never lets them. true vouches that every first axis is for rows that do not depend on each other."`

	kinds []dag.Kind
}

// pythonModel has the keys of a model that runs in a Python worker.
type pythonModel struct {
	savedModel
	Interpreter string `key:"interpreter" doc:"As that of the kind tensorflow."`
}

// jvmModel has the keys of a model that runs in a JVM worker.
type jvmModel struct {
	savedModel
	Classpath   []string `key:"classpath" doc:"As that of the kind jvm."`
	DebugMode   bool     `key:"debugMode" doc:"Not used."`
	VerboseMode bool     `key:"verboseMode" doc:"Not used."`
}

// inspector is what this package needs of the configs of the kinds tensorflow and jvm.
type inspector interface {
	Inspect(ctx context.Context, site *dag.Site) (declared batch.Model, unflattened [][]int, err error)
}

// modelAdapter is an adapter that is wired to the inputs of its model.
type modelAdapter struct {
	adapter
	model       batch.Model
	unflattened [][]int // for each input, the shape of the images that it takes flattened, or nil
}

// adapt returns an adapter for the model, on the kind of that name. keys has the kind's own keys, and adapt adds the common ones.
func (c *savedModel) adapt(ctx context.Context, site *dag.Site, name string, keys map[string]any) (f modelAdapter, err error) {
	keys["model"], err = locate(ctx, site, "modelUri", c.ModelURI)
	if err != nil {
		return f, err
	}
	keys["instances"] = c.Instances
	if c.Batch != nil {
		keys["batch"] = *c.Batch
	}
	f.config, err = configure(c.kinds, name, keys)
	if err != nil {
		return f, err
	}

	config, ok := f.config.(inspector)
	if !ok {
		return f, errors.New("this program's kind " + name + " is not tutti's")
	}
	f.model, f.unflattened, err = config.Inspect(ctx, site)
	if err != nil {
		return f, atStepKey(err)
	}

	mayBatch := c.Batch == nil || *c.Batch
	anyFixed := slices.ContainsFunc(slices.Concat(f.model.Inputs, f.model.Outputs), hasFixedRows)
	f.byRows = f.model.RowsFirst && mayBatch && !anyFixed
	for _, in := range f.model.Inputs {
		f.inputs = append(f.inputs, dag.Port{Name: in.Name, Type: in.Type()})
	}
	return f, nil
}

// tensorFlowConfig is the steps TENSORFLOW and ND4JTENSORFLOW.
type tensorFlowConfig struct {
	pythonModel
	InputNames  []string `key:"inputNames" doc:"The operations to feed, each from the key of its name. Left out, the placeholders that the outputs need."`
	OutputNames []string `key:"outputNames" doc:"The results to return, as OPERATION or OPERATION:INDEX. Left out, the model's own."`

	// feedsAll says that every key of a record must be an input.
	feedsAll bool
}

func (c *tensorFlowConfig) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	keys := map[string]any{"input_names": c.InputNames, "output_names": c.OutputNames, "interpreter": c.Interpreter}
	f, err := c.adapt(ctx, site, "tensorflow", keys)
	if err != nil {
		return dag.Signature{}, err
	}
	if c.feedsAll {
		names := portNames(f.inputs)
		f.feed = func(ctx context.Context, in record.Record, inputs []dag.Port) ([]tensor.Tensor, error) {
			for _, key := range in.Keys() {
				if !slices.Contains(names, key) {
					return nil, invalidf("%s", suggest.Unknown("input", key, names))
				}
			}
			return feedByName(ctx, in, inputs)
		}
	}
	return f.check(ctx, site)
}

// sameDiffConfig is the step SAMEDIFF.
type sameDiffConfig struct {
	jvmModel
	OutputNames []string `key:"outputNames" doc:"The variables to return. Left out, the graph's own outputs."`
}

func (c *sameDiffConfig) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	f, err := c.adapt(ctx, site, "jvm", map[string]any{"output_names": c.OutputNames, "classpath": c.Classpath})
	if err != nil {
		return dag.Signature{}, err
	}
	f.feed = f.feedCast(portNames(f.inputs))
	return f.check(ctx, site)
}

// positions name a network's inputs and outputs by their order.
type positions struct {
	InputNames  []string `key:"inputNames" doc:"The key of each input, in the model's order. Left out, the model's own names. A lone input also takes a record's only array."`
	OutputNames []string `key:"outputNames" doc:"The key of each output, in the model's order. Left out, default for a lone output, and otherwise the model's own names."`
}

// kerasConfig is the step KERAS.
type kerasConfig struct {
	pythonModel
	positions
}

func (c *kerasConfig) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	f, err := c.adapt(ctx, site, "tensorflow", map[string]any{"interpreter": c.Interpreter})
	if err != nil {
		return dag.Signature{}, err
	}
	return c.check(ctx, site, f)
}

// dl4jConfig is the step DEEPLEARNING4J.
type dl4jConfig struct {
	jvmModel
	positions
	LoaderClass string `key:"loaderClass" doc:"As loader of the kind jvm."`
	Normalize   *bool  `key:"normalize" doc:"As that of the kind jvm."`
}

func (c *dl4jConfig) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	keys := map[string]any{"classpath": c.Classpath, "loader": c.LoaderClass}
	if c.Normalize != nil {
		keys["normalize"] = *c.Normalize
	}
	f, err := c.adapt(ctx, site, "jvm", keys)
	if err != nil {
		return dag.Signature{}, err
	}
	return c.check(ctx, site, f)
}

// check returns the signature of a step whose model is fed and read by position.
func (p *positions) check(ctx context.Context, site *dag.Site, f modelAdapter) (dag.Signature, error) {
	inputKeys, outputKeys, err := p.keys(&f)
	if err != nil {
		return dag.Signature{}, err
	}

	f.feed = func(ctx context.Context, in record.Record, inputs []dag.Port) ([]tensor.Tensor, error) {
		if len(inputKeys) > 1 || in.Value(inputKeys[0]) != nil {
			return f.feedCast(inputKeys)(ctx, in, inputs)
		}
		// An error that comes with a key says that a list does not fit fp32. The list takes the input's type instead.
		_, onlyKey, err := record.Get[tensor.Tensor](in, "")
		if onlyKey == "" && err != nil {
			return nil, err
		}
		return f.feedCast([]string{onlyKey})(ctx, in, inputs)
	}
	f.collect = func(values []tensor.Tensor, outputs []dag.Port) (record.Record, error) {
		outputs = slices.Clone(outputs)
		for i, key := range outputKeys {
			outputs[i].Name = key
		}
		return collectByName(values, outputs)
	}
	return f.check(ctx, site)
}

// keys returns a record's key for each of the model's inputs and outputs. No output keys stand for the model's own names.
func (p *positions) keys(f *modelAdapter) (inputKeys, outputKeys []string, err error) {
	inputKeys = p.InputNames
	if len(inputKeys) == 0 {
		inputKeys = portNames(f.inputs)
	}
	outputKeys = p.OutputNames
	if len(outputKeys) == 0 && len(f.model.Outputs) == 1 {
		outputKeys = []string{"default"}
	}

	var faults []error
	if len(inputKeys) != len(f.inputs) {
		faults = append(faults, dag.KeyErrorf("inputNames",
			"expected a name for each of the model's inputs %q, but got %d", portNames(f.inputs), len(inputKeys)))
	}
	_, outputs := f.model.Ports()
	oneEach := len(outputKeys) == len(outputs) && !hasDuplicates(outputKeys)
	if len(outputKeys) > 0 && !oneEach {
		faults = append(faults, dag.KeyErrorf("outputNames",
			"expected a name of its own for each of the model's outputs %q, but got %q", portNames(outputs), outputKeys))
	}
	return inputKeys, outputKeys, errors.Join(faults...)
}

// feedCast reads each input from a key, and takes what Deeplearning4j takes: numbers of another type, and whole images
// for a network that was built for flattened ones.
func (f *modelAdapter) feedCast(keys []string) feedFunc {
	return func(_ context.Context, in record.Record, inputs []dag.Port) ([]tensor.Tensor, error) {
		values := make([]tensor.Tensor, len(inputs))
		for i, port := range inputs {
			value, err := castArray(in, keys[i], port.Type.DType)
			if err != nil {
				return nil, err
			}
			value, err = flatten(value, f.unflattened[i], port.Type)
			if err != nil {
				return nil, err
			}
			values[i], err = arrayAt(record.Of(keys[i], value), keys[i], port.Type)
			if err != nil {
				return nil, err
			}
		}
		return values, nil
	}
}

// castArray returns the array under a key, of any shape, with its numbers cast to an element type.
func castArray(in record.Record, key string, dtype tensor.DType) (tensor.Tensor, error) {
	value, isArray := in.Value(key).(tensor.Tensor)
	if !isArray || value.DType().IsText() || dtype.IsText() {
		return arrayAt(in, key, tensor.AnyShape(dtype))
	}
	if value.DType() == dtype {
		return value, nil
	}
	value, err := fromNumbers(value, dtype)
	return value, inKey(key, err)
}

// flatten reshapes an array of the unflattened shape to rows of the input's width. It returns any other array as it is.
func flatten(value tensor.Tensor, unflattened []int, input tensor.Type) (tensor.Tensor, error) {
	if unflattened == nil || !tensor.TypeOf(input.DType, unflattened...).Holds(value) {
		return value, nil
	}
	return value.Reshape(value.Dim(0), input.Shape[1])
}
