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

const tensorFlowTemplate = `{"inputNames":["1","2"],"outputNames":["11","22"],"modelUri":"<path_to_model>"}`

// frameworkSteps returns the steps that run in a worker process.
func frameworkSteps(kinds []dag.Kind) []Step {
	saved := savedModel{Instances: 1, kinds: kinds}
	onPython := pythonModel{savedModel: saved}
	onJVM := jvmModel{savedModel: saved}
	return []Step{{
		Kind: kind("python", "Runs a Python script.", func() dag.Config { return &pythonConfig{Instances: 1} }),
		Type: "PYTHON", Template: `{}`,
	}, {
		Kind: kind("tensorflow", "Runs a TensorFlow model.", func() dag.Config { return &tensorFlowConfig{pythonModel: onPython} }),
		Type: "TENSORFLOW", Template: tensorFlowTemplate, Snake: true,
	}, {
		Kind: kind("nd4jtensorflow", "Runs a frozen TensorFlow graph.", func() dag.Config { return &tensorFlowConfig{pythonModel: onPython, feedsAll: true} }),
		Type: "ND4JTENSORFLOW", Template: tensorFlowTemplate, Snake: true,
	}, {
		Kind: kind("keras", "Runs a Keras model.", func() dag.Config { return &kerasConfig{pythonModel: onPython} }),
		Type: "KERAS", Template: modelTemplate,
	}, {
		Kind: kind("dl4j", "Runs a Deeplearning4j model.", func() dag.Config { return &dl4jConfig{jvmModel: onJVM} }),
		Type: "DEEPLEARNING4J", Template: modelTemplate,
	}, {
		Kind: kind("samediff", "Runs a SameDiff graph.", func() dag.Config { return &sameDiffConfig{jvmModel: onJVM} }),
		Type: "SAMEDIFF", Template: `{"modelUri":"<path_to_model>","outputNames":["11","22"]}`,
	}}
}

// savedModel has the keys of every step that runs a framework's file.
type savedModel struct {
	ModelURI  string `key:"modelUri,required" file:"true" doc:"The model's file: a path or a URL."`
	Instances int    `key:"instances" min:"1" max:"256" doc:"The number of processes."`
	Batch     *bool  `key:"batch" doc:"Left out, the rows of several records share a call where the model's layers show that to be safe. false never lets them. true vouches that every first axis is for rows that do not depend on each other."`

	kinds []dag.Kind
}

type pythonModel struct {
	savedModel
	Interpreter string `key:"interpreter" doc:"As that of the kind tensorflow."`
}

type jvmModel struct {
	savedModel
	Classpath   []string `key:"classpath" doc:"As that of the kind jvm."`
	DebugMode   bool     `key:"debugMode" doc:"Not used."`
	VerboseMode bool     `key:"verboseMode" doc:"Not used."`
}

// inspector is the config of the kinds tensorflow and jvm.
type inspector interface {
	Inspect(ctx context.Context, site *dag.Site) (declared batch.Model, unflattened [][]int, err error)
}

// fitted is an adapter that is wired to the inputs of its model.
type fitted struct {
	adapter
	model       batch.Model
	unflattened [][]int
}

// adapt takes the name of one of tutti's kinds, and its keys beside those that all have.
func (c *savedModel) adapt(ctx context.Context, site *dag.Site, name string, keys map[string]any) (f fitted, err error) {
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
	whole := func(t batch.Tensor) bool { return len(t.Axes) == 0 || t.Axes[0].Size != tensor.Variable }
	f.byRows = f.model.RowsFirst && (c.Batch == nil || *c.Batch) && !slices.ContainsFunc(slices.Concat(f.model.Inputs, f.model.Outputs), whole)
	for _, in := range f.model.Inputs {
		f.inputs = append(f.inputs, dag.Port{Name: in.Name, Type: in.Type()})
	}
	return f, nil
}

type tensorFlowConfig struct {
	pythonModel
	InputNames  []string `key:"inputNames" doc:"The operations to feed, each from the key of its name. Left out, the placeholders that the outputs need."`
	OutputNames []string `key:"outputNames" doc:"The results to return, as OPERATION or OPERATION:INDEX. Left out, the model's own."`

	// feedsAll says that every key of a record must be an input.
	feedsAll bool
}

func (c *tensorFlowConfig) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	f, err := c.adapt(ctx, site, "tensorflow", map[string]any{"input_names": c.InputNames, "output_names": c.OutputNames, "interpreter": c.Interpreter})
	if err != nil {
		return dag.Signature{}, err
	}
	if names := portNames(f.inputs); c.feedsAll {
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

func (p *positions) check(ctx context.Context, site *dag.Site, f fitted) (dag.Signature, error) {
	keys := p.InputNames
	labels := p.OutputNames
	if len(keys) == 0 {
		keys = portNames(f.inputs)
	}
	if len(labels) == 0 && len(f.model.Outputs) == 1 {
		labels = []string{"default"}
	}
	var errs []error
	if len(keys) != len(f.inputs) {
		errs = append(errs, dag.KeyErrorf("inputNames", "expected a name for each of the model's inputs %q, but got %d", portNames(f.inputs), len(keys)))
	}
	if _, outputs := f.model.Ports(); len(labels) > 0 && (len(labels) != len(outputs) || len(slices.Compact(slices.Sorted(slices.Values(labels)))) < len(labels)) {
		errs = append(errs, dag.KeyErrorf("outputNames", "expected a name of its own for each of the model's outputs %q, but got %q", portNames(outputs), labels))
	}
	if err := errors.Join(errs...); err != nil {
		return dag.Signature{}, err
	}
	f.feed = func(ctx context.Context, in record.Record, inputs []dag.Port) ([]tensor.Tensor, error) {
		if len(keys) > 1 || in.Value(keys[0]) != nil {
			return f.feedCast(keys)(ctx, in, inputs)
		}
		_, only, err := record.Get[tensor.Tensor](in, "")
		if only == "" && err != nil { // a list need not fit fp32, since it takes the input's type
			return nil, err
		}
		return f.feedCast([]string{only})(ctx, in, inputs)
	}
	f.give = func(values []tensor.Tensor, outputs []dag.Port) (record.Record, error) {
		outputs = slices.Clone(outputs)
		for i, label := range labels {
			outputs[i].Name = label
		}
		return giveByName(values, outputs)
	}
	return f.check(ctx, site)
}

// feedCast reads each input from a key, and takes what Deeplearning4j does: numbers of another type, and the images
// of a network that was built for flattened ones.
func (f *fitted) feedCast(keys []string) func(context.Context, record.Record, []dag.Port) ([]tensor.Tensor, error) {
	return func(_ context.Context, in record.Record, inputs []dag.Port) (_ []tensor.Tensor, err error) {
		values := make([]tensor.Tensor, len(inputs))
		for i, port := range inputs {
			value, isArray := in.Value(keys[i]).(tensor.Tensor)
			switch {
			case !isArray || value.DType().IsText() || port.Type.DType.IsText():
				value, err = array(in, keys[i], tensor.AnyShape(port.Type.DType))
			case value.DType() != port.Type.DType:
				value, err = fromNumbers(value, port.Type.DType)
				err = under(keys[i], err)
			}
			if other := f.unflattened[i]; err == nil && other != nil && tensor.TypeOf(port.Type.DType, other...).Holds(value) {
				value, err = value.Reshape(value.Dim(0), port.Type.Shape[1])
			}
			if err == nil {
				values[i], err = array(record.Of(keys[i], value), keys[i], port.Type)
			}
			if err != nil {
				return nil, err
			}
		}
		return values, nil
	}
}
