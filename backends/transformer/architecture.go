package transformer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/backends/internal/onnxgraph"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// A family is an architecture: BERT's encoder under other names, with small differences.
type family struct {
	class  string // how the names of its classes begin
	prefix string // of the encoder's weights, in a model that has a head
	layer  layerNames

	hasTokenTypes bool
	countsFromPad bool // positions count the tokens that are not padding
	relativeBias  bool
	takesImages   bool
	normsFirst    bool // each norm comes before its half of the layer, and not after
	rotary        bool // ModernBERT's encoder, whose positions are rotations and whose attention has windows

	// A sequence is classified by two linear layers over its first token.
	pooler, poolerActivation, classifier string
	// answerer is the layer that finds an answer's ends, if that is not qa_outputs.
	answerer string
}

// layerNames are the names of one layer's modules. The prefix takes the layer's number.
type layerNames struct {
	prefix                   string
	query, key, value        string
	mix, mixNorm             string
	expand, shrink, lastNorm string
}

var (
	bertLayer = layerNames{
		"encoder.layer.%d.", "attention.self.query", "attention.self.key", "attention.self.value",
		"attention.output.dense", "attention.output.LayerNorm", "intermediate.dense", "output.dense", "output.LayerNorm",
	}
	distilLayer = layerNames{
		"transformer.layer.%d.", "attention.q_lin", "attention.k_lin", "attention.v_lin",
		"attention.out_lin", "sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm",
	}
	mpnetLayer = layerNames{
		"encoder.layer.%d.", "attention.attn.q", "attention.attn.k", "attention.attn.v",
		"attention.attn.o", "attention.LayerNorm", "intermediate.dense", "output.dense", "output.LayerNorm",
	}
)

// families go by config.json's model_type.
var families = map[string]family{
	"bert": {
		class: "Bert", prefix: "bert.", layer: bertLayer, hasTokenTypes: true,
		pooler: "pooler.dense", poolerActivation: "Tanh", classifier: "classifier",
	},
	"distilbert": {
		class: "DistilBert", prefix: "distilbert.", layer: distilLayer,
		pooler: "pre_classifier", poolerActivation: "Relu", classifier: "classifier",
	},
	"roberta":     roberta("Roberta"),
	"xlm-roberta": roberta("XLMRoberta"),
	"vit":         vitFamily,
	"modernbert":  modernFamily,
	"mpnet": {
		class: "MPNet", prefix: "mpnet.", layer: mpnetLayer, countsFromPad: true, relativeBias: true,
		pooler: "classifier.dense", poolerActivation: "Tanh", classifier: "classifier.out_proj",
	},
}

func roberta(class string) family {
	return family{
		class: class, prefix: "roberta.", layer: bertLayer, hasTokenTypes: true, countsFromPad: true,
		pooler: "classifier.dense", poolerActivation: "Tanh", classifier: "classifier.out_proj",
	}
}

// architecture is what config.json says, checked. It decides the graph, short of the weights' values.
type architecture struct {
	modelconfig.Common
	patches
	modern
	family family
	head   modelconfig.Head
	labels int
	form   form
	// reads is what the head, or the step after it, reads of the tokens' last states.
	reads reading

	Vocabulary int     `json:"vocab_size"`
	TokenTypes int     `json:"type_vocab_size"`
	Width      int     `json:"hidden_size"`
	InnerWidth int     `json:"intermediate_size"`
	Layers     int     `json:"num_hidden_layers"`
	Heads      int     `json:"num_attention_heads"`
	Activation string  `json:"hidden_act"`
	Epsilon    float32 `json:"layer_norm_eps"`

	// DistilBERT's spellings.
	DistilWidth      *int   `json:"dim"`
	DistilInnerWidth *int   `json:"hidden_dim"`
	DistilLayers     *int   `json:"n_layers"`
	DistilHeads      *int   `json:"n_heads"`
	DistilActivation string `json:"activation"`
}

// A reading is all of the tokens' states, or just the part of them that is named.
type reading string

const (
	firstToken reading = "cls"
	meanToken  reading = "mean"
)

