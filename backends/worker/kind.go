package worker

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

// Kind is the step kind python.
var Kind = dag.Kind{
	Name: "python",
	Doc: "Runs a `TritonPythonModel`, as written for Triton's Python backend, in worker processes. Its inputs are those of " +
		"`input_types` and any others that `inputs` wires, and its outputs are those of `output_types`. The model sees a scalar " +
		"as shape `[1]`. It is not pure unless the step says so. [Python models](python.md) has the rest.",
	New: func() dag.Config { return &config{Instances: 1, MaxQueue: defaultMaxQueue} },
}

// config has the keys of a python step.
type config struct {
	Model        string          `key:"model,required" file:"true" doc:"The Python file, or a folder with a model.py."`
	InputTypes   dag.Map[string] `key:"input_types" doc:"The type of one row of each input, as in {text: string}. An input that is only wired has the type of what it is wired to."`
	Optional     []string        `key:"optional" doc:"The inputs that a row may lack."`
	OutputTypes  dag.Map[string] `key:"output_types,required" doc:"The type of one row of each output, as in {ids: \"int64[-1]\"}. json is a string that holds JSON."`
	Parameters   dag.Map[string] `key:"parameters" doc:"What initialize finds under parameters in its model_config."`
	MaxBatchSize int             `key:"max_batch_size" min:"0" max:"65536" doc:"Above 0, each tensor has a first axis for up to this many rows, and requests that wait share a call of execute. At 0, a request is one row."`
	MaxDelay     time.Duration   `key:"max_queue_delay" doc:"How long a request may wait for others to fill its batch."`
	MaxQueue     int             `key:"max_queue" min:"1" max:"1000000" doc:"The number of waiting requests at which a new one gets a 429."`
	Instances    int             `key:"instances" min:"1" max:"256" doc:"The number of processes."`
	Decoupled    bool            `key:"decoupled" doc:"The model sends any number of responses, through each request's response sender."`
	Options
}

func (c *config) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	file, fileErr := c.findFile(ctx, site)
	inputs, inputErr := c.inputPorts(site.Wired)
	outputs, outputErr := parsePorts("output_types", c.OutputTypes)
	if len(c.OutputTypes) == 0 {
		outputErr = dag.KeyErrorf("output_types", "the model needs at least one output")
	}
	var delayErr error
	if c.MaxDelay != 0 && c.MaxBatchSize == 0 {
		delayErr = dag.KeyErrorf("max_queue_delay", "there are no batches to wait for without max_batch_size")
	}
	if err := errors.Join(fileErr, delayErr, inputErr, outputErr); err != nil {
		return dag.Signature{}, err
	}

	// The responses of a decoupled model are joined, and reach later steps as they come, so their types must hold.
	if !c.Decoupled {
		site.Loosen(c, outputs)
	}
	m := &Model{
		Config:  c.modelConfig(site.Name, filepath.Base(file), outputs),
		Version: "1",
		Dir:     filepath.Dir(file),
		Inputs:  inputs,
		Outputs: outputs,
		Options: c.Options,
		file:    file,
		rowWise: true,
	}
	signature, err := m.signature(ctx, site)
	signature.Bind = func(given []dag.Port) ([]dag.Port, error) {
		for i, port := range inputs {
			if !port.Type.Known() {
				port.Type = given[i].Type
			}
			m.Config.Input = append(m.Config.Input, &pb.ModelInput{
				Name:     port.Name,
				DataType: v2codec.ConfigDatatype(port.Type.DType),
				Dims:     configDims(port.Type),
				Optional: port.Optional,
			})
		}
		return outputs, nil
	}
	return signature, err
}

// findFile returns the model's file, and tells the site of those that go with it.
// Beside a lone file, only other Python files count as the model's.
func (c *config) findFile(ctx context.Context, site *dag.Site) (string, error) {
	path, err := site.Path(ctx, c.Model)
	if err != nil {
		return "", dag.KeyErrorf("model", "%w", err)
	}
	path = absolute(path)
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		trackFolder(ctx, site, path, everyFolder)
		path, err = site.Path(ctx, filepath.Join(path, "model.py"))
		if err != nil {
			return "", dag.KeyErrorf("model", "%w: for a Triton model, name the folder of its version", err)
		}
		return path, nil
	}
	if filepath.Ext(path) != ".py" {
		return "", dag.KeyErrorf("model", "expected a .py file or a folder, but got %s", c.Model)
	}
	neighbours, _ := os.ReadDir(filepath.Dir(path)) // the model will say so, if it needs what cannot be read
	for _, entry := range neighbours {
		if filepath.Ext(entry.Name()) == ".py" {
			_, _ = site.Path(ctx, filepath.Join(filepath.Dir(path), entry.Name()))
		}
	}
	return path, nil
}

