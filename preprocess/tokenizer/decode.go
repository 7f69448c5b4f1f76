package tokenizer

import (
	"cmp"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/decode"
)

// Decode returns the text of ids. Ids that the tokenizer does not know are skipped.
func (t *Tokenizer) Decode(ids []int32, skipSpecialTokens bool) (string, error) {
	d := t.NewDecoder(skipSpecialTokens)
	d.put(ids)
	return d.End()
}

// Decoder decodes ids as they come. Its chunks of text join to what Decode gives for all the ids,
// and no chunk ends inside a character. A Decoder serves one goroutine and one sequence of ids.
type Decoder struct {
	tokenizer   *Tokenizer
	stream      *decode.Stream
	skipSpecial bool
}

// NewDecoder starts a Decoder, which follows the setting clean_up_tokenization_spaces.
func (t *Tokenizer) NewDecoder(skipSpecialTokens bool) *Decoder {
	return &Decoder{tokenizer: t, stream: cmp.Or(t.cleanDecoder, t.decoder).Start(), skipSpecial: skipSpecialTokens}
}

// NewRawDecoder starts a Decoder that keeps the spaces which clean_up_tokenization_spaces would remove.
func (t *Tokenizer) NewRawDecoder(skipSpecialTokens bool) *Decoder {
	return &Decoder{tokenizer: t, stream: t.decoder.Start(), skipSpecial: skipSpecialTokens}
}

// Next takes more ids, and returns the text that they have made final, which may be none.
func (d *Decoder) Next(ids ...int32) (string, error) {
	d.put(ids)
	return d.stream.Take()
}

// End returns the text that was still held back. Call it once, after the last id.
func (d *Decoder) End() (string, error) {
	d.stream.End()
	return d.stream.Take()
}

func (d *Decoder) put(ids []int32) {
	for _, id := range ids {
		if text, ok := d.tokenizer.decoderInput(id, d.skipSpecial); ok {
			d.stream.Put(text)
		}
	}
}

// decoderInput returns what the decoders get for an id, or false if they get nothing.
func (t *Tokenizer) decoderInput(id int32, skipSpecial bool) (string, bool) {
	added := t.added.byID[id]
	if t.version2 {
		return t.decoderInputOfVersion2(id, added, skipSpecial)
	}
	if added == nil {
		return t.model.Token(id)
	}
	return added.text, !skipSpecial || !t.added.special[added.text]
}
