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

// An endDetector watches the tokens of one answer for its end.
type endDetector struct {
	endTokens  []int32
	tokensLeft int
	stops      []string
	decoder    *tokenizer.Decoder // nil unless there are stops
	tail       string             // the end of the text so far, in which a stop may have begun
}

// next is a decode.Job's Ends. It returns the finish_reason if the answer ends with this token, and otherwise "".
func (e *endDetector) next(id int32) (string, error) {
	if slices.Contains(e.endTokens, id) {
		return endOfText, nil
	}

	if e.decoder != nil {
		chunk, err := e.decoder.Next(id)
		if err != nil {
			return "", err
		}
		text := e.tail + chunk
		if slices.ContainsFunc(e.stops, func(stop string) bool { return strings.Contains(text, stop) }) {
			return stopString, nil
		}
		e.tail = text[max(0, len(text)-maxStopBytes):]
	}

	e.tokensLeft--
	if e.tokensLeft == 0 {
		return tokenLimit, nil
	}
	return "", nil
}
