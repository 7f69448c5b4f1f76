package datafile

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/tensor"
)

// ErrDecimal is the error for a number that reads differently with a decimal point and with a decimal comma.
var ErrDecimal = errors.New("the decimal mark is not clear")

// Column reads the cells of one column as values.
// The first number that can be read in only one way sets the decimal mark.
type Column struct {
	// Decimal is "." or ",", or empty until it is known.
	Decimal string
	// Separator is the table's separator. Spreadsheets use a semicolon where the comma is the decimal mark.
	Separator string
}

// notation is a way to write numbers, with or without marks between the thousands.
type notation struct {
	decimal string
	pattern *regexp.Regexp
	toJSON  *strings.Replacer
}

func newNotation(decimal, thousands string) notation {
	marks := thousands + " \u00a0\u202f'’"
	replacements := []string{decimal, "."}
	for _, mark := range marks {
		replacements = append(replacements, string(mark), "")
	}
	pattern := `^-?(\d+|[1-9]\d{0,2}([` + marks + `]\d{3})+)([` + decimal + `]\d+)?([eE][+-]?\d+)?$`
	return notation{
		decimal: decimal,
		pattern: regexp.MustCompile(pattern),
		toJSON:  strings.NewReplacer(replacements...),
	}
}

var (
	withPoint = newNotation(".", ",")
	withComma = newNotation(",", ".")
)

// specialFloats maps what Python and R write to what tensorjson reads.
var specialFloats = map[string]string{
	"nan": `"NaN"`, "inf": `"Infinity"`, "infinity": `"Infinity"`, "-inf": `"-Infinity"`, "-infinity": `"-Infinity"`,
}

// Tensor reads a cell. A text is taken as it is, a number as people write it, and anything else as JSON.
func (c *Column) Tensor(cell string, want tensor.Type) (tensor.Tensor, error) {
	if want.DType.IsText() && want.Rank() == 0 {
		return tensor.Scalar(cell).As(want.DType), nil
	}
	value, err := c.JSON(cell, want)
	if err != nil {
		return tensor.Tensor{}, err
	}
	return tensorjson.Parse(value, want)
}

// JSON returns a cell as JSON spells it, for a type other than a single text.
func (c *Column) JSON(cell string, want tensor.Type) (_ jsontext.Value, err error) {
	value := strings.TrimSpace(cell)
	switch {
	case want.DType == tensor.Bool:
		value = strings.ToLower(value) // spreadsheets write TRUE
	case want.DType.IsFloat() && specialFloats[strings.ToLower(value)] != "":
		value = specialFloats[strings.ToLower(value)]
	case want.DType.IsInteger() || want.DType.IsFloat():
		value, err = c.normalizeNumber(withUsualStart(value), want.DType)
		if err != nil {
			return nil, err
		}
		if want.DType.IsInteger() {
			value = withoutExponent(value)
		}
	}
	if !jsontext.Value(value).IsValid() {
		return nil, fmt.Errorf("expected %s, written as in JSON (1234.5, true, [1, 2]), but got %.40q", want, cell)
	}
	return jsontext.Value(value), nil
}

// unusualStart matches the starts of numbers that JSON refuses: +2, 007 and .5.
var unusualStart = regexp.MustCompile(`^(?:\+|(-?))0*(\d|[.,]\d)`)

// withUsualStart drops a number's plus sign and leading zeros, and puts a zero before a leading decimal mark.
func withUsualStart(cell string) string {
	if cell == "" || cell[0] >= '1' && cell[0] <= '9' {
		return cell
	}
	match := unusualStart.FindStringSubmatch(cell)
	if match == nil {
		return cell
	}
	sign := match[1]
	first := match[2]
	rest := cell[len(match[0]):]
	if len(first) > 1 {
		first = "0" + first
	}
	return sign + first + rest
}

var shortExponent = regexp.MustCompile(`^(-?[1-9])[eE]\+?(\d\d?)$`)

// withoutExponent spells out a whole number that has one, as R writes 100000 as 1e+05. One with a fraction, such as
// 1.23457E+11, is left to be refused: a spreadsheet has rounded it.
func withoutExponent(number string) string {
	match := shortExponent.FindStringSubmatch(number)
	if match == nil {
		return number
	}
	zeros, _ := strconv.Atoi(match[2]) // the pattern allows only digits
	return match[1] + strings.Repeat("0", zeros)
}

// normalizeNumber returns a number with a decimal point and nothing between its thousands. Any other cell is returned as it is.
func (c *Column) normalizeNumber(cell string, dtype tensor.DType) (string, error) {
	marks := strings.Trim(cell, "-0123456789")
	hasKnownPoint := marks == "." && c.Decimal == "."
	if marks == "" || hasKnownPoint {
		return cell, nil // the usual case
	}

	fitsPoint := withPoint.pattern.MatchString(cell)
	fitsComma := withComma.pattern.MatchString(cell)
	mayMeanComma := strings.Contains(cell, ",") || c.Separator == ";" || dtype.IsInteger()
	used := withPoint
	switch {
	case !fitsPoint && !fitsComma:
		return cell, nil
	case !strings.ContainsAny(cell, ".,"):
		return withPoint.toJSON.Replace(cell), nil
	case !fitsPoint, fitsComma && c.Decimal == ",":
		used = withComma
	case fitsComma && c.Decimal == "" && mayMeanComma:
		return "", fmt.Errorf("%w, as %.40q may be %.40s or %.40s",
			ErrDecimal, cell, withPoint.toJSON.Replace(cell), withComma.toJSON.Replace(cell))
	}
	if c.Decimal != "" && c.Decimal != used.decimal {
		return "", fmt.Errorf("%w, as that of %.40q is %q, and the column's is %q", ErrDecimal, cell, used.decimal, c.Decimal)
	}
	c.Decimal = used.decimal
	return used.toJSON.Replace(cell), nil
}
