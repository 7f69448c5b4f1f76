package engine

import (
	"context"
	"fmt"
	"slices"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/backends/internal/engine/library"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

// Check returns why the card cannot be used as the device cuda or tensorrt, without the cost of loading a model.
// needsCuDNN names an operator of the model that calls cuDNN, if it has one.
func (c Card) Check(ctx context.Context, runtime library.Library, device, needsCuDNN string) error {
	err := loadProvider(runtime, "cuda")
	// The provider looks for cuDNN only once, at its first session. So it is loaded here, for whichever model needs it.
	cuDNNErr := loadCuDNN()
	if err == nil {
		err = c.runTinyModel(ctx, "MatMul")
	}
	if err != nil {
		return fmt.Errorf("it needs an NVIDIA GPU with the device_id %d, and CUDA 13: %w", c.ID, err)
	}

	if needsCuDNN != "" {
		if cuDNNErr == nil {
			cuDNNErr = c.runTinyModel(ctx, "Conv")
		}
		if cuDNNErr != nil {
			return fmt.Errorf("its operator %s needs cuDNN 9: %w", needsCuDNN, cuDNNErr)
		}
	}
	if device != "tensorrt" {
		return nil
	}
	if err := checkTensorRT(runtime); err != nil {
		return fmt.Errorf("it needs TensorRT 10: %w", err)
	}
	return nil
}

// runTinyModel runs an operator that multiplies. The provider loads even on a card that it has no code for, and then it
// would be the requests that fail.
func (c Card) runTinyModel(ctx context.Context, operator string) error {
	var graph onnxir.Graph
	shape := slices.Repeat([]onnxir.Axis{{Size: 1}}, 4)
	x := graph.Input("x", onnxir.Float32, shape...)
	graph.Output("y", graph.Op("Neg", graph.Op(operator, x, x)), onnxir.Float32, shape...)
	file, err := encode(&graph)
	if err != nil {
		return err
	}
	l := newLoader(&modelSpec{card: c, device: "cuda", inputs: []string{"x"}, sessionOutputs: []string{"y"}})
	l.model.narrow, err = l.newSession(file, 1)
	if err != nil {
		return err
	}
	defer destroy(l.model.narrow)

	session := Session{model: l.model}
	input := Buffer{Shape: []int64{1, 1, 1, 1}, Floats: BlockOf([]float32{3})}
	output := Buffer{Shape: input.Shape, Floats: BlockOf([]float32{0})}
	if err := session.Run(ctx, []Buffer{input}, []Buffer{output}, false); err != nil {
		return err
	}
	return Agree(output.Floats.host, []float32{-9}, false)
}

func checkTensorRT(runtime library.Library) error {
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
