package modelconfig

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
)

// The classes of a Layer.
const (
	Dense     = "Dense"
	LayerNorm = "LayerNorm"
	Normalize = "Normalize"
)

// maxLayerWidth bounds the vectors of a Layer.
const maxLayerWidth = 1 << 18

// A Layer is a module that takes a text's vector and gives another.
type Layer struct {
	Class string
	// Path is the subfolder with the weights.
	Path string
	// In and Out are the widths of the vectors, or 0 in a layer that takes any.
	In, Out int

	// The rest is for Dense. Activation is one of DenseActivations.
	Activation string
	Bias       bool
	// Residual adds the input to the output, through a second matrix if their widths differ.
	Residual bool
}

// HasWeights reports whether the layer's folder has weights.
func (l Layer) HasWeights() bool { return l.Class != Normalize }

// RequireLayerWeights refuses a layer whose weights are not there as safetensors. f is the model's folder.
func (f Folder) RequireLayerWeights(ctx context.Context, layer Layer) error {
	if !layer.HasWeights() {
		return nil
	}
	const safetensors, pickle = "model.safetensors", "pytorch_model.bin"
	found, err := f.In(layer.Path).First(ctx, safetensors, pickle)
	switch {
	case err != nil || found == safetensors:
		return err
	case found == pickle:
		return fmt.Errorf("the %s module has its weights in %s, and tutti reads only %s: "+
			"write a copy with SentenceTransformer(MODEL).save(FOLDER)", layer.Class, path.Join(layer.Path, pickle), safetensors)
	}
	return fmt.Errorf("the %s module has no %s", layer.Class, path.Join(layer.Path, safetensors))
}

// DenseActivations are the classes of torch.nn that are implemented. The library saves none of their settings.
var DenseActivations = []string{"Identity", "Tanh", "ReLU", "GELU", "SiLU", "Sigmoid", "LeakyReLU", "ELU", "Softplus", "Mish"}

var (
	featureKeys   = Keys{Followed: []string{"module_input_name", "module_output_name"}}
	layerNormKeys = Keys{Followed: []string{"dimension"}}
	denseKeys     = featureKeys.With(Keys{
		Followed: []string{"in_features", "out_features", "bias", "activation_function", "use_residual"},
	})
)

// featureNames are the settings of a module that may read and write any feature.
type featureNames struct {
	Input  feature `json:"module_input_name"`
	Output feature `json:"module_output_name"`
}

// addLayer refuses a layer that does not take the vector which the one before it gives.
func (s *Sentence) addLayer(layer Layer, names featureNames) error {
	input := cmp.Or(names.Input, sentenceEmbedding)
	hasVector := s.gives == sentenceEmbedding || len(s.Layers) > 0
	if input != s.gives || !hasVector {
		return fmt.Errorf("its module_input_name is %q, and the module before it gives %q: only a chain after pooling is implemented",
			input, s.gives)
	}
	if layer.HasWeights() && (min(layer.In, layer.Out) < 1 || max(layer.In, layer.Out) > maxLayerWidth) {
		return fmt.Errorf("it takes %d numbers and gives %d, expected 1 to %d of each", layer.In, layer.Out, maxLayerWidth)
	}
	if width := s.LayersWidth(); width != 0 && layer.In != 0 && layer.In != width {
		return fmt.Errorf("it takes %d numbers, and the modules before it give %d", layer.In, width)
	}
	if names.Output == tokenEmbeddings || names.Output == causalLogits {
		return fmt.Errorf("its module_output_name is %s, which is not a name for a pooled vector", names.Output)
	}
	s.Layers = append(s.Layers, layer)
	s.gives = cmp.Or(names.Output, input)
	return nil
}

// LayersWidth returns the width of the vector that the Layers give, or 0 if that is the width of what they take.
func (s Sentence) LayersWidth() (width int) {
	for _, layer := range s.Layers {
		width = cmp.Or(layer.Out, width)
	}
	return width
}

func (s *Sentence) readDense(ctx context.Context, m module) error {
	settings := struct {
		featureNames
		In         int    `json:"in_features"`
		Out        int    `json:"out_features"`
		Bias       bool   `json:"bias"`
		Activation string `json:"activation_function"`
		Residual   bool   `json:"use_residual"`
	}{Bias: true, Activation: "torch.nn.Tanh"}
	if err := s.readSettingsOf(ctx, m, denseKeys, &settings); err != nil {
		return err
	}

	activation := settings.Activation[strings.LastIndex(settings.Activation, ".")+1:]
	if !strings.HasPrefix(settings.Activation, "torch.nn.") || !slices.Contains(DenseActivations, activation) {
		return fmt.Errorf("%s sets activation_function to %.80q, and only these of torch.nn are implemented: %s",
			m.file(), settings.Activation, strings.Join(DenseActivations, ", "))
	}
	layer := Layer{
		Class:      Dense,
		Path:       m.Path,
		In:         settings.In,
		Out:        settings.Out,
		Activation: activation,
		Bias:       settings.Bias,
		Residual:   settings.Residual,
	}
	return s.addLayer(layer, settings.featureNames)
}

func (s *Sentence) readLayerNorm(ctx context.Context, m module) error {
	var settings struct {
		Width int `json:"dimension"`
	}
	if err := s.readSettingsOf(ctx, m, layerNormKeys, &settings); err != nil {
		return err
	}
	return s.addLayer(Layer{Class: LayerNorm, Path: m.Path, In: settings.Width, Out: settings.Width}, featureNames{})
}

// readDropout reads nothing, since only training drops any numbers.
func (*Sentence) readDropout(context.Context, module) error { return nil }

func (s *Sentence) readNormalize(ctx context.Context, m module) error {
	var names featureNames
	if m.Path != "" { // older versions save no file
		if _, err := s.Root.readChecked(ctx, m.file(), featureKeys, &names); err != nil {
			return err
		}
	}
	if s.gives == tokenEmbeddings && cmp.Or(names.Input, sentenceEmbedding) == sentenceEmbedding {
		return nil // before the pooling there is no such vector, and the module does nothing
	}
	return s.addLayer(Layer{Class: Normalize}, names)
}
