package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
	"github.com/tutti-gateway/tutti/tensor"
)

// textToText stands where an encoder has its head.
const textToText modelconfig.Head = "text_to_text"

// The default and the largest max_input_tokens of the generate kind.
const usualPrompt, longestPrompt = 512, 16384

// longestLimit is the largest limit on tokens that is taken at its word. A tokenizer with none says 1e30.
const longestLimit = 1 << 20

// modelFile is what matters here of a config.json. The step that runs the model accounts for its other keys,
// except in an export, whose graph was built from them.
type modelFile struct {
	modelconfig.Common
	Source         string `json:"_name_or_path"`
	TimmName       string `json:"architecture"`
	Vocabulary     int    `json:"vocab_size"`
	Width          int    `json:"hidden_size"`
	Channels       int    `json:"num_channels"`
	EncoderDecoder bool   `json:"is_encoder_decoder"`
	ProblemType    string `json:"problem_type"`
	// Before it saved a modules.json for a cross-encoder, sentence-transformers marked one with either of these.
	CrossEncoderMark *struct {
		Activation string `json:"activation_fn"`
	} `json:"sentence_transformers"`
	OldCrossEncoderMark *string `json:"sbert_ce_default_activation_function"`
}

// A description is what a model's own files say about how to run it.
type description struct {
	modelFile
	modelconfig.Sentence
	processor  processor
	head       modelconfig.Head
	labels     []string
	activation string  // what the files name for a cross-encoder, as the classify kind spells it
	export     *export // nil where there are safetensors
	maxTokens  int
	wordPiece  bool
	keepsEnd   bool
	notes      []string // what the files leave open, and what was chosen
}

// describe reads a model's small files. It refuses what it cannot reproduce.
func describe(ctx context.Context, root modelconfig.Folder, options Options) (*description, error) {
	sentence, err := modelconfig.ReadSentence(ctx, root)
	if err != nil {
		return nil, err
	}
	d := &description{Sentence: sentence}
	encoder := root.In(d.EncoderPath)
	if err := encoder.RefuseAdapter(ctx); err != nil {
		return nil, err
	}
	if found, err := encoder.Read(ctx, modelconfig.File, &d.modelFile); err != nil {
		return nil, err
	} else if !found {
		return nil, fmt.Errorf("found no %s: expected hf://OWNER/NAME, or a folder that transformers saved", modelconfig.File)
	}
	if err := d.chooseHead(); err != nil {
		return nil, err
	}
	if err := d.readCrossEncoder(); err != nil {
		return nil, err
	}
	if err := d.findWeights(ctx, encoder, options.Kinds); err != nil {
		return nil, err
	}
	if err := d.settlePooling(ctx, root, options.Pooling); err != nil {
		return nil, err
	}
	if d.export != nil {
		if err := d.wireExport(); err != nil {
			return nil, fmt.Errorf("%s: %w: write the steps by hand, from `tutti config -p onnx`", d.export.file, err)
		}
	}
	if d.head == modelconfig.ImageClassification {
		return d, d.readProcessor(ctx, encoder)
	}
	if err := refuseTextProcessor(ctx, encoder); err != nil {
		return nil, err
	}
	return d, d.readTokenizer(ctx, encoder)
}

func (d *description) chooseHead() (err error) {
	name := fmt.Sprintf("the architecture %.80q", cmp.Or(d.Class(), d.ModelType, d.TimmName))
	switch {
	case d.Pooling == "" && (d.EncoderDecoder || strings.HasSuffix(d.Class(), "ForConditionalGeneration")):
		d.head = textToText // the generate kind says which of them it runs
		return nil
	case strings.HasSuffix(d.Class(), "ForImageClassification"):
		d.head = modelconfig.ImageClassification
		d.labels, err = d.Labels()
		return err
	case d.Vocabulary == 0:
		return fmt.Errorf("%s is an image model or otherwise not for text (it has no vocab_size), "+
			"and of those only image classifiers are implemented", name)
	}
	d.head, _ = d.Head()
	if d.Pooling != "" {
		d.head = modelconfig.Embedding
	}
	if d.head == "" {
		return fmt.Errorf("%s is not an embedding model, classifier, cross-encoder, token classifier, extractive QA or text-to-text model", name)
	}
	if d.head == modelconfig.SequenceClassification || d.head == modelconfig.TokenClassification {
		d.labels, err = d.Labels()
	}
	return err
}

// activations map PyTorch's classes to the activations of the classify kind.
var activations = map[string]string{"Identity": "none", "Sigmoid": "sigmoid", "Softmax": "softmax"}

