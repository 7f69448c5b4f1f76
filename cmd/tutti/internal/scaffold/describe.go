package scaffold

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
	"github.com/tutti-gateway/tutti/tensor"
)

// textToText takes the place of a head for an encoder-decoder model, which has none.
const textToText modelconfig.Head = "text_to_text"

// modelFile has the keys of a config.json that shape a config. The step that runs the model checks the other keys,
// except for an ONNX export, whose graph was built from them.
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

	task       task // zero if the head says what the model is for
	head       modelconfig.Head
	labels     []string
	entailment int     // the class of entailment, for zero-shot classification
	activation string  // what the files name for a cross-encoder, as the classify kind spells it
	export     *export // nil where there are safetensors

	processor processor // only for an image model
	maxTokens int
	wordPiece bool // the tokenizer is WordPiece
	keepsEnd  bool // a long text is cut at its start

	promptTokens map[string]int // by a prompt's text, how many tokens the pooling leaves out

	notes []string // what the files leave open, and what was chosen
}

// describe reads a model's small files, and refuses a model that tutti cannot reproduce.
func describe(ctx context.Context, root modelconfig.Folder, options Options) (*description, error) {
	sentence, err := modelconfig.ReadRoute(ctx, root, options.route)
	if err != nil {
		return nil, err
	}
	d := &description{Sentence: sentence}
	encoder := root.In(d.EncoderPath)
	if err := encoder.RefuseAdapter(ctx); err != nil {
		return nil, err
	}
	found, err := encoder.Read(ctx, modelconfig.File, &d.modelFile)
	if err != nil {
		return nil, err
	}
	if !found {
		return nil, fmt.Errorf("found no %s: expected hf://OWNER/NAME, or a folder that transformers saved", modelconfig.File)
	}

	if err := d.chooseTask(ctx, encoder, options.Task); err != nil {
		return nil, err
	}
	if err := d.findWeights(ctx, encoder, options.Kinds); err != nil {
		return nil, err
	}
	if err := d.choosePooling(ctx, root, options.Pooling); err != nil {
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
	if err := d.readTokenizer(ctx, encoder); err != nil {
		return nil, err
	}
	return d, d.fitModules(ctx, encoder)
}

// chooseUsualHead takes the model for what its architecture says.
func (d *description) chooseUsualHead() error {
	if err := d.chooseHead(); err != nil {
		return err
	}
	return d.readCrossEncoder()
}

// chooseHead decides what the model is for, and reads its labels if it is a classifier.
func (d *description) chooseHead() (err error) {
	name := fmt.Sprintf("the architecture %.80q", cmp.Or(d.Class(), d.ModelType, d.TimmName))
	hasDecoder := d.EncoderDecoder || strings.HasSuffix(d.Class(), "ForConditionalGeneration")
	switch {
	case hasDecoder && d.Pooling == "" && !strings.HasSuffix(d.Class(), "ForSequenceClassification"):
		d.head = textToText // the generate kind says which architectures it runs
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
		return fmt.Errorf("%s is not an embedding model, classifier, cross-encoder, token classifier, "+
			"extractive QA or text-to-text model", name)
	}
	if d.head == modelconfig.SequenceClassification || d.head == modelconfig.TokenClassification {
		d.labels, err = d.Labels()
	}
	return err
}

// findWeights looks for safetensors, or else for an ONNX export, whose signature it reads.
func (d *description) findWeights(ctx context.Context, encoder modelconfig.Folder, kinds []dag.Kind) error {
	names := []string{"model.safetensors", "model.safetensors.index.json"}
	lacking := "no model.safetensors"
	if d.head != textToText {
		names = append(names, "onnx/model.onnx", "model.onnx")
		lacking = "neither model.safetensors nor model.onnx"
	}
	name, err := encoder.First(ctx, names...)
	if err != nil {
		return err
	}
	if name == "" {
		return fmt.Errorf("found %s: load the model in transformers and write it out with save_pretrained", lacking)
	}
	if !strings.HasSuffix(name, ".onnx") {
		return nil
	}

	rowShape := []int{tensor.Variable}
	if d.head == modelconfig.ImageClassification {
		rowShape = []int{tensor.Variable, tensor.Variable, tensor.Variable}
	}
	d.export, err = readExport(ctx, encoder, name, rowShape, kinds)
	return err
}
