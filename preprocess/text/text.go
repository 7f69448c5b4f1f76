// Package text has the kinds of step that build, tidy and search text.
//
// Each kind has a file. Those that rewrite text pass on the tensor.Marks of a template's text, by way of markBuilder in marks.go.
package text

import (
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// maxText bounds the text of one row, which a template or a replacement could multiply.
const maxText = 16 << 20

var (
	errTooLong = dag.Errorf(dag.TooLarge, "the text passes the limit of %d MiB", maxText>>20)
	stringType = tensor.TypeOf(tensor.String)
)