// readArchitecture reads the config.json at path. A head that is not empty overrides the file's.
// model is what the user calls the model, and ignored are keys that the user knows to be harmless.
func readArchitecture(path, model string, head modelconfig.Head, ignored []string) (*architecture, error) {
	var common modelconfig.Common
	var options map[string]any
	if err := cmp.Or(modelconfig.Read(path, &common), modelconfig.Read(path, &options)); err != nil {
		return nil, err
	}
	if err := implemented(common, options, ignored); err != nil {
		return nil, fmt.Errorf("%s: %w. Export the model with `optimum-cli export onnx --model %s FOLDER` and run it in a step of kind onnx",
			model, err, strings.TrimPrefix(model, "hf://"))
	}

	// These are the values that transformers takes where the file is silent.
	a := &architecture{
		family: families[common.ModelType], head: head, patches: usualPatches,
		Vocabulary: 30522, TokenTypes: 2, Width: 768, InnerWidth: 3072, Layers: 12, Heads: 12, Activation: "gelu", Epsilon: 1e-12,
	}
	if a.family.rotary {
		a.setModernDefaults()
	}
	if err := modelconfig.Read(path, a); err != nil {
		return nil, err
	}
	if a.family.rotary {
		a.Activation = a.ModernActivation
		a.Epsilon = a.ModernEpsilon
	}
	if a.ModelType == "distilbert" {
		a.Width = *cmp.Or(a.DistilWidth, &a.Width)
		a.InnerWidth = *cmp.Or(a.DistilInnerWidth, new(3072))
		if options["num_hidden_layers"] == nil {
			a.Layers = *cmp.Or(a.DistilLayers, new(6))
		}
		a.Heads = *cmp.Or(a.DistilHeads, &a.Heads)
		a.Activation = cmp.Or(a.DistilActivation, "gelu")
		a.Epsilon = 1e-12
	}
	if err := cmp.Or(a.chooseHead(), a.checkSizes(), a.checkImages(), a.checkModern()); err != nil {
		return nil, fmt.Errorf("%s: %s: %w", model, modelconfig.File, err)
	}
	return a, nil
}

func implemented(common modelconfig.Common, options map[string]any, ignored []string) error {
	if _, ok := families[common.ModelType]; !ok {
		return fmt.Errorf("the architecture %.80q (model_type %.40q) is not implemented: the transformer kind runs %s",
			common.Class(), common.ModelType, strings.Join(slices.Sorted(maps.Keys(families)), ", "))
	}
	if err := checkKeys(common.ModelType, options, ignored); err != nil {
		return err
	}
	keys := []string{"hidden_act"}
	switch common.ModelType {
	case "distilbert":
		keys = []string{"activation"}
	case "modernbert":
		keys = []string{"hidden_activation", "classifier_activation"}
	}
	for _, key := range keys {
		if name, ok := options[key].(string); ok && onnxgraph.Activations[name] == nil {
			return fmt.Errorf("%s sets %s to %.40q, and only %s are implemented",
				modelconfig.File, key, name, strings.Join(slices.Sorted(maps.Keys(onnxgraph.Activations)), ", "))
		}
	}
	return nil
}

func (a *architecture) chooseHead() error {
	if a.head == "" {
		// A class of another name may compute anything from the same weights.
		head, class := a.Head()
		if head == "" || class != "" && class != a.family.class {
			return fmt.Errorf("the head of the architecture %.80q is not implemented: set the step's head key to run its encoder with one that is, "+
				"or export the model to ONNX and run it in a step of kind onnx", a.Class())
		}
		a.head = head
	}
	if a.head == modelconfig.SequenceClassification || a.head == modelconfig.TokenClassification || a.head == modelconfig.ImageClassification {
		if a.head == modelconfig.SequenceClassification {
			a.reads = firstToken
		}
		if a.head == modelconfig.SequenceClassification && a.family.rotary {
			a.reads = reading(a.ClassifierPooling)
		}
		labels, err := a.Labels()
		a.labels = len(labels)
		return err
	}
	return nil
}

// checkSizes keeps every product of sizes far from overflow, and every loop short.
func (a *architecture) checkSizes() error {
	for _, size := range []struct {
		key             string
		value, min, max int
	}{
		{"vocab_size", a.Vocabulary, 1, 1 << 24},
		{"type_vocab_size", a.TokenTypes, 1, 1 << 10},
		{"hidden_size", a.Width, 1, 1 << 16},
		{"intermediate_size", a.InnerWidth, 1, 1 << 18},
		{"num_hidden_layers", a.Layers, 1, 256},
		{"num_attention_heads", a.Heads, 1, 1 << 10},
		{"pad_token_id", a.padID(), 0, a.Vocabulary - 1},
		{"max_position_embeddings", a.Positions(), a.FirstPosition() + 1, 1 << 16},
	} {
		if size.value < size.min || size.value > size.max {
			return fmt.Errorf("%s is %d, expected %d to %d", size.key, size.value, size.min, size.max)
		}
	}
	if a.Width%a.Heads != 0 {
		return fmt.Errorf("hidden_size %d is not a multiple of num_attention_heads %d", a.Width, a.Heads)
	}
	if a.Epsilon <= 0 {
		return fmt.Errorf("layer_norm_eps is %v, expected a number above 0", a.Epsilon)
	}
	return nil
}

// padID returns the id that takes no position, in a family that counts from it.
func (a *architecture) padID() int {
	if !a.family.countsFromPad {
		return 0
	}
	return a.FirstPosition() - 1
}

// identity is the same for two architectures that give the same graph.
func (a *architecture) identity() string {
	settings, _ := json.Marshal(a) // it came from JSON
	return fmt.Sprint(a.head, a.reads, string(settings))
}
