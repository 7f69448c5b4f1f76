package generate

import (
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
)

// The values of finish_reason.
const (
	endOfText  = "eos"
	stopString = "stop"
	tokenLimit = "length"
)

// An ending watches the tokens of one answer for its end.
type ending struct {
	ends  []int32
	left  int // tokens
	stops []string
	text  *tokenizer.Decoder // if there are stops
	tail  string             // the end of the text so far, in which a stop may have begun
}

// next is a decode.Job's Ends.
func (e *ending) next(id int32) (string, error) {
	if slices.Contains(e.ends, id) {
		return endOfText, nil
	}
	if e.text != nil {
		piece, err := e.text.Next(id)
		if err != nil {
			return "", err
		}
		text := e.tail + piece
		if slices.ContainsFunc(e.stops, func(stop string) bool { return strings.Contains(text, stop) }) {
			return stopString, nil
		}
		e.tail = text[max(0, len(text)-maxStopBytes):]
	}
	e.left--
	if e.left == 0 {
		return tokenLimit, nil
	}
	return "", nil
}
