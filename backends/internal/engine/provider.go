package engine

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/backends/internal/engine/internal/library"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

// providers are the options of ONNX Runtime's execution providers. A nil one is not used.
type providers struct {
	tensorRT, cuda map[string]string
}

func (spec *modelSpec) providers() (p providers) {
	if spec.device != "cpu" {
		p.cuda = spec.cudaOptions()
	}
	if spec.device == "tensorrt" {
		p.tensorRT = spec.tensorRTOptions()
	}
	return p
}

func (spec *modelSpec) cudaOptions() map[string]string {
	options := map[string]string{
		"device_id": strconv.Itoa(spec.card.ID),
		"use_tf32":  "0",
		// The default times every algorithm anew for each size of batch.
		"cudnn_conv_algo_search": "HEURISTIC",
	}
	if spec.TF32 {
		options["use_tf32"] = "1"
	}
	if spec.card.MaxBytes > 0 {
		options["gpu_mem_limit"] = strconv.Itoa(spec.card.MaxBytes)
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

// These are variables so that tests can have the CPU stand in for a GPU.
var (
	addProviders = providers.addTo
	loadProvider = library.Library.LoadProvider
	loadCuDNN    = func() error { return library.Load(library.CuDNN) }
)

// works says why a GPU cannot be used, without the cost of loading a model. needsCuDNN names an operator of the model
// that calls cuDNN, if it has one.
func (c Card) works(ctx context.Context, runtime library.Library, device, needsCuDNN string) error {
	err := loadProvider(runtime, "cuda")
	// The provider looks for cuDNN only once, at its first session. So it is loaded now, for whichever model needs it.
	cuDNNErr := loadCuDNN()
	if err == nil {
		err = c.try(ctx, "MatMul")
	}
	if err != nil {
		return fmt.Errorf("it needs an NVIDIA GPU with the device_id %d, and CUDA 13: %w", c.ID, err)
	}
	if cuDNNErr == nil && needsCuDNN != "" {
		cuDNNErr = c.try(ctx, "Conv")
	}
	if cuDNNErr != nil && needsCuDNN != "" {
		return fmt.Errorf("its operator %s needs cuDNN 9: %w", needsCuDNN, cuDNNErr)
	}
	if device != "tensorrt" {
		return nil
	}
	if err := findTensorRT(runtime); err != nil {
		return fmt.Errorf("it needs TensorRT 10: %w", err)
	}
	return nil
}

// try runs a tiny model, whose operator multiplies. The provider loads even on a card that it has no code for, and then
// it would be the requests that fail.
func (c Card) try(ctx context.Context, operator string) error {
	var graph onnxir.Graph
	shape := slices.Repeat([]onnxir.Axis{{Size: 1}}, 4)
	x := graph.Input("x", onnxir.Float32, shape...)
	graph.Output("y", graph.Op("Neg", graph.Op(operator, x, x)), onnxir.Float32, shape...)
	data, err := graph.Encode()
	if err != nil {
		return err
	}
	spec := modelSpec{placement: placement{card: c}, device: "cuda", inputs: []string{"x"}, fetched: []string{"y"}, data: data}
	session, err := spec.session(1)
	if err != nil {
		return err
	}
	defer destroy(session)
	in := Buffer{Shape: []int64{1, 1, 1, 1}, Floats: BlockOf([]float32{3})}
	out := Buffer{Shape: in.Shape, Floats: BlockOf([]float32{0})}
	if err := (&Session{model: &model{narrow: session}}).Run(ctx, []Buffer{in}, []Buffer{out}, false); err != nil {
		return err
	}
	return Agree(out.Floats.host, []float32{-9}, false)
}

func findTensorRT(runtime library.Library) error {
	if err := loadProvider(runtime, "tensorrt"); err != nil {
		return err
	}
	options, err := ort.NewSessionOptions()
	if err != nil {
		return err
	}
	defer destroy(options)
	return addProviders(providers{tensorRT: map[string]string{}}, options)
}
