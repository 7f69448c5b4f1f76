package steps

import (
	"context"
	"errors"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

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
	if len(slices.Compact(slices.Sorted(slices.Values(c.OutputNames)))) != len(c.OutputNames) {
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
			return in, under(key, err)
		}
	}
	out := record.New(fields...)
	if c.KeepOthers {
		out = followedBy(out, in, keys...)
	}
	if c.Metadata {
		out = out.WithMetadata(in.Metadata().With(c.MetadataKey, job.metadata()))
	}
	return out, nil
}

// keys returns those to convert, each with a record to find it in. To search a caller's for all its own keys takes quadratic time.
func (c *toArray) keys(in record.Record) (keys []string, sources []record.Record) {
	if len(c.Keys) > 0 {
		return c.Keys, slices.Repeat([]record.Record{in}, len(c.Keys))
	}
	for _, field := range in.Fields() {
		list, _ := field.Value.(record.List)
		if record.TypeOf(field.Value) == record.ImageType || list.Of() == record.ImageType && c.Config.Lists != "NONE" {
			keys = append(keys, field.Key)
			sources = append(sources, record.New(field))
		}
	}
	return keys, sources
}

// converter works on the images of one record.
type converter struct {
	*toArray
	made
	origins [len(originKeys)][]any
}

var originKeys = [...]string{"in_name", "out_name", "image_height", "image_width", "crop_region"}

// convert returns the array, or the list of them, for the images of one key.
func (c *converter) convert(ctx context.Context, images []record.Image, isList bool, key, name string) (any, error) {
	config := &c.Config
	switch {
	case isList && config.Lists == "NONE":
		return nil, invalidf("it is a list of images, so listHandling must be FIRST, LIST_OUT or BATCH")
	case len(images) == 0 && config.Lists != "LIST_OUT":
		return tensor.Zeros(record.ElementType(config.DataType), append([]int{0}, config.shape(config.Width, config.Height)...)...), nil
	case config.Lists == "FIRST":
		images = images[:1]
	}
	batch := isList && config.Lists == "BATCH"
	arrays := make([]tensor.Tensor, len(images))
	for i, image := range images {
		m, err := decode(ctx, image)
		if err != nil {
			return nil, err
		}
		for field, value := range []any{key, name, int64(m.Height), int64(m.Width), boxOf(config.fractions(m))} {
			c.origins[field] = append(c.origins[field], value)
		}
		arrays[i], err = c.array(ctx, m, config.BatchAxis && !batch)
		if err != nil {
			return nil, err
		}
		if batch && !arrays[i].SameShape(arrays[0]) {
			return nil, invalidf("image %d gives %s and the first gives %s, so they make no batch: set height and width", i, arrays[i], arrays[0])
		}
	}
	switch {
	case batch:
		return held(ctx, len(arrays)*arrays[0].Size(), func() (tensor.Tensor, error) { return tensor.Stack(arrays...) })
	case isList && config.Lists == "LIST_OUT":
		return record.ListOf(arrays...), nil
	}
	return arrays[0], nil
}

func (c *converter) array(ctx context.Context, m pixels.Image, batchAxis bool) (tensor.Tensor, error) {
	width, height := c.Config.size(m)
	size := width * height * c.Config.channels() * record.ElementType(c.Config.DataType).Size()
	shown := c.Config.region(m)
	if err := pixels.CheckSize(shown.Dx(), shown.Dy()); err != nil {
		return tensor.Tensor{}, err
	}
	// A copy of a few times the image is soon gone, and large images would wait for each other's. A thin one pads to far more.
	if padded := shown.Dx() * shown.Dy() * m.Channels; padded > 4*len(m.Pix) {
		size += padded
	}
	if err := c.add(size); err != nil {
		return tensor.Tensor{}, err
	}
	array, err := held(ctx, size, func() (tensor.Tensor, error) {
		fitted, err := c.Config.fit(m)
		if err != nil {
			return tensor.Tensor{}, err
		}
		return c.normalizer.Apply(fitted)
	})
	if err != nil || !batchAxis {
		return array, err
	}
	return array.Reshape(append([]int{1}, array.Shape()...)...)
}

// held is pixels.Hold for an array.
func held(ctx context.Context, size int, build func() (tensor.Tensor, error)) (array tensor.Tensor, _ error) {
	err := pixels.Hold(ctx, size, func() (_ []byte, err error) {
		array, err = build()
		if err != nil {
			return nil, err
		}
		return array.Raw(), nil
	})
	return array, err
}

// metadata has a value under each key for a lone image, and otherwise a list.
func (c *converter) metadata() record.Record {
	fields := make([]record.Field, len(originKeys))
	for i, values := range c.origins {
		fields[i] = (record.Field{Key: originKeys[i], Value: record.ListOf(values...)})
		if len(values) == 1 {
			fields[i].Value = values[0]
		}
	}
	return record.New(fields...)
}
