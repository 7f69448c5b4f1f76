package tokenize

import (
	"cmp"
	"context"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
	"github.com/tutti-gateway/tutti/tensor"
)

// keys has the config keys that tokenize and windows share.
type keys struct {
	source
	MaxLength    *int   `key:"max_length" min:"0" doc:"The most tokens for the model, special tokens included; 0 is no limit. It defaults to a model's max_seq_length of sentence-transformers or else its model_max_length, and to the truncation length of a tokenizer.json that stands alone."`
	PadTo        int    `key:"pad_to" min:"0" max:"1048576" doc:"Pads to this many tokens, and cuts at it too. Left out, each row keeps its own length, whatever padding the tokenizer's file asks for."`
	DType        string `key:"dtype" enum:"int64,int32" doc:"The type of the outputs that have an element for each token."`
	Prefix       string `key:"prefix" doc:"Text to put before each text, such as 'query: '. It is never cut, and offsets leave it out."`
	AddSpecial   bool   `key:"add_special_tokens" doc:"Puts the model's special tokens, such as [CLS] and [SEP], around the text."`
	SplitSpecial bool   `key:"split_special_tokens" doc:"Treats a special token that is spelled out in a text as plain text, as a model's own setting of this name does. A template's own tokens stay tokens."`
}

func defaultKeys() keys { return keys{DType: "int64", AddSpecial: true} }

// The outputs that have an element for each token.
const (
	inputIDs = iota
	attentionMask
	tokenTypeIDs
	offsets
	sequenceIDs
	wordIDs
	tokenPorts
)

const tokenPortsDoc = "`input_ids`, `attention_mask`, `token_type_ids`, `offsets` (each token's start and end, in " +
	"code points of its own text), `sequence_ids` (0 for `text`, 1 for `text_pair`) and `word_ids`. " +
	"Special, prefix and padding tokens have the offsets (0, 0), and -1 as sequence and word. " +
	"`token_type_ids` are zeros where a model's own tokenizer gives none."

func textPorts() []dag.Port {
	return []dag.Port{
		{Name: "text", Type: tensor.TypeOf(tensor.String)},
		{Name: "text_pair", Type: tensor.TypeOf(tensor.String), Optional: true},
	}
}

// encoder is a loaded tokenizer with the options that a step's keys ask for.
type encoder struct {
	*tokenizer.Tokenizer
	options  tokenizer.Options
	inserted int // how many tokens an empty text gets: special ones, and those of the prefix
	padTo    int
	pad      int32 // the id to pad with
	dtype    tensor.DType
	salt     string // for the step's cache key
}

// newEncoder loads the tokenizer, and checks the keys against it.
func (k *keys) newEncoder(ctx context.Context, site *dag.Site) (*encoder, error) {
	loaded, err := k.load(ctx, site)
	if err != nil {
		return nil, err
	}
	enc := &encoder{Tokenizer: loaded.Tokenizer, options: loaded.Defaults(), padTo: k.PadTo, dtype: tensor.Int64}
	enc.pad, _ = loaded.PadID()
	if k.DType == "int32" {
		enc.dtype = tensor.Int32
	}

	overrides := loaded.Overrides()
	modelHasOwnLimit := loaded.MaxLength != 0 && loaded.MaxLength != enc.options.MaxLength
	limitOverridden := k.MaxLength == nil && (overrides.MaxLength || modelHasOwnLimit)
	enc.salt = loaded.Salt(ctx, overrides.Encoding || limitOverridden)
	if k.PadTo > 0 && loaded.PadsLeft() {
		return nil, dag.KeyErrorf("pad_to", `the model's padding_side is "left", which is not implemented: `+
			"leave pad_to out, or name its tokenizer.json outright to pad on the right")
	}

	options := &enc.options
	options.Prefix = k.Prefix
	options.NoSpecialTokens = !k.AddSpecial
	options.SplitSpecialTokens = options.SplitSpecialTokens || k.SplitSpecial
	var limitKey string
	options.MaxLength, limitKey, err = k.limit(cmp.Or(loaded.MaxLength, options.MaxLength))
	if err != nil {
		return nil, err
	}

	var empty tokenizer.Encoding
	err = loaded.Encode(&empty, "", tokenizer.Options{Prefix: options.Prefix, NoSpecialTokens: options.NoSpecialTokens})
	if err != nil {
		return nil, dag.KeyErrorf("prefix", "%w", err)
	}
	enc.inserted = len(empty.IDs)
	if options.MaxLength != 0 && options.MaxLength <= enc.inserted {
		return nil, dag.KeyErrorf(limitKey, "%d leaves no room for text beside %d special and prefix tokens",
			options.MaxLength, enc.inserted)
	}
	return enc, nil
}

// limit returns the most tokens of a row, or 0 for no limit, and the key to blame if that is too few.
func (k *keys) limit(modelLimit int) (tokens int, key string, err error) {
	tokens = modelLimit
	if k.MaxLength != nil {
		tokens = *k.MaxLength
		if k.PadTo > 0 && tokens > k.PadTo {
			return 0, "", dag.KeyErrorf("pad_to", "%d is less than max_length, which is %d", k.PadTo, tokens)
		}
	}
	exceedsPadding := tokens == 0 || tokens > k.PadTo
	if k.PadTo > 0 && exceedsPadding {
		return k.PadTo, "pad_to", nil
	}
	return tokens, "max_length", nil
}

func (enc *encoder) ports() []dag.Port {
	length := tensor.Variable
	if enc.padTo > 0 {
		length = enc.padTo
	}
	list := tensor.TypeOf(enc.dtype, length)
	// Without a pad token, a model may take any id for text, so rows must not be padded to batch them.
	var padding *dag.Padding
	if _, ok := enc.PadID(); ok {
		padding = &dag.Padding{Value: int64(enc.pad)}
	}
	return []dag.Port{
		inputIDs:      {Name: "input_ids", Type: list, Padding: padding},
		attentionMask: {Name: "attention_mask", Type: list, Padding: &dag.Padding{Mask: true}},
		tokenTypeIDs:  {Name: "token_type_ids", Type: list, Padding: &dag.Padding{}},
		offsets:       {Name: "offsets", Type: tensor.TypeOf(enc.dtype, length, 2), Padding: &dag.Padding{}},
		sequenceIDs:   {Name: "sequence_ids", Type: list, Padding: &dag.Padding{Value: -1}},
		wordIDs:       {Name: "word_ids", Type: list, Padding: &dag.Padding{Value: -1}},
	}
}

func textOf(value tensor.Tensor) string { return tensor.Values[string](value)[0] }

// textError gives an error of the tokenizer the code that blames the row's text.
func textError(in dag.Row, err error) error {
	for _, value := range in.Values {
		if !value.Absent() && len(textOf(value)) > tokenizer.MaxTextBytes {
			return dag.Errorf(dag.TooLarge, "%w", err)
		}
	}
	return dag.Errorf(dag.Invalid, "%w", err)
}
