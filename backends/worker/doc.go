// Package worker runs models in processes of their own: those written for Triton's Python backend, TensorFlow's, and
// Deeplearning4j's.
//
// Start at step.Run, and follow a request:
//
//   - A step turns the request's rows into calls, each of which is one InferenceRequest to the model (step.go).
//   - The model's pool queues the calls, and gives a batch of them to each worker that is free (queue.go).
//   - A worker is one process. It runs a batch as one execution, which is one call of the model's execute, and passes
//     each response to its call (worker.go, execution.go).
//   - The step turns the responses back into rows (response.go).
//
// The pool starts a worker again when it has crashed or hangs (pool.go). One mutex, pool.mu, guards all of this state.
//
// A Python model may call other models, which Triton names Business Logic Scripting. Such a call is a subcall
// (subcall.go). A model with sequence_batching gets its requests one at a time (sequence.go, controls.go).
//
// The kinds are in kind.go, tensorflow.go and jvm.go, and Model is the step of a Triton repository's Python model.
// The tensorflow and jvm kinds share framework.go, which leaves batching to dag/batch and uses a pool only to run.
package worker
