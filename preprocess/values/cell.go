package values

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/userfile/datafile"
	"github.com/tutti-gateway/tutti/tensor"
)

// cell is a JSON value, which shows its own type, or else text that is read as whatever type is asked for.
type cell struct {
	json   jsontext.Value
	text   string
	column *datafile.Column // nil outside a table's columns
}

func positionCell(position int) cell { return cell{json: strconv.AppendInt(nil, int64(position), 10)} }

func (c cell) String() string {
	if c.json != nil {
		return fmt.Sprintf("%.40s", string(c.json))
	}
	return fmt.Sprintf("%.40q", c.text)
}

// tensor returns the cell as a tensor of the wanted type.
func (c cell) tensor(want tensor.Type) (tensor.Tensor, error) {
	if c.json != nil {
		return parseValue(tensorjson.Parse, c.json, want)
	}
	wantsText := want.DType == tensor.String || want.DType == tensor.Bytes
	if wantsText && want.Rank() == 0 {
		return tensor.Scalar(c.text).As(want.DType), nil
	}
	value, err := cellJSON(cmp.Or(c.column, &datafile.Column{Decimal: "."}), c.text, want)
	if err != nil {
		return tensor.Tensor{}, err
	}
	return parseValue(tensorjson.Parse, value, want)
}

func cellJSON(column *datafile.Column, text string, want tensor.Type) (jsontext.Value, error) {
	value, err := column.JSON(text, want)
	if errors.Is(err, datafile.ErrDecimal) {
		return nil, fmt.Errorf(`%w: write every number with one mark, and name that with decimal: "." or decimal: ","`, err)
	}
	return value, err
}

func (c cell) integer() (int64, error) {
	value, err := c.tensor(tensor.TypeOf(tensor.Int64))
	if errors.Is(err, datafile.ErrDecimal) {
		return 0, err
	}
	if err != nil {
		return 0, fmt.Errorf("the input is integers, but the key is %s", c)
	}
	return value.Int64s()[0], nil
}

func (c cell) string() (string, error) {
	value, err := c.tensor(tensor.TypeOf(tensor.String))
	if err != nil {
		return "", fmt.Errorf("the input is text, but the key is %s", c)
	}
	return tensor.Values[string](value)[0], nil
}
