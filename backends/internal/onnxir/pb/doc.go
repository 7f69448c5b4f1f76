// Package pb has the messages of an ONNX file, generated from model.proto. onnxir reads and writes them.
package pb
