package dagtest

import (
	"bytes"
	"image"
	"image/color"
	"image/gif"
	"image/jpeg"
	"image/png"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// This file makes the inputs that the search tries: legal ones, at the extremes of their types.

var (
	// swellingTexts make many tokens, matches or words of a few bytes, or grow when they are normalized or escaped.
	swellingTexts = []string{"!", "a", " a", "\n", "\x01", "é", "ﷺ", "中", "🙂", "1 ", "<s>", "[SEP]", "{{", `"`, "&", "a.", "e\u0301"}
	// swellingJSON are the items of a list.
	swellingJSON   = []string{"0", "[]", "{}", `""`, "[0]", `{"a":0}`, "[[[[0]]]]"}
	extremeNumbers = []float64{0, 1, -1, 0.5, 2, 100, 255, 4096, 65535, 1e6, 2e9, math.Inf(1)}
	extremeSizes   = []int{0, 1, 2, 3, 64, 512, 4096, 16384, 65535}
)

// mutate returns a request that differs from another in a few ways, and is small.
func mutate(random *rand.Rand, ports []dag.Port, rows []dag.Row) []dag.Row {
	values := slices.Clone(rows[0].Values)
	for range 1 + random.IntN(3) {
		if len(values) == 0 {
			break
		}
		port := random.IntN(len(values))
		if values[port].Absent() {
			continue
		}
		next := mutateValue(random, ports[port].Type, values[port])
		if ports[port].Type.Holds(next) && next.Size() <= maxSearchedInput {
			values[port] = next
		}
	}
	count := len(rows)
	if random.IntN(4) == 0 { // a value that is given once stands for every row
		count = pick(random, []int{1, 2, 64, 1024})
	}
	return slices.Repeat([]dag.Row{{Values: values}}, count)
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

func mutateValue(random *rand.Rand, declared tensor.Type, value tensor.Tensor) tensor.Tensor {
	switch {
	case value.Rank() > 0 && random.IntN(2) == 0:
		return reshapeAtRandom(random, declared, value)
	case value.Len() == 0:
		return value
	case value.DType().IsText():
		texts := tensor.Values[string](value)
		text := mutateText(random, value.DType(), pick(random, texts), maxSearchedInput/len(texts))
		return tensor.New(slices.Repeat([]string{text}, len(texts)), value.Shape()...).As(value.DType())
	}

	// Every so many numbers change, which reaches one coordinate of each box, or one class of each score.
	numbers := make([]float64, value.Len())
	if value.DType() != tensor.Bool {
		copy(numbers, value.Float64s())
	}
	number := pick(random, extremeNumbers)
	every := 1 + random.IntN(4)
	for i := random.IntN(every); i < len(numbers); i += every {
		numbers[i] = number
	}
	if cast, err := tensor.New(numbers, value.Shape()...).Cast(value.DType()); err == nil {
		return cast
	}
	return value
}

// reshapeAtRandom gives the variable axes other sizes, and repeats the elements to fill them.
func reshapeAtRandom(random *rand.Rand, declared tensor.Type, value tensor.Tensor) tensor.Tensor {
	shape := value.Shape()
	for axis := range shape {
		if declared.AnyRank || declared.Shape[axis] == tensor.Variable {
			shape[axis] = pick(random, extremeSizes)
		}
	}
	count, err := tensor.Count(shape)
	if err != nil || count > maxSearchedInput || slices.Contains(shape, 0) && slices.Max(shape) > 64 {
		return value
	}
	if value.Len() == 0 || count == 0 {
		return tensor.Zeros(value.DType(), shape...)
	}
	flat, _ := value.Reshape(value.Len())
	tiled, _ := tensor.Concat(0, slices.Repeat([]tensor.Tensor{flat}, count/flat.Len()+1)...)
	reshaped, _ := tiled.Slice(0, 0, count).Reshape(shape...)
	return reshaped
}

func mutateText(random *rand.Rand, dtype tensor.DType, text string, room int) string {
	room = max(room>>pick(random, []int{0, 0, 2, 4, 6})-16, 16)
	fill := func(part string) string { return strings.Repeat(part, room/max(len(part), 1)) }
	asList := func() string { return "[" + fill(pick(random, swellingJSON)+",") + "0]" }
	switch {
	case dtype == tensor.JSON, dtype == tensor.String && random.IntN(6) == 0:
		return asList()
	case random.IntN(3) == 0: // protobuf messages, for one, can be joined
		return fill(text)
	case dtype == tensor.String:
		return fill(pick(random, swellingTexts))
	case random.IntN(2) == 0 || text == "":
		return pick(random, swellingImages())
	}
	changed := []byte(text)
	changed[random.IntN(min(len(changed), 64))] = pick(random, []byte{0, 1, 0x7f, 0xff})
	return string(changed)
}

// swellingImages are small files of many pixels.
var swellingImages = sync.OnceValue(func() (files []string) {
	palette := color.Palette{color.Black, color.Transparent}
	for _, size := range []image.Point{{6000, 6000}, {2000, 2000}, {65535, 1}, {1, 65535}, {8000, 16}} {
		blank := image.NewPaletted(image.Rectangle{Max: size}, palette)
		var asPNG, asGIF bytes.Buffer
		_ = png.Encode(&asPNG, blank) // a bytes.Buffer takes everything
		_ = gif.Encode(&asGIF, blank, nil)
		files = append(files, asPNG.String(), asGIF.String())
	}
	var asJPEG, deep bytes.Buffer
	_ = jpeg.Encode(&asJPEG, image.NewGray(image.Rect(0, 0, 2200, 2200)), nil)
	_ = png.Encode(&deep, image.NewNRGBA64(image.Rect(0, 0, 2500, 2500)))
	return append(files, asJPEG.String(), deep.String())
})
