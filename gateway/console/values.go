package console

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/tensor"
)

// How much the page is shown.
const (
	// maxValues bounds the values of one output, which has one for each row or piece.
	maxValues = 8
	// maxElements bounds the elements of one value.
	maxElements = 256
	// maxFields bounds the fields of a value that an inspector opens.
	maxFields = 32
)

// detail bounds the text and the picture of one value.
type detail struct{ textBytes, pictureSide int }

var (
	stepDetail   = detail{textBytes: 2 << 10, pictureSide: 256}
	answerDetail = detail{textBytes: 64 << 10, pictureSide: 1280}
)

// viewer turns tensors into what the page shows of them.
type viewer struct {
	detail
	inspector endpoint.Inspector // may be nil
}

// show returns the tensor itself, or each field that the inspector finds packed in it.
func (v viewer) show(ctx context.Context, value tensor.Tensor) []gin.H {
	if v.inspector == nil {
		return []gin.H{v.showTensor(ctx, value)}
	}
	keys := v.inspector.Inspect(ctx, value, maxValues)
	if keys == nil {
		return []gin.H{v.showTensor(ctx, value)}
	}

	var shown []gin.H
	for fields := range keys {
		if len(shown) >= maxFields {
			return append(shown, gin.H{"type": "…", "text": "The reply has the other keys."})
		}
		for _, field := range fields {
			shown = append(shown, v.showField(ctx, field))
		}
	}
	return shown
}

func (v viewer) showTensor(ctx context.Context, value tensor.Tensor) gin.H {
	return gin.H{
		"type":    value.String(),
		"text":    preview(value, v.textBytes),
		"summary": summarizeFloats(value),
		"picture": pictureURL(ctx, value, v.pictureSide),
	}
}

func (v viewer) showField(ctx context.Context, field endpoint.Field) gin.H {
	value := field.Value
	switch field.Sort {
	case endpoint.ArrayField:
		return gin.H{
			"type":    field.Title + " " + value.String(),
			"text":    preview(value, v.textBytes),
			"summary": summarizeFloats(value),
		}
	case endpoint.ImageField:
		return gin.H{"type": field.Title, "text": "", "picture": pictureURL(ctx, value, v.pictureSide)}
	default:
		return gin.H{"type": field.Title, "text": preview(value, v.textBytes)}
	}
}

// preview returns the start of a tensor as text. The page shows that text as it is, since a browser's numbers lack
// 64 bits.
func preview(value tensor.Tensor, maxBytes int) string {
	tooLong := value.Len() > maxElements
	onlyBrackets := value.Len() == 0 && value.Rank() >= 2 // of which there may be very many
	if tooLong || onlyBrackets {
		flat, _ := value.Reshape(value.Len()) // the length always fits
		value = flat.Slice(0, 0, min(value.Len(), maxElements))
	}
	if value.DType().IsText() {
		value = shortenTexts(value, maxBytes+1)
	}

	text := format(value)
	if tooLong || len(text) > maxBytes {
		// At least the closing bracket goes.
		return strings.ToValidUTF8(text[:min(len(text)-1, maxBytes)], "") + " …"
	}
	return text
}

// shortenTexts cuts each text of a tensor. Bytes become strings if all of them are UTF-8.
func shortenTexts(value tensor.Tensor, maxBytes int) tensor.Tensor {
	texts := slices.Clone(tensor.Values[string](value))
	dtype := value.DType()
	if dtype == tensor.Bytes && !slices.ContainsFunc(texts, func(text string) bool { return !utf8.ValidString(text) }) {
		dtype = tensor.String
	}
	for i, text := range texts {
		texts[i] = text[:min(len(text), maxBytes)]
	}
	return tensor.New(texts, value.Shape()...).As(dtype)
}

// format returns a lone string as it is, and any other tensor as JSON.
func format(value tensor.Tensor) string {
	if value.DType() == tensor.String && value.Rank() == 0 {
		return tensor.Values[string](value)[0]
	}
	text := string(tensorjson.Append(nil, value))
	if value.DType().IsText() {
		return text
	}
	return strings.ReplaceAll(text, ",", ", ")
}

// summarizeFloats covers all the elements of a tensor, so that a NaN shows even if the preview ends before it.
// It returns "" unless the tensor has several floats.
func summarizeFloats(value tensor.Tensor) string {
	if !value.DType().IsFloat() || value.Len() < 2 {
		return ""
	}
	least := math.Inf(1)
	most := math.Inf(-1)
	sum := 0.0
	notFinite := 0
	for _, f := range value.Float64s() {
		if math.IsNaN(f) || math.IsInf(f, 0) {
			notFinite++
			continue
		}
		least = min(least, f)
		most = max(most, f)
		sum += f
	}
	if notFinite > 0 {
		return fmt.Sprintf("%d of %d are NaN or infinite", notFinite, value.Len())
	}
	return fmt.Sprintf("min %.4g, mean %.4g, max %.4g", least, sum/float64(value.Len()), most)
}
