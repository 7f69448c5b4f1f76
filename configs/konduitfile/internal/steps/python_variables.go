package steps

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

// outline describes a variable on its way to or from a script. All variables travel in one tensor of bytes: their
// outlines as JSON, and then their contents in the same order. Numbers always travel as arrays, so none is rounded.
type outline struct {
	Name string `json:"name,omitempty"`
	Type string `json:"type"`
	// DType and Shape describe a content that is an array. An array of strings has a part for each string.
	DType string `json:"dtype,omitempty"`
	Shape []int  `json:"shape,omitempty"`
	// Items stand for the content of a list of anything but numbers. Of is the type that a script has declared for them.
	Items []outline `json:"items,omitempty"`
	Of    string    `json:"of,omitempty"`
	// Label and Probable belong to a box or a point. Probable says that the last number is the probability.
	Label    string `json:"label,omitempty"`
	Probable bool   `json:"probable,omitempty"`
	Centred  bool   `json:"centred,omitempty"`
}

// contents are the parts of a tensor of variables.
type contents []string

// packVariables returns a record's keys as a tensor of variables. Each key must be declared.
func packVariables(ctx context.Context, in record.Record, declared dag.Map[variable]) (tensor.Tensor, error) {
	var names []string
	for _, entry := range declared {
		names = append(names, entry.Key)
	}

	parts := contents{""}
	outlines := []outline{}
	for _, field := range in.Fields() {
		at := slices.Index(names, field.Key)
		if at < 0 {
			return tensor.Tensor{}, invalidf("ioInputs: %s", suggest.Unknown("key", field.Key, names))
		}
		if own, _ := declared[at].Value.types(); own == "NDARRAY" && mayBeArray(field.Value) {
			numbers, _, err := record.Get[tensor.Tensor](in, field.Key)
			if err != nil {
				return tensor.Tensor{}, err
			}
			field.Value = numbers
		}
		o, err := parts.add(ctx, field.Value)
		if err != nil {
			return tensor.Tensor{}, inKey(field.Key, err)
		}
		o.Name = field.Key
		outlines = append(outlines, o)
	}

	text, err := json.Marshal(outlines)
	parts[0] = string(text)
	return tensor.Vector([]string(parts)).As(tensor.Bytes), err
}

// mayBeArray reports whether a value is a list of numbers or of lists.
func mayBeArray(value any) bool {
	list, _ := value.(record.List)
	return list.Of() == record.ListType || !list.Numbers().Absent()
}

// add appends a value's parts, and returns its outline.
func (c *contents) add(ctx context.Context, value any) (o outline, err error) {
	switch v := value.(type) {
	case bool:
		o = c.addArray(tensor.Scalar(v))
	case int64:
		o = c.addArray(tensor.Scalar(v))
	case float64:
		o = c.addArray(tensor.Scalar(v))
	case string:
		*c = append(*c, v)
	case record.Bytes:
		*c = append(*c, string(v))
	case record.Image:
		err = c.addImage(ctx, v)
	case record.Record:
		var text []byte
		text, err = v.AppendJSON(ctx, nil)
		*c = append(*c, string(text))
	case tensor.Tensor:
		if v.DType() == tensor.BF16 {
			v, err = v.Cast(tensor.FP32) // NumPy has no such type
		}
		o = c.addArray(v)
	case record.Box:
		cx, cy, width, height := v.Centre()
		x1, y1, x2, y2 := v.Corners()
		o = c.addLabelled([]float64{cx, cy, width, height, x1, y1, x2, y2}, v.Label, v.Probability)
	case record.Point:
		o = c.addLabelled(slices.Clip(v.Coords), v.Label, v.Probability)
	case record.List:
		o, err = c.addList(ctx, v)
	}
	o.Type = record.TypeOf(value).String()
	return o, err
}

func (c *contents) addList(ctx context.Context, list record.List) (outline, error) {
	if numbers := list.Numbers(); !numbers.Absent() {
		return c.addArray(numbers), nil
	}
	items := make([]outline, list.Len())
	for i := range items {
		item, err := c.add(ctx, list.At(i))
		if err != nil {
			return outline{}, err
		}
		items[i] = item
	}
	return outline{Items: items}, nil
}

func (c *contents) addImage(ctx context.Context, image record.Image) error {
	if image.Pixels.Absent() {
		*c = append(*c, image.File)
		return nil
	}
	file, err := image.PNG(ctx)
	*c = append(*c, string(file))
	return err
}

