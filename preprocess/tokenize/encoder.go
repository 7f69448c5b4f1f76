package tokenize

import (
	"cmp"
	"context"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
	"github.com/tutti-gateway/tutti/tensor"
)

// keys are those that tokenize and windows share.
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

const tokenPortsDoc = "`input_ids`, `attention_mask`, `token_type_ids`, `offsets` (each token's start and end, in code points of its own text), " +
	"`sequence_ids` (0 for `text`, 1 for `text_pair`) and `word_ids`. " +
	"Special, prefix and padding tokens have the offsets (0, 0), and -1 as sequence and word. " +
	"`token_type_ids` are zeros where a model's own tokenizer gives none."

func textPorts() []dag.Port {
	return []dag.Port{
		{Name: "text", Type: tensor.TypeOf(tensor.String)},
		{Name: "text_pair", Type: tensor.TypeOf(tensor.String), Optional: true},
	}
}

// encoder is checked keys with their tokenizer.
type encoder struct {
	*tokenizer.Tokenizer
	options  tokenizer.Options
	inserted int // tokens that an empty text gets
	padTo    int
	pad      int32
	dtype    tensor.DType
	salt     string
}

func (k *keys) check(ctx context.Context, site *dag.Site) (*encoder, error) {
	t, err := k.load(ctx, site)
	if err != nil {
		return nil, err
	}
	e := &encoder{Tokenizer: t.Tokenizer, options: t.Defaults(), padTo: k.PadTo, dtype: tensor.Int64}
	overrides := t.Overrides()
	otherLimit := k.MaxLength == nil && (overrides.MaxLength || t.MaxLength != 0 && t.MaxLength != e.options.MaxLength)
	e.salt = t.Salt(ctx, overrides.Encoding || otherLimit)
	if k.PadTo > 0 && t.PadsLeft() {
		return nil, dag.KeyErrorf("pad_to", `the model's padding_side is "left", which is not implemented: `+
			"leave pad_to out, or name its tokenizer.json outright to pad on the right")
	}
	e.pad, _ = t.PadID()
	if k.DType == "int32" {
		e.dtype = tensor.Int32
	}
	o := &e.options
	limit := "max_length"
	o.MaxLength = cmp.Or(t.MaxLength, o.MaxLength)
	o.Prefix = k.Prefix
	o.NoSpecialTokens = !k.AddSpecial
	o.SplitSpecialTokens = o.SplitSpecialTokens || k.SplitSpecial
	if k.MaxLength != nil {
		o.MaxLength = *k.MaxLength
		if k.PadTo > 0 && o.MaxLength > k.PadTo {
			return nil, dag.KeyErrorf("pad_to", "%d is less than max_length, which is %d", k.PadTo, o.MaxLength)
		}
	}
	if k.PadTo > 0 && (o.MaxLength == 0 || o.MaxLength > k.PadTo) {
		o.MaxLength = k.PadTo
		limit = "pad_to"
	}
	var empty tokenizer.Encoding
	if err := t.Encode(&empty, "", tokenizer.Options{Prefix: o.Prefix, NoSpecialTokens: o.NoSpecialTokens}); err != nil {
		return nil, dag.KeyErrorf("prefix", "%w", err)
	}
	e.inserted = len(empty.IDs)
	if o.MaxLength != 0 && o.MaxLength <= e.inserted {
		return nil, dag.KeyErrorf(limit, "%d leaves no room for text beside %d special and prefix tokens", o.MaxLength, e.inserted)
	}
	return e, nil
}

func (e *encoder) ports() []dag.Port {
	length := tensor.Variable
	if e.padTo > 0 {
		length = e.padTo
	}
	list := tensor.TypeOf(e.dtype, length)
	var padding *dag.Padding // with no pad token, a model may take any id for text, so rows are not padded to batch them
	if _, ok := e.PadID(); ok {
		padding = &dag.Padding{Value: int64(e.pad)}
	}
	return []dag.Port{
		inputIDs:      {Name: "input_ids", Type: list, Padding: padding},
		attentionMask: {Name: "attention_mask", Type: list, Padding: &dag.Padding{Mask: true}},
		tokenTypeIDs:  {Name: "token_type_ids", Type: list, Padding: &dag.Padding{}},
		offsets:       {Name: "offsets", Type: tensor.TypeOf(e.dtype, length, 2), Padding: &dag.Padding{}},
		sequenceIDs:   {Name: "sequence_ids", Type: list, Padding: &dag.Padding{Value: -1}},
		wordIDs:       {Name: "word_ids", Type: list, Padding: &dag.Padding{Value: -1}},
	}
}

func textOf(value tensor.Tensor) string { return tensor.Values[string](value)[0] }

// refusal marks an error of the tokenizer as the fault of the text.
func refusal(in dag.Row, err error) error {
	for _, value := range in.Values {
		if !value.Absent() && len(textOf(value)) > tokenizer.MaxTextBytes {
			return dag.Errorf(dag.TooLarge, "%w", err)
		}
	}
	return dag.Errorf(dag.Invalid, "%w", err)
}

// constants are what the usual mask and type ids are views of.
type constants[T int32 | int64] struct{ zeros, ones []T }

const constantLength = 2048

var (
	constants32 = constants[int32]{make([]int32, constantLength), slices.Repeat([]int32{1}, constantLength)}
	constants64 = constants[int64]{make([]int64, constantLength), slices.Repeat([]int64{1}, constantLength)}
)

// fill sets the wanted tensors of an encoding, which they do not share memory with.
func (e *encoder) fill(values []tensor.Tensor, req *dag.Request, tokens *tokenizer.Encoding) {
	if req.Caller.Tokens != nil {
		req.Caller.Tokens.Add(int64(len(tokens.IDs)))
	}
	if e.dtype == tensor.Int32 {
		constants32.fill(e, values, req.Outputs, tokens)
	} else {
		constants64.fill(e, values, req.Outputs, tokens)
	}
}

func (c *constants[T]) fill(e *encoder, values []tensor.Tensor, wanted []bool, tokens *tokenizer.Encoding) {
	count := len(tokens.IDs)
	length := max(count, e.padTo)
	padded := func(from []int32, pad int32) tensor.Tensor {
		list := make([]T, length)
		for i, v := range from {
			list[i] = T(v)
		}
		for i := count; i < length; i++ {
			list[i] = T(pad)
		}
		return tensor.Vector(list)
	}
	if wanted[inputIDs] {
		values[inputIDs] = padded(tokens.IDs, e.pad)
	}
	switch {
	case !wanted[attentionMask]:
	case count == length && length <= constantLength:
		values[attentionMask] = tensor.Vector(c.ones[:length:length])
	default:
		mask := make([]T, length)
		for i := range count {
			mask[i] = 1
		}
		values[attentionMask] = tensor.Vector(mask)
	}
	switch {
	case !wanted[tokenTypeIDs]:
	case length <= constantLength && (count == 0 || slices.Max(tokens.TypeIDs) == 0):
		values[tokenTypeIDs] = tensor.Vector(c.zeros[:length:length])
	default:
		values[tokenTypeIDs] = padded(tokens.TypeIDs, 0)
	}
	if wanted[offsets] {
		pairs := make([]T, 2*length)
		for i, span := range tokens.Offsets {
			pairs[2*i] = T(span.Start)
			pairs[2*i+1] = T(span.End)
		}
		values[offsets] = tensor.New(pairs, length, 2)
	}
	if wanted[sequenceIDs] {
		values[sequenceIDs] = padded(tokens.SequenceIDs, -1)
	}
	if wanted[wordIDs] {
		values[wordIDs] = padded(tokens.WordIDs, -1)
	}
}
