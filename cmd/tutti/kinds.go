package main

import (
	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/postprocess/classify"
	"github.com/tutti-gateway/tutti/postprocess/nearest"
	"github.com/tutti-gateway/tutti/postprocess/pieces"
	"github.com/tutti-gateway/tutti/postprocess/pool"
	"github.com/tutti-gateway/tutti/preprocess/tokenize"
)

// kinds is the one list of the kinds of step, in the order of the reference.
func kinds(rt *onnx.Runtime) []dag.Kind {
	return []dag.Kind{
		// Before a model.
		tokenize.Kind,
		tokenize.Windows,

		// Models.
		onnx.Kind(rt),

		// After a model.
		pool.Kind,
		classify.Kind,
		nearest.Kind,
		tokenize.Detokenize,

		// Arrays and values.

		// Control flow.
		dag.Ensemble,
		pieces.Split,
		pieces.Gather,
	}
}