func (c *contents) addArray(t tensor.Tensor) outline {
	if t.DType().IsText() {
		*c = append(*c, tensor.Values[string](t)...)
	} else {
		*c = append(*c, string(t.Raw()))
	}
	return outline{DType: t.DType().String(), Shape: t.Shape()}
}

func (c *contents) addLabelled(numbers []float64, label string, probability *float64) outline {
	if probability != nil {
		numbers = append(numbers, *probability)
	}
	o := c.addArray(tensor.Vector(numbers))
	o.Label = label
	o.Probable = probability != nil
	return o
}

// unpackVariables returns the record in a tensor of variables. It trusts the tensor, which script/model.py has written.
func unpackVariables(packed tensor.Tensor) (record.Record, error) {
	parts := contents(tensor.Values[string](packed))
	var outlines []outline
	if err := json.Unmarshal([]byte(parts.next(1)[0]), &outlines); err != nil {
		return record.Record{}, err
	}
	var fields []record.Field
	for _, o := range outlines {
		value, err := parts.take(o)
		if err != nil { // the script is at fault, whatever the error's code
			return record.Record{}, dag.Errorf(dag.Internal, "output %q: %w", o.Name, err)
		}
		fields = append(fields, record.Field{Key: o.Name, Value: value})
	}
	return record.New(fields...), nil
}

// next removes and returns the first parts.
func (c *contents) next(count int) (parts []string) {
	parts = (*c)[:count]
	*c = (*c)[count:]
	return parts
}

// take removes the parts that an outline describes, and returns their value.
func (c *contents) take(o outline) (any, error) {
	if o.DType != "" {
		return c.takeNumbers(o)
	}
	switch o.Type {
	case "STRING":
		return c.next(1)[0], nil
	case "BYTES":
		return record.Bytes(c.next(1)[0]), nil
	case "IMAGE":
		file := c.next(1)[0]
		_, err := pixels.Inspect([]byte(file))
		return record.Image{File: file}, err
	case "DATA":
		return record.FromJSON([]byte(c.next(1)[0]))
	}
	return c.takeList(o)
}

func (c *contents) takeList(o outline) (_ any, err error) {
	if empty, typed := emptyLists[o.Of]; typed && len(o.Items) == 0 {
		return empty, nil
	}
	items := make([]any, len(o.Items))
	for i, item := range o.Items {
		items[i], err = c.take(item)
		if err != nil {
			return nil, fmt.Errorf("item %d: %w", i, err)
		}
		if record.TypeOf(items[i]) != record.TypeOf(items[0]) {
			return nil, errors.New("a list has items of several types")
		}
	}
	return record.ListOf(items...), nil
}

// emptyLists keep their item type, by which a later step finds or accepts a list.
var emptyLists = map[string]record.List{
	"IMAGE":        record.ListOf[record.Image](),
	"BOUNDING_BOX": record.ListOf[record.Box](),
	"POINT":        record.ListOf[record.Point](),
	"STRING":       record.ListOf[string](),
	"INT64":        record.ListOf[int64](),
	"DOUBLE":       record.ListOf[float64](),
}

// takeNumbers returns a value whose content is an array.
func (c *contents) takeNumbers(o outline) (any, error) {
	dtype, typeErr := tensor.ParseDType(o.DType)
	count, countErr := tensor.Count(o.Shape)
	if err := errors.Join(typeErr, countErr); err != nil {
		return nil, err
	}
	if dtype.IsText() {
		return tensor.New(c.next(count), o.Shape...).As(dtype), nil
	}
	t, err := tensor.Adopt(dtype, []byte(c.next(1)[0]), o.Shape...)
	if err != nil {
		return nil, err
	}

	switch o.Type {
	case "NDARRAY":
		return t, nil
	case "LIST":
		return record.Nested(t), nil
	case "BOOLEAN":
		return tensor.Values[bool](t)[0], nil
	case "INT64":
		return t.Int64s()[0], nil
	case "DOUBLE":
		return t.Float64s()[0], nil
	}

	var probability *float64
	numbers := t.Float64s()
	if o.Probable {
		last := len(numbers) - 1
		probability = &numbers[last]
		numbers = numbers[:last]
	}
	if o.Type == "POINT" {
		return record.Point{Coords: numbers, Label: o.Label, Probability: probability}, nil
	}
	return record.Box{Coords: [4]float64(numbers), Centred: o.Centred, Label: o.Label, Probability: probability}, nil
}
