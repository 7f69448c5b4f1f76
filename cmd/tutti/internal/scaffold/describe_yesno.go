package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/chattemplate"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
)

// isCausalLM reports whether the model was saved with a decoder's head for the next token.
func (d *description) isCausalLM() bool { return strings.HasSuffix(d.Class(), "ForCausalLM") }

// asksYesOrNo reports whether the model's files show a language model that is a reranker.
func (d *description) asksYesOrNo() bool { return len(d.AnswerTokens) > 0 || d.looksLikeReranker }

// rankingCard matches the start of a model's card that names ranking as its task.
var rankingCard = regexp.MustCompile(`\A---\r?\n(?:(?:[^-\n].*|-[^-].*|)\n)*?pipeline_tag: *['"]?text-ranking\b`)

// lookForReranker decides what a language model with no modules is for, since its config.json does not say.
// It is a reranker if its name or its card says so, or if its chat template has the role document.
func (d *description) lookForReranker(ctx context.Context, encoder modelconfig.Folder) {
	if d.Found || !d.isCausalLM() {
		return
	}
	// A file that cannot be read is no sign. It is reported where it is needed.
	source, _ := readChatSource(ctx, encoder)
	var card []byte
	if file, err := encoder.Files.Path(ctx, encoder.Join("README.md")); err == nil {
		card, _ = textfile.Read(file, maxChatFileBytes)
	}
	hasPairRoles := quotes(source.text, "query") && quotes(source.text, "document") && !quotes(source.text, "user")
	d.looksLikeReranker = hasPairRoles || rankingCard.Match(card) || strings.Contains(strings.ToLower(path.Base(encoder.Ref)), "rerank")
}

// quotes reports whether a template has a word as a string.
func quotes(template, word string) bool {
	return strings.Contains(template, `"`+word+`"`) || strings.Contains(template, `'`+word+`'`)
}

// prepareRerank takes the model as CrossEncoder does. A language model then scores a pair by its next token.
func (d *description) prepareRerank(ctx context.Context, encoder modelconfig.Folder) error {
	const wanted = "--task rerank needs a classifier with one logit, or a language model that answers yes or no"
	if d.Pooling != "" && !d.CrossEncoder {
		return errors.New(wanted + ", and this one was saved as an embedding model")
	}
	if len(d.AnswerTokens) == 0 && (!d.isCausalLM() || d.Pooling != "") {
		if err := d.chooseUsualHead(); err != nil {
			return err
		}
		if len(d.labels) != 1 || d.head != modelconfig.SequenceClassification && !d.CrossEncoder {
			return fmt.Errorf("%s, and the architecture %.80q with %d labels is neither", wanted, d.Class(), len(d.labels))
		}
		d.CrossEncoder = true
		return nil
	}

	d.head = modelconfig.NextToken
	d.labels = []string{"score"}
	d.CrossEncoder = true
	if len(d.AnswerTokens) == 0 {
		if err := d.findYesAndNo(ctx, encoder); err != nil {
			return err
		}
	}
	return d.readCrossEncoder()
}

func (d *description) findYesAndNo(ctx context.Context, encoder modelconfig.Folder) error {
	loaded, err := loadTokenizer(ctx, encoder)
	if err != nil {
		return err
	}
	for _, word := range []string{"yes", "no"} {
		id, known := loaded.ID(word)
		if !known {
			return fmt.Errorf("a language model reranks by the tokens yes and no, and this one's tokenizer has no token %q: "+
				"save it as a CrossEncoder with a LogitScore module that names its own", word)
		}
		d.AnswerTokens = append(d.AnswerTokens, int(id))
	}
	d.notes = append(d.notes, "The model is taken for a reranker that answers yes or no, as in CrossEncoder. "+
		"To embed with it, pass --task embed.")
	return nil
}

const askForTemplate = "in a copy of the folder, write the prompt from the model's card as " + chatTemplateFile +
	", with a place for each role"

// framePair decides what goes around the query and the text of a cross-encoder.
func (d *description) framePair(ctx context.Context, encoder modelconfig.Folder) error {
	const noExport = "a reranker that answers yes or no runs only from its safetensors, and not from an export"
	if d.head == modelconfig.NextToken && d.unimplemented != nil {
		return fmt.Errorf("%w; %s", d.unimplemented, noExport)
	}
	if d.head == modelconfig.NextToken && d.export != nil {
		return errors.New(noExport)
	}
	savedWithoutChat := d.Found || d.CrossEncoderMark != nil || d.OldCrossEncoderMark != nil
	if d.Chat == nil && savedWithoutChat {
		return nil
	}
	source, err := readChatSource(ctx, encoder)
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
