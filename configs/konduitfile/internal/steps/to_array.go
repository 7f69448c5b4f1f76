package steps

import (
	"context"
	"errors"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

// toArray is the step IMAGE_TO_NDARRAY.
type toArray struct {
	Config      conversion `key:"config" doc:"How an image becomes an array."`
	Keys        []string   `key:"keys" doc:"The images to convert. Left out, all."`
	OutputNames []string   `key:"outputNames" doc:"A key for each array. Left out, that of its image."`
	KeepOthers  bool       `key:"keepOtherValues" doc:"Keeps the keys that are not converted."`
	Metadata    bool       `key:"metadata" doc:"Puts each image's size and crop region in the record's metadata."`
	MetadataKey string     `key:"metadataKey" doc:"Their key there."`

	normalizer pixels.Normalizer
}

func newToArray() dag.Config {
	return &toArray{Config: defaultConversion, KeepOthers: true, MetadataKey: "@ImageToNDArrayStepMetadata"}
}

func (c *toArray) Check(context.Context, *dag.Site) (_ dag.Signature, err error) {
	c.normalizer, err = c.Config.normalizer()
	if len(c.Keys) > 0 && len(c.OutputNames) > 0 && len(c.Keys) != len(c.OutputNames) {
		err = errors.Join(err, dag.KeyErrorf("outputNames", "there are %d for %d keys", len(c.OutputNames), len(c.Keys)))
	}
	if hasDuplicates(c.OutputNames) {
		err = errors.Join(err, dag.KeyErrorf("outputNames", "a name is there twice"))
	}
	if tooLarge := pixels.CheckSize(max(1, c.Config.Width), max(1, c.Config.Height)); tooLarge != nil {
		err = errors.Join(err, dag.KeyErrorf("config", "%w", tooLarge))
	}
	return perRecord(c.run).signature(), err
}

func (c *toArray) run(ctx context.Context, _ *dag.Request, in record.Record) (record.Record, error) {
	keys, sources := c.keys(in)
	names := c.OutputNames
	if len(names) == 0 {
		names = keys
	}
	switch {
	case len(keys) == 0:
		return in, invalidf("there is no image to convert, and listHandling is %s: the record has %s", c.Config.Lists, in)
	case len(keys) != len(names):
		return in, invalidf("there are %d images for %d outputNames: the record has %s", len(keys), len(names), in)
	}

	job := converter{toArray: c}
	fields := make([]record.Field, len(keys))
	for i, key := range keys {
		images, _, isList, err := record.GetAll[record.Image](sources[i], key)
		if err != nil {
			return in, err
		}
		fields[i].Key = names[i]
		fields[i].Value, err = job.convert(ctx, images, isList, key, names[i])
		if err != nil {
			return in, inKey(key, err)
		}
	}

	out := record.New(fields...)
	if c.KeepOthers {
		out = withOtherKeys(out, in, keys...)
	}
	if c.Metadata {
		out = out.WithMetadata(in.Metadata().With(c.MetadataKey, job.metadata()))
	}
	return out, nil
}

// keys returns the keys to convert, each with a record in which to look it up. A key that is found here gets a record
// of its own, since looking up every key of a caller's record in that record takes quadratic time.
func (c *toArray) keys(in record.Record) (keys []string, sources []record.Record) {
	if len(c.Keys) > 0 {
		return c.Keys, slices.Repeat([]record.Record{in}, len(c.Keys))
	}
	for _, field := range in.Fields() {
		list, _ := field.Value.(record.List)
		isWantedList := list.Of() == record.ImageType && c.Config.Lists != "NONE"
		if record.TypeOf(field.Value) == record.ImageType || isWantedList {
			keys = append(keys, field.Key)
			sources = append(sources, record.New(field))
		}
	}
	return keys, sources
}

// converter works on the images of one record.
type converter struct {
	*toArray
	outputBudget
	origins [len(originKeys)][]any // for each key of the metadata, a value for each image
}

var originKeys = [...]string{"in_name", "out_name", "image_height", "image_width", "crop_region"}

// convert returns the array, or the list of them, for the images of one key.
func (c *converter) convert(ctx context.Context, images []record.Image, isList bool, key, name string) (any, error) {
	config := &c.Config
	switch {
	case isList && config.Lists == "NONE":
		return nil, invalidf("it is a list of images, so listHandling must be FIRST, LIST_OUT or BATCH")
	case len(images) == 0 && config.Lists != "LIST_OUT":
		shape := append([]int{0}, config.shape(config.Width, config.Height)...)
		return tensor.Zeros(record.ElementType(config.DataType), shape...), nil
	case config.Lists == "FIRST":
		images = images[:1]
	}

	batch := isList && config.Lists == "BATCH"
	arrays := make([]tensor.Tensor, len(images))
	for i, image := range images {
		m, err := decodeRGB(ctx, image)
		if err != nil {
			return nil, err
		}
		c.noteOrigin(key, name, m)
		arrays[i], err = c.array(ctx, m, config.BatchAxis && !batch)
		if err != nil {
			return nil, err
		}
		if batch && !arrays[i].SameShape(arrays[0]) {
			return nil, invalidf("image %d gives %s and the first gives %s, so they make no batch: set height and width",
				i, arrays[i], arrays[0])
		}
	}

	switch {
	case batch:
		if err := memory.Charge(ctx, len(arrays)*arrays[0].Size()); err != nil {
			return nil, err
		}
		return tensor.Stack(arrays...)
	case isList && config.Lists == "LIST_OUT":
		return record.ListOf(arrays...), nil
	}
	return arrays[0], nil
}

// noteOrigin adds an image to the metadata.
func (c *converter) noteOrigin(key, name string, m pixels.Image) {
	values := [len(originKeys)]any{key, name, int64(m.Height), int64(m.Width), boxOf(c.Config.fractions(m))}
	for i, value := range values {
		c.origins[i] = append(c.origins[i], value)
	}
}

// array converts one image, and counts the memory that it takes.
func (c *converter) array(ctx context.Context, m pixels.Image, batchAxis bool) (tensor.Tensor, error) {
	width, height := c.Config.size(m)
	size := width * height * c.Config.channels() * record.ElementType(c.Config.DataType).Size()
	shown := c.Config.region(m)
	if err := pixels.CheckSize(shown.Dx(), shown.Dy()); err != nil {
		return tensor.Tensor{}, err
	}

	// The image is cut or padded before it is resized.
	fittedSize := shown.Dx() * shown.Dy() * m.Channels
	work := size
	if fittedSize > 4*len(m.Pix) { // as a thin image's is
		work += fittedSize
	}
	if err := c.add(work); err != nil {
		return tensor.Tensor{}, err
	}

	var array tensor.Tensor
	err := memory.Borrow(ctx, size+fittedSize, func() (int, error) {
		fitted, err := c.Config.fit(m)
		if err == nil {
			array, err = c.normalizer.Apply(fitted)
		}
		return size, err
	})
	if err != nil || !batchAxis {
		return array, err
	}
	return array.Reshape(append([]int{1}, array.Shape()...)...)
}

// metadata returns where the arrays came from. Each key has one value for a lone image, and otherwise a list.
func (c *converter) metadata() record.Record {
	fields := make([]record.Field, len(originKeys))
	for i, values := range c.origins {
		fields[i] = record.Field{Key: originKeys[i], Value: oneOrList(values)}
	}
	return record.New(fields...)
}
