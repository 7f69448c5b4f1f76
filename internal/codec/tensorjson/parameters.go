package tensorjson

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// MaxExact is the largest whole number that a float64 tells from its neighbours.
const MaxExact = 1<<53 - 1

// ParseParameter reads JSON as a step gets its parameters, with every number a float64. An integer that a float64
// could round, such as a long seed, is refused.
func ParseParameter(text []byte) (value any, _ error) {
	switch err := json.Unmarshal(text, &value); {
	case errors.Is(err, strconv.ErrRange):
		return nil, errors.New("a number is out of the range of fp64")
	case err != nil:
		return nil, SyntaxError(err)
	}

	tokens := jsontext.NewDecoder(bytes.NewBuffer(text))
	for {
		if tokens.PeekKind() != '0' {
			if _, err := tokens.ReadToken(); err != nil {
				return value, nil //nolint:nilerr // the text is valid, so this is its end
			}
			continue
		}
		number, _ := tokens.ReadValue()
		f, _ := strconv.ParseFloat(string(number), 64)
		isInteger := !bytes.ContainsAny(number, ".eE")
		if isInteger && math.Abs(f) > MaxExact {
			return nil, fmt.Errorf("the integer %.40s is not within ±2^53, and would be rounded", string(number))
		}
	}
}
