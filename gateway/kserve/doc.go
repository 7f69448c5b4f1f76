// Package kserve is the pair of doors that speak the KServe v2 protocol as Triton does, over HTTP and over gRPC.
//
// Both show each ensemble as a model that batches, and beside them the models of a Triton repository and of the
// fleet, which is the remote servers of the pools that a config exposes.
//
// Start at AddRoutes (http.go) or NewGRPCServer (grpc.go). A door looks a name up in the catalog, which gives a model,
// and decodes the request into an inference (infer.go). The inference turns the inputs into rows (inputs.go), runs the
// plan, and turns the rows into outputs (outputs.go). A relay does the same for a request with many responses. The
// calls that run no model, such as those for metadata, go to the controlPlane.
package kserve
