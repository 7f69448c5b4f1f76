package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/chattemplate"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

const askForTemplate = "in a copy of the folder, write the prompt from the model's card as " + chatTemplateFile +
	", with a place for each role"

// framePair decides what goes around the query and the text of a cross-encoder.
func (d *description) framePair(ctx context.Context, encoder modelconfig.Folder) error {
	if err := d.refuseExportOfYesOrNo(); err != nil {
		return err
	}
	if d.Chat == nil && d.Found {
		return nil
	}
	source, err := readChatSource(ctx, encoder)
	isMarked := d.CrossEncoderMark != nil || d.OldCrossEncoderMark != nil // by a version that knew no chat templates
	if d.Chat == nil && isMarked && !source.isForPairs() {
		return nil
	}
	if err != nil {
		return err
	}
	if d.Chat == nil && source.text == "" && d.head != modelconfig.NextToken {
		return nil
	}
	if d.Chat != nil || source.text != "" {
		err = d.reduceChat(ctx, encoder, source, pairRoles)
		if err == nil {
			return nil
		}
		if !errors.Is(err, chattemplate.ErrRoles) {
			return fmt.Errorf("%w; %s", err, askForTemplate)
		}
	}

	// The model's files have no template for a pair.
	switch {
	case d.isQwenReranker(ctx, encoder):
		d.frameAsQwen()
	case err != nil && (d.Chat != nil || d.head == modelconfig.NextToken):
		return fmt.Errorf("%w; %s", err, askForTemplate)
	default:
		d.notes = append(d.notes, "No chat template has a place for a query and a document, so they are joined with no prompt. "+
			"If the model's card gives one, write it as "+chatTemplateFile+".")
	}
	return nil
}

func (d *description) refuseExportOfYesOrNo() error {
	const noExport = "a reranker that answers yes or no runs only from its safetensors, and not from an export"
	switch {
	case d.head != modelconfig.NextToken:
		return nil
	case d.unimplemented != nil:
		return fmt.Errorf("%w; %s", d.unimplemented, noExport)
	case d.export != nil:
		return errors.New(noExport)
	}
	return nil
}

// The prompt on which Qwen3-Reranker was trained. Its first release has it only in its card.
const (
	qwenPreamble = "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the Instruct provided. " +
		"Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n<|im_start|>user\n<Instruct>: "
	qwenInstruction = "Given a web search query, retrieve relevant passages that answer the query"
	qwenSuffix      = "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"
)

// isQwenReranker reports whether the model is a Qwen3 with one score, whose tokenizer has the tokens of that prompt.
func (d *description) isQwenReranker(ctx context.Context, encoder modelconfig.Folder) bool {
	if d.ModelType != "qwen3" || len(d.labels) != 1 || d.head == modelconfig.Embedding {
		return false
	}
	loaded, err := loadTokenizer(ctx, encoder)
	if err != nil { // the check of the config reports it
		return false
	}
	_, hasStart := loaded.ID("<|im_start|>")
	_, hasEnd := loaded.ID("<|im_end|>")
	return hasStart && hasEnd
}

// frameAsQwen gives each use the prompt of Qwen3-Reranker. A prompt of the model's own is its instruction.
func (d *description) frameAsQwen() {
	d.frames = map[use]chattemplate.Frame{}
	for _, u := range d.uses() {
		start := qwenPreamble + cmp.Or(u.prompt, qwenInstruction) + "\n<Query>: "
		d.frames[u] = chattemplate.Frame{
			Fixed: []string{start, "\n<Document>: ", qwenSuffix},
			Slots: []int{0, 1},
			Trims: []bool{false, false},
		}
	}
	d.notes = append(d.notes, "The model's files have no template for a query and a document, "+
		"so the step prompt has that of Qwen3-Reranker. "+
		"See whether the model's card agrees, and fit the line <Instruct> to your task.")
}
