package engine

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/backends/internal/onnxgraph"
	"github.com/tutti-gateway/tutti/dag"
)

// GPU has the keys that all kinds of local model share for a GPU. On the CPU they have no effect.
type GPU struct {
	DeviceID       int `key:"device_id" min:"0" max:"1023" doc:"Which GPU, counted from 0 among those that CUDA_VISIBLE_DEVICES shows."`
	MaxDeviceBytes int `key:"max_device_bytes" min:"1048576" doc:"The most GPU memory for the model's weights and tensors. A batch that needs more is split. Left out, there is no limit."`
}

// providers are the options of ONNX Runtime's execution providers. A nil one is not used.
type providers struct {
	tensorRT, cuda map[string]string
}

func (g GPU) cudaOptions() map[string]string {
	options := map[string]string{
		"device_id": strconv.Itoa(g.DeviceID),
		// TF32, which is on by default, keeps 10 bits of an fp32 model's 23.
		"use_tf32": "0",
		// The default times every algorithm anew for each size of batch.
		"cudnn_conv_algo_search": "HEURISTIC",
	}
	if g.MaxDeviceBytes > 0 {
		options["gpu_mem_limit"] = strconv.Itoa(g.MaxDeviceBytes)
	}
	return options
}

// addTo puts CUDA after TensorRT, for the operators that TensorRT lacks. The CPU always comes last.
func (p providers) addTo(options *ort.SessionOptions) error {
	if p.tensorRT != nil {
		tensorRT, err := ort.NewTensorRTProviderOptions()
		if err != nil {
			return err
		}
		defer destroy(tensorRT)
		if err := tensorRT.Update(p.tensorRT); err != nil {
			return err
		}
		if err := options.AppendExecutionProviderTensorRT(tensorRT); err != nil {
			return err
		}
	}
	if p.cuda == nil {
		return nil
	}
	cuda, err := ort.NewCUDAProviderOptions()
	if err != nil {
		return err
	}
	defer destroy(cuda)
	if err := cuda.Update(p.cuda); err != nil {
		return err
	}
	return options.AppendExecutionProviderCUDA(cuda)
}

// addProviders is a variable so that tests can have the CPU stand in for a GPU.
var addProviders = providers.addTo

// works says why a GPU cannot be used, without the cost of loading a model.
func (g GPU) works(ctx context.Context, device string) error {
	needs := "CUDA 13 and cuDNN 9"
	err := g.convolve(ctx)
	if device == "tensorrt" {
		needs = "CUDA 13, cuDNN 9 and TensorRT 10"
	}
	if err == nil && device == "tensorrt" {
		err = findTensorRT()
	}
	if err != nil {
		return fmt.Errorf("it needs an NVIDIA GPU with the device_id %d, %s: %w", g.DeviceID, needs, err)
	}
	return nil
}

// convolve runs a tiny model. The provider loads without cuDNN, and on a card that it has no code for, and then it
// would be the requests that fail.
func (g GPU) convolve(ctx context.Context) error {
	var graph onnxgraph.Graph
	shape := slices.Repeat([]onnxgraph.Axis{{Size: 1}}, 4)
	x := graph.Input("x", onnxgraph.Float32, shape...)
	graph.Output("y", graph.Op("Neg", graph.Op("Conv", x, x)), onnxgraph.Float32, shape...)
	data, err := graph.Encode()
	if err != nil {
		return err
	}
	spec := modelSpec{placement: placement{GPU: g}, inputs: []string{"x"}, fetched: []string{"y"}, data: data}
	session, err := spec.session("cuda", 1)
	if err != nil {
		return err
	}
	defer destroy(session)
	in := Buffer{Shape: []int64{1, 1, 1, 1}, Floats: []float32{3}}
	out := Buffer{Shape: in.Shape, Floats: []float32{0}}
	if err := (&Session{model: &model{narrow: session}}).Run(ctx, []Buffer{in}, []Buffer{out}, false); err != nil {
		return err
	}
	return Agree(out.Floats, []float32{-9}, false)
}

func findTensorRT() error {
	options, err := ort.NewSessionOptions()
	if err != nil {
		return err
	}
	defer destroy(options)
	return addProviders(providers{tensorRT: map[string]string{}}, options)
}

// DeviceFor returns the device for a built model of a precision. CUDA has no kernel for its int8 layers.
func DeviceFor(device, precision string) (string, error) {
	switch {
	case precision != "int8":
		return device, nil
	case device == "cuda" || device == "tensorrt":
		return device, dag.KeyErrorf("precision", "int8 runs only on the CPU: use fp16 on a GPU")
	default:
		return "cpu", nil
	}
}
