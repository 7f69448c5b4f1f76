package onnx

import (
	"context"
	"errors"
	"fmt"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
)

// An Inspection is what a program that writes a config must know of an ONNX file.
type Inspection struct {
	batch.Model
	// Producer names the program that wrote the file.
	Producer string
	// Quantized says that the graph has an operator for quantized numbers.
	Quantized bool
}

// Inspect reads what a model declares, without downloading its weights. It refuses a file whose inputs or outputs the
// kind cannot take or give, and one that lacks a file of its external weights.
func Inspect(ctx context.Context, files dag.Files, ref string) (Inspection, error) {
	c := &config{Model: ref}
	file, err := c.readSignature(ctx, &dag.Site{Files: files})
	if err != nil {
		return Inspection{}, err
	}
	for _, weights := range c.refs(file)[1:] {
		_, closer, err := files.Peek(ctx, weights)
		if err == nil {
			err = closer.Close()
		}
		if err != nil {
			return Inspection{}, fmt.Errorf("its weights are in another file: %w", err)
		}
	}
	model, errs := declare(file)
	return Inspection{Model: model, Producer: file.Producer, Quantized: file.Quantized}, errors.Join(errs...)
}
