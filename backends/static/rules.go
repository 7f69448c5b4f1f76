package static

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
)

// A library is a value of the key like.
type library string

const (
	model2Vec            library = "model2vec"
	sentenceTransformers library = "sentence-transformers"
)

// A source is what a folder's small files say of its table.
type source struct {
	library library
	// folder has the table and the tokenizer.
	folder modelconfig.Folder
	// maxLength is only for model2vec.
	maxLength int
	normalize bool
}

func (c *config) readSource(ctx context.Context, root modelconfig.Folder) (source, error) {
	isModel2Vec, err := modelconfig.IsModel2Vec(ctx, root)
	if err != nil {
		return source{}, err
	}
	s := source{library: sentenceTransformers, folder: root}
	if isModel2Vec && c.Like != sentenceTransformers {
		return readModel2Vec(ctx, root, "")
	}

	sentence, err := modelconfig.ReadRoute(ctx, root, "")
	switch {
	case err != nil:
		return s, err
	case sentence.Found && sentence.Table != modelconfig.StaticEmbedding:
		return s, errors.New("its modules.json does not start with a StaticEmbedding: use a transformer step, as tutti config --model does")
	case c.Like == model2Vec: // which reads no modules
		return readModel2Vec(ctx, root, sentence.EncoderPath)
	case c.Normalize == nil && sentence.BeyondPooling() != "":
		return s, fmt.Errorf("the model has %s, which this step would leave out: "+
			"tutti config --model writes all its steps; or set normalize to use the table alone", sentence.BeyondPooling())
	}
	s.folder = root.In(sentence.EncoderPath)
	s.normalize = sentence.Normalize
	return s, nil
}

// readModel2Vec reads a folder as model2vec does. The table is in the subfolder at tablePath.
func readModel2Vec(ctx context.Context, root modelconfig.Folder, tablePath string) (source, error) {
	settings, _, err := modelconfig.ReadModel2Vec(ctx, root)
	return source{library: model2Vec, folder: root.In(tablePath), maxLength: settings.MaxLength, normalize: settings.Normalize}, err
}

// rules say how a text becomes a vector. The zero value reads all of it, and takes the plain mean.
type rules struct {
	options tokenizer.Options
	// maxChars, if not 0, is how many characters of a text are tokenized.
	maxChars int
	// dropped is the id of a token that is left out after the text has been cut, or -1.
	dropped   int32
	normalize bool
	// roundsToHalf has the answer rounded to fp16.
	roundsToHalf bool
}

// rules returns those of the source's library, as the step's keys change them.
//
// sentence-transformers cuts a text as tokenizer.json says. model2vec has a limit of its own, cuts the characters before
// it cuts the tokens, leaves the unknown token out, and answers in the type of its table.
func (c *config) rules(s source, t *tokenizer.Tokenizer, l layout) rules {
	r := rules{dropped: -1, normalize: *cmp.Or(c.Normalize, &s.normalize)}
	r.options.NoSpecialTokens = true
	if s.library == sentenceTransformers {
		own := t.Defaults()
		r.options.MaxLength = *cmp.Or(c.MaxLength, &own.MaxLength)
		r.options.KeepEnd = own.KeepEnd
		return r
	}

	r.options.MaxLength = *cmp.Or(c.MaxLength, &s.maxLength)
	r.maxChars = min(r.options.MaxLength, tokenizer.MaxTextBytes) * medianTokenLength(t)
	if unknown, ok := t.UnknownID(); ok {
		r.dropped = unknown
	}
	r.roundsToHalf = l.isHalf
	return r
}

// medianTokenLength counts characters, as the vocabulary spells its tokens, and rounds down.
func medianTokenLength(t *tokenizer.Tokenizer) int {
	lengths := make([]int, 0, t.Size())
	for id := range int32(t.Size()) {
		if token, ok := t.Token(id); ok {
			lengths = append(lengths, utf8.RuneCountInString(token))
		}
	}
	if len(lengths) == 0 {
		return 1
	}
	slices.Sort(lengths)
	return (lengths[(len(lengths)-1)/2] + lengths[len(lengths)/2]) / 2
}
