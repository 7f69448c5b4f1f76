package console

import (
	"context"
	"fmt"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/tensor"
)

const maxFields = 32

// fieldsOf shows a Konduit record key by key, and a list of images or arrays item by item.
func fieldsOf(ctx context.Context, r record.Record, d detail) []gin.H {
	shown := []gin.H{}
	for _, field := range r.Fields() {
		title := fmt.Sprintf("%.80q %s", field.Key, record.Describe(field.Value))
		list, _ := field.Value.(record.List)
		if len(shown) >= maxFields {
			return append(shown, gin.H{"type": "…", "text": "The reply has the other keys."})
		} else if list.Len() == 0 || list.Of() != record.ImageType && list.Of() != record.ArrayType {
			shown = append(shown, fieldOf(ctx, title, field.Value, d))
			continue
		}
		for i := range min(list.Len(), maxValues) {
			shown = append(shown, fieldOf(ctx, fmt.Sprintf("%s, %d of %d", title, i+1, list.Len()), list.At(i), d))
		}
	}
	return shown
}

func fieldOf(ctx context.Context, title string, value any, d detail) gin.H {
	switch v := value.(type) {
	case tensor.Tensor:
		return gin.H{"type": title + " " + v.String(), "text": preview(v, d.bytes), "summary": summary(v)}
	case record.Image:
		if v.Pixels.Absent() {
			v.Pixels = tensor.Scalar(v.File).As(tensor.Bytes)
		}
		return gin.H{"type": title, "text": "", "picture": picture(ctx, v.Pixels, d.side)}
	}
	text, _ := record.Of("", value).AppendJSON(ctx, nil) // an image inside that is broken is left empty
	return gin.H{"type": title, "text": preview(tensor.Scalar(string(text[len(`{"":`):len(text)-1])), d.bytes)}
}
