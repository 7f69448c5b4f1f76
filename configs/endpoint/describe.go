package endpoint

import (
	"context"
	"iter"

	"github.com/tutti-gateway/tutti/tensor"
)

// Inspector opens a packed value for a person to look at.
type Inspector interface {
	// Inspect yields the fields of each key in a value: one, or up to maxItems if the key holds a list.
	// It returns nil for a tensor that packs nothing.
	Inspect(ctx context.Context, value tensor.Tensor, maxItems int) iter.Seq[[]Field]
}

// Field is one part of a packed value.
type Field struct {
	Title string
	Sort  FieldSort
	Value tensor.Tensor
}

// FieldSort says how a Field's value is to be shown.
type FieldSort int

// The sorts of field.
const (
	// TextField is a string.
	TextField FieldSort = iota
	// ArrayField is a tensor of any type and shape.
	ArrayField
	// ImageField is the pixels of an image, or its file as bytes.
	ImageField
)

// API is an endpoint's part of an OpenAPI document.
type API struct {
	Routes []Route
	// Schemas are the named JSON schemas that the routes refer to.
	Schemas map[string]any
}

// Route is one POST operation.
type Route struct {
	Path, ID, Tag, Description string
	// Request and Reply have OpenAPI's media type object for each media type.
	Request, Reply map[string]any
	// Error names the schema of an error's body.
	Error string
}
