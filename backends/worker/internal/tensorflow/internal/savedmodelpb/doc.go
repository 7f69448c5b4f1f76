// Package savedmodelpb holds the protobuf messages of a SavedModel's signatures.
// `make generate` writes it from the .proto file beside it.
package savedmodelpb
