package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/modelconfig"
)

var repositoryName = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*$`)

// textToText stands where an encoder has its head.
const textToText modelconfig.Head = "text_to_text"

// The default and the largest max_input_tokens of the generate kind.
const usualPrompt, longestPrompt = 512, 16384

// A folder is a model's local folder or hub repository.
type folder struct {
	files dag.Files
	ref   string
}

func (f folder) in(path string) folder {
	return folder{f.files, join(f.ref, path)}
}

func join(ref, path string) string {
	if path == "" {
		return ref
	}
	return strings.TrimSuffix(ref, "/") + "/" + path
}

// read decodes one of the folder's JSON files into v, and reports whether it is there.
func (f folder) read(ctx context.Context, name string, v any) (bool, error) {
	path, err := f.files.Path(ctx, join(f.ref, name))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return true, modelconfig.Read(path, v)
}

// first returns the first of some files that the folder has, or "". It downloads none of them.
func (f folder) first(ctx context.Context, names ...string) (string, error) {
	for _, name := range names {
		_, file, err := f.files.Peek(ctx, join(f.ref, name))
		if err == nil {
			return name, file.Close()
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	return "", nil
}

// modelFile is what matters here of a config.json.
type modelFile struct {
	modelconfig.Common
	Source         string `json:"_name_or_path"`
	TimmName       string `json:"architecture"`
	Vocabulary     int    `json:"vocab_size"`
	Channels       int    `json:"num_channels"`
	EncoderDecoder bool   `json:"is_encoder_decoder"`
	ProblemType    string `json:"problem_type"`
	// sentence-transformers marks a cross-encoder with one of these.
	CrossEncoder    any `json:"sentence_transformers"`
	OldCrossEncoder any `json:"sbert_ce_default_activation_function"`
}

// A description is what a model's own files say about how to run it.
type description struct {
	modelFile
	sentence
	processor processor
	head      modelconfig.Head
	labels    []string
	onnxFile  string // empty where there are safetensors
	maxTokens int
	wordPiece bool
	keepsEnd  bool
	notes     []string // what the files leave open, and what was chosen
}

// describe reads a model's small files. It refuses what it cannot reproduce.
func describe(ctx context.Context, root folder) (*description, error) {
	d := &description{}
	if err := d.readModules(ctx, root); err != nil {
		return nil, err
	}
	encoder := root.in(d.encoderPath)
	if found, err := encoder.read(ctx, modelconfig.File, &d.modelFile); err != nil {
		return nil, err
	} else if !found {
		return nil, fmt.Errorf("found no %s: expected hf://OWNER/NAME, or a folder that transformers saved", modelconfig.File)
	}
	if err := d.chooseHead(); err != nil {
		return nil, err
	}
	if err := d.findWeights(ctx, encoder); err != nil {
		return nil, err
	}
	if d.head == modelconfig.ImageClassification {
		return d, d.readProcessor(ctx, encoder)
	}
	if d.head == modelconfig.Embedding && d.pooling == "" {
		if err := d.findPooling(ctx, root); err != nil {
			return nil, err
		}
	}
	return d, d.readTokenizer(ctx, encoder)
}

func (d *description) chooseHead() (err error) {
	name := fmt.Sprintf("the architecture %.80q", cmp.Or(d.Class(), d.ModelType, d.TimmName))
	switch {
	case d.pooling == "" && (d.EncoderDecoder || strings.HasSuffix(d.Class(), "ForConditionalGeneration")):
		d.head = textToText // the generate kind says which of them it runs
		return nil
	case strings.HasSuffix(d.Class(), "ForImageClassification"):
		d.head = modelconfig.ImageClassification
		d.labels, err = d.Labels()
		return err
	case d.Vocabulary == 0:
		return fmt.Errorf("%s is an image model or otherwise not for text (it has no vocab_size), and of those only image classifiers are implemented", name)
	}
	if d.head, _ = d.Head(); d.pooling != "" {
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

func (d *description) findWeights(ctx context.Context, encoder folder) error {
	names, lacking := []string{"model.safetensors", "model.safetensors.index.json"}, "no model.safetensors"
	if d.head != textToText {
		names, lacking = append(names, "onnx/model.onnx", "model.onnx"), "neither model.safetensors nor model.onnx"
	}
	name, err := encoder.first(ctx, names...)
	if err == nil && name == "" {
		return fmt.Errorf("found %s: load the model in transformers and write it out with save_pretrained", lacking)
	}
	if strings.HasSuffix(name, ".onnx") {
		d.onnxFile = name
	}
	return err
}

// findPooling settles how an embedding model pools when its own files do not say.
func (d *description) findPooling(ctx context.Context, root folder) error {
	// An export to ONNX leaves these files behind, but names the repository that it was made from.
	if d.onnxFile != "" && strings.HasPrefix(root.ref, "hf://") && repositoryName.MatchString(d.Source) {
		var source sentence
		err := source.readModules(ctx, folder{root.files, "hf://" + d.Source})
		if err != nil && (source.found || dag.CodeOf(err) == dag.Unavailable) {
			return fmt.Errorf("it is an export of %s: %w", d.Source, err)
		}
		if source.pooling != "" {
			source.encoderPath = d.encoderPath
			d.sentence = source
			d.notes = append(d.notes, fmt.Sprintf("Pooling, length limit and prompts are those of %s, from which this model was exported.", d.Source))
			return nil
		}
	}
	d.pooling = "mean"
	d.notes = append(d.notes, "The model's files name no pooling, so it is the mean, not normalized, as in sentence-transformers. See whether the model's card agrees.")
	return nil
}

func (d *description) readTokenizer(ctx context.Context, encoder folder) error {
	var settings struct {
		Class       string  `json:"tokenizer_class"`
		Limit       float64 `json:"model_max_length"` // 1e30 stands for none
		OldLimit    float64 `json:"max_len"`
		Truncation  string  `json:"truncation_side"`
		Padding     string  `json:"padding_side"`
		Lowercase   *bool   `json:"do_lower_case"`
		PrefixSpace *bool   `json:"add_prefix_space"`
	}
	var tokenizer struct {
		Normalizer struct {
			Lowercase *bool `json:"lowercase"`
		} `json:"normalizer"`
		Splitter struct {
			Type        string `json:"type"`
			PrefixSpace *bool  `json:"add_prefix_space"`
		} `json:"pre_tokenizer"`
		Model struct {
			Continuation string `json:"continuing_subword_prefix"`
		} `json:"model"`
	}
	if _, err := encoder.read(ctx, "tokenizer_config.json", &settings); err != nil {
		return err
	}
	found, err := encoder.read(ctx, "tokenizer.json", &tokenizer)
	if err != nil {
		return err
	}
	d.wordPiece = !found || tokenizer.Model.Continuation != "" // a lone vocab.txt is WordPiece
	d.keepsEnd, d.maxTokens = settings.Truncation == "left", d.MaxTokens()
	most := d.maxTokens
	if d.head == textToText { // whose positions are relative, so only its tokenizer knows what it was trained on
		d.maxTokens, most = usualPrompt, longestPrompt
	}
	if limit := cmp.Or(float64(d.maxLength), settings.Limit, settings.OldLimit); limit > 0 && limit <= float64(most) {
		d.maxTokens = int(limit)
	}

	// A model's own tokenizer class follows its settings, where the tokenize kind follows tokenizer.json.
	const disagree = "tokenizer_config.json and tokenizer.json disagree on %s: " +
		"load the tokenizer in transformers and write it out with save_pretrained"
	differ := func(a, b *bool) bool { return a != nil && b != nil && *a != *b }
	switch {
	case differ(settings.Lowercase, tokenizer.Normalizer.Lowercase) && settings.Class != "PreTrainedTokenizerFast":
		return fmt.Errorf(disagree, "do_lower_case")
	case differ(settings.PrefixSpace, tokenizer.Splitter.PrefixSpace) && tokenizer.Splitter.Type == "ByteLevel":
		return fmt.Errorf(disagree, "add_prefix_space")
	case d.head == modelconfig.QuestionAnswering && (d.keepsEnd || settings.Padding == "left"):
		return errors.New(`tokenizer_config.json sets truncation_side or padding_side to "left", which is not implemented for question answering`)
	}
	return nil
}
