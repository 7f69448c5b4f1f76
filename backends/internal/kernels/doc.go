// Package kernels computes the layers of a transformer on a CPU: linear layers in 16-bit or 8-bit integers, attention
// and norms. It knows nothing of ONNX, and backends/internal/operators puts it into graphs.
//
// A row's result has the same bits in any batch, on any number of threads, and on every instruction set.
//
// Start with format.go, which says how numbers become integers, and then linear.go and attention.go. Those cut the work
// into calls of an InstructionSet. The files named portable_* are the instruction set in plain Go, and so say what each
// kernel computes. The program in generator writes the assembly, and tests hold it to the portable twin bit for bit.
package kernels

// Revision names the arithmetic in cache keys. Raise it when any result changes.
const Revision = 2