// inputPorts returns the ports of input_types, and one of any type for each other input that is wired.
func (c *config) inputPorts(wired []string) ([]dag.Port, error) {
	ports, err := parsePorts("input_types", c.InputTypes)
	errs := []error{err}
	for _, name := range wired {
		if portNamed(ports, name) < 0 {
			ports = append(ports, dag.Port{Name: name, Type: tensor.AnyShape(tensor.Any)})
		}
	}
	for _, name := range c.Optional {
		if port := portNamed(ports, name); port >= 0 {
			ports[port].Optional = true
		} else {
			errs = append(errs, dag.KeyErrorf("optional", "%q is in neither input_types nor inputs", name))
		}
	}
	if len(ports) == 0 {
		errs = append(errs, errors.New("the model needs at least one input: name it under input_types or inputs"))
	}
	return ports, errors.Join(errs...)
}

// parsePorts reads input_types or output_types. The key is for errors.
func parsePorts(key string, types dag.Map[string]) (ports []dag.Port, _ error) {
	var errs []error
	for _, entry := range types {
		shape, isJSON := strings.CutPrefix(entry.Value, "json")
		text := entry.Value
		isJSON = isJSON && (shape == "" || shape[0] == '[')
		if isJSON {
			text = "string" + shape
		}
		parsed, err := tensor.ParseType(text)
		switch {
		case err != nil:
			errs = append(errs, dag.KeyErrorf(key, "%q: %w", entry.Key, err))
		case parsed.Rank() == tensor.MaxRank:
			errs = append(errs, dag.KeyErrorf(key, "%q: the limit is %d axes", entry.Key, tensor.MaxRank-1))
		case isJSON:
			parsed.DType = tensor.JSON
		}
		ports = append(ports, dag.Port{Name: entry.Key, Type: parsed})
	}
	return slices.Clip(ports), errors.Join(errs...)
}

// modelConfig returns what the keys would be in a config.pbtxt, but for the inputs, whose types Bind learns.
func (c *config) modelConfig(name, file string, outputs []dag.Port) *pb.ModelConfig {
	config := &pb.ModelConfig{
		Name:                 name,
		Backend:              "python",
		DefaultModelFilename: file,
		MaxBatchSize:         int32(c.MaxBatchSize),
		InstanceGroup: []*pb.ModelInstanceGroup{
			{Name: name + "_0", Kind: pb.ModelInstanceGroup_KIND_CPU, Count: int32(c.Instances)},
		},
		ModelTransactionPolicy: &pb.ModelTransactionPolicy{Decoupled: c.Decoupled},
		Parameters:             map[string]*pb.ModelParameter{},
		SchedulingChoice: &pb.ModelConfig_DynamicBatching{DynamicBatching: &pb.ModelDynamicBatching{
			MaxQueueDelayMicroseconds: uint64(max(0, c.MaxDelay.Microseconds())),
			DefaultQueuePolicy:        &pb.ModelQueuePolicy{MaxQueueSize: uint32(c.MaxQueue)},
		}},
	}
	for _, entry := range c.Parameters {
		config.Parameters[entry.Key] = &pb.ModelParameter{StringValue: entry.Value}
	}
	for _, port := range outputs {
		config.Output = append(config.Output, &pb.ModelOutput{
			Name:     port.Name,
			DataType: v2codec.ConfigDatatype(port.Type.DType),
			Dims:     configDims(port.Type),
		})
	}
	return config
}

// configDims returns the dims that a config.pbtxt would have for a row's type.
func configDims(t tensor.Type) (sizes []int64) {
	switch {
	case t.AnyRank:
		return []int64{tensor.Variable}
	case t.Rank() == 0:
		return []int64{1}
	}
	for _, size := range t.Shape {
		sizes = append(sizes, int64(size))
	}
	return sizes
}
