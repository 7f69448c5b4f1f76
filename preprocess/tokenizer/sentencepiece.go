package tokenizer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/model"
)

// sentencePieceFile is what DeBERTa's folders call their SentencePiece model.
const sentencePieceFile = "spm.model"

// The numbers of the fields of SentencePiece's messages, and of the types of a piece.
const (
	modelPiece      = 1
	modelNormalizer = 3
	pieceText       = 1
	pieceScore      = 2
	pieceType       = 3
	normalizerRules = 2

	unknownPiece = 2
	controlPiece = 3
)

// parseSentencePiece reads what transformers takes from such a model: the pieces with their scores, and the map of characters.
// The rest is left to a class.
func parseSentencePiece(data []byte) (*file, error) {
	f := &file{Model: &model.Config{Type: "Unigram"}, onlyVocab: true}
	err := eachField(data, func(number protowire.Number, value []byte) error {
		switch number {
		case modelPiece:
			return f.addPiece(value)
		case modelNormalizer:
			return eachField(value, func(number protowire.Number, rules []byte) error {
				if number == normalizerRules && len(rules) > 0 {
					f.Normalizer = component("Precompiled", options{"precompiled_charsmap": rules})
				}
				return nil
			})
		}
		return nil
	})
	if err == nil && f.Model.UnknownID == nil {
		err = errors.New("it has no piece for unknown text")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read it as a SentencePiece model: %w", err)
	}
	return f, nil
}

func (f *file) addPiece(message []byte) error {
	var text []byte
	var score float64
	var kind uint64
	err := eachField(message, func(number protowire.Number, value []byte) error {
		switch {
		case number == pieceText:
			text = value
		case number == pieceScore && len(value) == 4:
			score = float64(math.Float32frombits(binary.LittleEndian.Uint32(value)))
		case number == pieceType:
			kind, _ = protowire.ConsumeVarint(value)
		}
		return nil
	})
	if err != nil || len(text) == 0 || !utf8.Valid(text) || math.IsInf(score, 0) || math.IsNaN(score) {
		return errors.New("a piece is damaged")
	}
	id := f.Model.Vocab.AddScored(text, score)
	switch kind {
	case unknownPiece:
		f.Model.UnknownID = &id
	case controlPiece:
		f.controlPieces = append(f.controlPieces, plainToken(string(text)))
	}
	return nil
}

// eachField visits the fields of a protobuf message. A string or a message comes without its length, and a number as it is encoded.
func eachField(message []byte, visit func(number protowire.Number, value []byte) error) error {
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return protowire.ParseError(size)
		}
		_, _, tagSize := protowire.ConsumeTag(message)
		value := message[tagSize:size]
		if kind == protowire.BytesType {
			value, _ = protowire.ConsumeBytes(value)
		}
		if err := visit(number, value); err != nil {
			return err
		}
		message = message[size:]
	}
	return nil
}
