// Package nn has the layers of a neural network, each written once as ONNX operators, for every device and precision.
//
// A family in backends/internal/models is given a [Module], takes its layers from it by the names of their weights,
// and calls their Forward methods. Forward computes nothing: it adds operators to a graph. This package alone chooses
// which operators: packed or padded tokens, fused or plain attention, ONNX Runtime's or tutti's own, and their precision.
//
// The states between layers are always one matrix, with a row for each token. Nine tenths of the time goes to linear
// layers, so a batch's padding is left out of that matrix, and only attention knows to which text a token belongs.
//
// Start with module.go and linear.go. encoder.go and seq2seq.go turn a family into graphs that the engine can load.
// form.go chooses a device's graph, and attention.go chooses its attention. packing.go, indices.go, window.go and
// segments.go are the only code here that runs for each batch.
package nn