// readCrossEncoder joins the marks in config.json to those in the files of sentence-transformers.
func (d *description) readCrossEncoder() error {
	if d.head != modelconfig.SequenceClassification {
		if d.CrossEncoder {
			return fmt.Errorf("the model was saved as a CrossEncoder, but its architecture %.80q has no head for sequences", d.Class())
		}
		return nil
	}
	switch {
	case d.CrossEncoderMark != nil:
		d.CrossEncoder = true
		d.Activation = cmp.Or(d.Activation, d.CrossEncoderMark.Activation)
	case d.OldCrossEncoderMark != nil:
		d.Trims = d.Trims || !d.Found // as did every version that wrote this mark
		d.CrossEncoder = true
		d.Activation = cmp.Or(d.Activation, *d.OldCrossEncoderMark)
	}
	if d.Activation == "" {
		return nil
	}
	d.activation = activations[d.Activation[strings.LastIndex(d.Activation, ".")+1:]]
	if d.activation == "" || !strings.HasPrefix(d.Activation, "torch.") || d.activation == "softmax" && len(d.labels) == 1 {
		return fmt.Errorf("the cross-encoder's activation_fn is %.80q, and only Identity, Sigmoid and, for several labels, Softmax "+
			"are implemented", d.Activation)
	}
	return nil
}

func (d *description) findWeights(ctx context.Context, encoder modelconfig.Folder, kinds []dag.Kind) error {
	names := []string{"model.safetensors", "model.safetensors.index.json"}
	lacking := "no model.safetensors"
	if d.head != textToText {
		names = append(names, "onnx/model.onnx", "model.onnx")
		lacking = "neither model.safetensors nor model.onnx"
	}
	name, err := encoder.First(ctx, names...)
	if err == nil && name == "" {
		return fmt.Errorf("found %s: load the model in transformers and write it out with save_pretrained", lacking)
	}
	if strings.HasSuffix(name, ".onnx") {
		rowShape := []int{tensor.Variable}
		if d.head == modelconfig.ImageClassification {
			rowShape = []int{tensor.Variable, tensor.Variable, tensor.Variable}
		}
		d.export, err = readExport(ctx, encoder, name, rowShape, kinds)
	}
	return err
}

// refuseTextProcessor refuses a folder that names a class for sentence-transformers to use in place of the tokenizer.
func refuseTextProcessor(ctx context.Context, encoder modelconfig.Folder) error {
	for _, file := range []string{wholeProcessorFile, imageProcessorFile} {
		var settings map[string]any
		if _, err := encoder.Read(ctx, file, &settings); err != nil {
			return err
		}
		for _, key := range []string{"processor_class", "auto_map"} {
			if settings[key] != nil {
				return fmt.Errorf("%s sets %s, and for a text model only a tokenizer is implemented", file, key)
			}
		}
	}
	return nil
}

// readTokenizer reads what the config's shape depends on. The tokenize kind accounts for the other keys of these files.
func (d *description) readTokenizer(ctx context.Context, encoder modelconfig.Folder) error {
	var settings struct {
		Limit      float64 `json:"model_max_length"`
		OldLimit   float64 `json:"max_len"`
		Truncation string  `json:"truncation_side"`
		Padding    string  `json:"padding_side"`
	}
	var tokenizer struct {
		Model struct {
			Continuation string `json:"continuing_subword_prefix"`
		} `json:"model"`
	}
	if _, err := encoder.Read(ctx, "tokenizer_config.json", &settings); err != nil {
		return err
	}
	found, err := encoder.Read(ctx, "tokenizer.json", &tokenizer)
	if err != nil {
		return err
	}
	d.wordPiece = !found || tokenizer.Model.Continuation != "" // a lone vocab.txt is WordPiece
	d.keepsEnd = settings.Truncation == "left"
	d.maxTokens = d.tokenLimit(cmp.Or(float64(d.MaxLength), settings.Limit, settings.OldLimit))
	if d.head == modelconfig.QuestionAnswering && (d.keepsEnd || settings.Padding == "left") {
		return errors.New(`tokenizer_config.json sets truncation_side or padding_side to "left", ` +
			"which is not implemented for question answering")
	}
	return nil
}

// tokenLimit returns the limit that the files ask for, if they ask for one that the model can take.
func (d *description) tokenLimit(asked float64) int {
	usual := d.MaxTokens()
	most := usual
	switch {
	case d.head == textToText: // whose positions are relative, so only its tokenizer knows what it was trained on
		usual = usualPrompt
		most = longestPrompt
	case d.export != nil && (d.MaxPositions == nil || *d.MaxPositions < 0): // an architecture with no table of positions
		usual = max(usual, usualPrompt)
		most = longestLimit
	}
	if asked > 0 && asked <= float64(most) {
		return int(asked)
	}
	return usual
}
