package scaffold

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
	"github.com/tutti-gateway/tutti/internal/userfile/tokenizerfile"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
)

// fitModules fits the modules of sentence-transformers to the model, once its tokenizer's settings have been read.
// chosenPooling is the user's mode, or empty.
func (d *description) fitModules(ctx context.Context, encoder modelconfig.Folder, chosenPooling string) (err error) {
	switch {
	case d.task.ensembles != nil && d.head == modelconfig.SequenceClassification:
		return nil // the task is that of a pipeline of transformers, which reads no modules
	case d.takesPairs():
		err = d.framePair(ctx, encoder)
	case d.head == modelconfig.Embedding:
		err = d.frameText(ctx, encoder, chosenPooling)
	case d.Chat != nil:
		err = errors.New("modality_config has the modality message, which is implemented only for embedding models and cross-encoders")
	case len(d.Prompts) > 0 && d.task.ensembles == nil:
		err = errors.New("config_sentence_transformers.json has prompts, which are implemented only for embedders and cross-encoders")
	}
	if err != nil || d.head != modelconfig.Embedding {
		return err
	}

	err = d.requireLayerWeights(ctx)
	if d.export != nil && d.export.pools() && (err != nil || d.Pooling == "") {
		return d.leaveModulesToExport()
	}
	if err != nil {
		return err
	}
	return d.countPromptTokens(ctx, encoder)
}

// takesPairs reports whether the model is a cross-encoder, or is taken for one since it has a single logit.
func (d *description) takesPairs() bool {
	return d.CrossEncoder || d.head == modelconfig.SequenceClassification && len(d.labels) == 1
}

// requireLayerWeights refuses a model that lacks the safetensors of a module after its pooling.
func (d *description) requireLayerWeights(ctx context.Context) error {
	for _, layer := range d.Layers {
		if err := d.Root.RequireLayerWeights(ctx, layer); err != nil {
			return err
		}
	}
	return nil
}

// leaveModulesToExport takes an export's own vector, which has been through all the model's modules.
func (d *description) leaveModulesToExport() error {
	if d.CrossEncoder || len(d.Routes) > 0 || d.SkipsPrompts && len(d.Prompts) > 0 {
		return fmt.Errorf("%s pools by itself, and so cannot follow a model with %s", d.export.file, d.BeyondPooling())
	}
	d.Pooling = ""
	d.Layers = nil
	return nil
}

func loadTokenizer(ctx context.Context, encoder modelconfig.Folder) (tokenizerfile.Loaded, error) {
	return tokenizerfile.Load(ctx, &dag.Site{Files: encoder.Files, CheckOnly: true}, encoder.Ref)
}

// countPromptTokens counts what the pooling leaves out for each prompt, as sentence-transformers does: the tokens that the
// prompt has as a text by itself, less a special one at its end. Those need not be the first tokens of a longer text.
func (d *description) countPromptTokens(ctx context.Context, encoder modelconfig.Folder) error {
	if !d.SkipsPrompts || len(d.Prompts) == 0 || d.frames != nil { // the library counts no prompt in a chat
		return nil
	}
	loaded, err := loadTokenizer(ctx, encoder)
	if err != nil {
		return err
	}
	options := loaded.Defaults()
	options.MaxLength = d.maxTokens

	d.promptTokens = map[string]int{}
	for _, prompt := range d.Prompts {
		text := prompt
		if d.trimsTexts() {
			text = strings.TrimSpace(text)
		}
		var tokens tokenizer.Encoding
		if err := loaded.Encode(&tokens, text, options); err != nil {
			return err
		}
		count := len(tokens.IDs)
		if count > 0 && loaded.IsSpecial(tokens.IDs[count-1]) {
			count--
		}
		d.promptTokens[prompt] = count
	}
	return nil
}
