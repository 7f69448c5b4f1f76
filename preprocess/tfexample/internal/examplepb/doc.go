// Package examplepb holds the protobuf messages of TensorFlow's Example and SequenceExample.
// `make generate` writes it from the .proto file beside it.
package examplepb
