package engine

import (
	"strconv"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/backends/internal/engine/library"
)

// providers are the options of ONNX Runtime's execution providers. A nil one is not used.
type providers struct {
	tensorRT, cuda map[string]string
}

func (spec *modelSpec) providers(file modelFile) (p providers) {
	if spec.onGPU() {
		p.cuda = spec.cudaOptions()
	}
	if spec.device == "tensorrt" {
		p.tensorRT = spec.tensorRTOptions(file)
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
