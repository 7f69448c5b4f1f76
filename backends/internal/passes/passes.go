// Package passes has the rewrites that tutti makes to a model before ONNX Runtime loads it. Each is a Pass, in a file
// that is named for it.
//
// Some are needed for a model to load, to be safe, or to give what its step asks: GuardDivisions, Relocate,
// KeepInitializers, HalveProducts, Pool, FlattenOutput and ExposeLookup. If one of those fails, so does the load.
// Others are for speed or memory: UseKernels, RoundTables, Unpad and Split. If one of those gives up, the model loads
// without it, and the log says why. A new one is a file here, and a line in speedPasses in the package engine.
//
// dataflow.go resolves the names of a graph, for the passes that follow its values.
// survey.go changes nothing: it finds what must be known of a model before it runs on a GPU.
package passes

import "github.com/tutti-gateway/tutti/backends/internal/onnxir"

// A Pass changes a graph. One that does not apply to the graph returns nil. One that applies and gives up returns the
// reason, in words for the user, and leaves the graph as it was.
type Pass func(*onnxir.Graph) error
