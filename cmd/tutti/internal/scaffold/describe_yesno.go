package scaffold

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tutti-gateway/tutti/internal/fetch/files"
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
	isNamedSo := strings.Contains(strings.ToLower(folderName(ctx, encoder)), "rerank")
	d.looksLikeReranker = source.isForPairs() || rankingCard.Match(card) || isNamedSo
}

// folderName returns the last part of a model's name, however the config spells its path.
func folderName(ctx context.Context, folder modelconfig.Folder) string {
	if files.IsRemote(folder.Ref) {
		return path.Base(folder.Ref)
	}
	local, _ := folder.Files.Path(ctx, folder.Ref) // the model has been read from there
	absolute, _ := filepath.Abs(local)
	return filepath.Base(absolute)
}

// isForPairs reports whether the template has the roles of a query and a document, and not those of a talk.
func (s chatSource) isForPairs() bool {
	return quotes(s.text, "query") && quotes(s.text, "document") && !quotes(s.text, "user")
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
