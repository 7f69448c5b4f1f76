// Package worker has the kinds that run models in processes of their own: those written for Triton's Python backend,
// TensorFlow's, and Deeplearning4j's.
package worker

import "github.com/tutti-gateway/tutti/internal/worker"

// The step kinds python, tensorflow and jvm.
var (
	Kind           = worker.Kind
	TensorFlowKind = worker.TensorFlowKind
	JVMKind        = worker.JVMKind
)
