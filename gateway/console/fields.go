package console

import (
	"context"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/tensor"
)

const maxFields = 32

// show returns what the page shows of a value: the tensor itself, or each field that an inspector finds packed in it.
func show(ctx context.Context, inspector endpoint.Inspector, value tensor.Tensor, d detail) []gin.H {
	if inspector == nil {
		return showTensor(ctx, value, d)
	}
	keys := inspector.Inspect(ctx, value, maxValues)
	if keys == nil {
		return showTensor(ctx, value, d)
	}
	var shown []gin.H
	for fields := range keys {
		if len(shown) >= maxFields {
			return append(shown, gin.H{"type": "…", "text": "The reply has the other keys."})
		}
		for _, field := range fields {
			shown = append(shown, showField(ctx, field, d))
		}
	}
	return shown
}

func showTensor(ctx context.Context, value tensor.Tensor, d detail) []gin.H {
	return []gin.H{{
		"type":    value.String(),
		"text":    preview(value, d.bytes),
		"summary": summary(value),
		"picture": picture(ctx, value, d.side),
	}}
}

func showField(ctx context.Context, field endpoint.Field, d detail) gin.H {
	value := field.Value
	switch field.Sort {
	case endpoint.ArrayField:
		return gin.H{"type": field.Title + " " + value.String(), "text": preview(value, d.bytes), "summary": summary(value)}
	case endpoint.ImageField:
		return gin.H{"type": field.Title, "text": "", "picture": picture(ctx, value, d.side)}
	default:
		return gin.H{"type": field.Title, "text": preview(value, d.bytes)}
	}
}
