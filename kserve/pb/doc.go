// Package pb holds the messages and the gRPC service of the KServe v2 protocol, with Triton's extensions and its
// model configuration. `make generate` writes it from the .proto files beside it.
package pb
