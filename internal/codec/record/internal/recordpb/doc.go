// Package recordpb holds the protobuf messages of a Data record.
// `make generate` writes it from the .proto file beside it.
package recordpb
