package scaffold

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/chattemplate"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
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
	Causal         *bool  `json:"is_causal"`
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
	weights
	values map[string]any // all keys of config.json

	task       task // zero if the head says what the model is for
	head       modelconfig.Head
	labels     []string
	entailment int     // the class of entailment, for zero-shot classification
	activation string  // what the files name for a cross-encoder, as the classify kind spells it
	export     *export // nil where the safetensors run

	processor processor // only for an image model
	maxTokens int
	wordPiece bool // the tokenizer is WordPiece
	keepsEnd  bool // a long text is cut at its start

	promptTokens      map[string]int             // by a prompt's text, how many tokens the pooling leaves out
	frames            map[use]chattemplate.Frame // nil unless the texts go into a chat template
	looksLikeReranker bool                       // the model is a language model with no modules, and some sign says that it reranks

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
	if err := d.readModelFile(ctx, encoder, options); err != nil {
		return nil, err
	}

	d.lookForReranker(ctx, encoder)
	if err := d.chooseTask(ctx, encoder, options.Task); err != nil {
		return nil, err
	}
	if err := d.findWeights(ctx, encoder, options); err != nil {
		return nil, err
	}
	if err := d.choosePooling(ctx, root, options.Pooling); err != nil {
		return nil, err
	}
	if err := d.readPreprocessing(ctx, encoder); err != nil {
		return nil, err
	}
	if err := d.adoptExport(ctx, encoder, options); err != nil {
		return nil, err
	}
	if err := d.fitModules(ctx, encoder, options.Pooling); err != nil {
		return nil, err
	}

	// This comes last, so that a user who is told to export the model meets no other refusal afterwards.
	if !d.canRun() {
		return nil, d.refuseWeights(ctx, encoder, options, "")
	}
	return d, nil
}

// readModelFile reads config.json.
func (d *description) readModelFile(ctx context.Context, encoder modelconfig.Folder, options Options) error {
	found, err := encoder.Read(ctx, modelconfig.File, &d.modelFile, &d.values)
	switch {
	case err != nil:
		return err
	case !found && options.exportFile != "":
		return d.guessFromExport(ctx, encoder, options.exportFile)
	case !found:
		return refuseFolder(ctx, encoder, options.model)
	}
	d.AdoptGPTPositions()
	return d.refuseOtherMedia()
}

// readPreprocessing reads how an image or a text becomes the model's input.
func (d *description) readPreprocessing(ctx context.Context, encoder modelconfig.Folder) error {
	if d.head == modelconfig.ImageClassification {
		return d.readProcessor(ctx, encoder)
	}
	if err := refuseTextProcessor(ctx, encoder); err != nil {
		return err
	}
	return d.readTokenizer(ctx, encoder)
}

// title names the model's architecture in a message.
func (d *description) title() string {
	return fmt.Sprintf("the architecture %.80q", cmp.Or(d.Class(), d.ModelType, d.TimmName))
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
		return fmt.Errorf("%s is an image model or otherwise not for text (it has no vocab_size), %w", d.title(), errOtherMedium)
	}

	d.head, _ = d.Head()
	if d.Pooling != "" {
		d.head = modelconfig.Embedding
	}
	if d.head == "" {
		return d.refuseHead()
	}
	if d.head == modelconfig.SequenceClassification || d.head == modelconfig.TokenClassification {
		d.labels, err = d.Labels()
	}
	return err
}
