// Package decode generates tokens with any architecture: it puts the rows of all callers in one batch, advances
// that batch a token at a time, and chooses each row's next token.
//
// Start reading at Scheduler. An architecture implements Model and Batch.
package decode

import (
	"context"

	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/waitlist"
)

// A Model is an architecture with its weights. In its methods, wide allows the use of every core.
type Model interface {
	// Start reads a prompt. It returns the token that the row's first step is given, and what the row brings into
	// a batch. It is called concurrently, also with the methods of a Batch.
	Start(ctx context.Context, prompt []int32, wide bool) (first int32, state State, err error)
	// NewBatch returns an empty batch.
	NewBatch() Batch
	// TokenBytes returns what one token takes in a key-value cache.
	TokenBytes() int
	// Arithmetic says how the model multiplies.
	Arithmetic() dag.Arithmetic
	Close() error
}

// Setup is what an architecture needs to make a Model, besides its own files.
type Setup struct {
	// Step names the step in the log.
	Step      string
	Precision engine.Precision
	// Device is cpu or cuda.
	Device string
	// DeviceID and MaxDeviceBytes are the keys of those names. The bytes are for all parts of the model together.
	DeviceID, MaxDeviceBytes int
	// Spread allows wide calls.
	Spread bool
	// StartToken begins an answer, in an architecture whose decoder does not read the prompt.
	StartToken int32
	// A batch never has more rows than MaxRows, and a row no longer a prompt or answer than these, in tokens.
	MaxRows, MaxPrompt, MaxAnswer int
}

// State is what a Model has made of a prompt. Only that model's batches read it. A State may be nil.
type State interface {
	// Free gives back its memory, which may be a GPU's.
	Free()
}

// A Batch holds the key-value caches of the rows that decode together. It serves one goroutine at a time.
type Batch interface {
	// Add appends a row, with a copy of its state. If that fails, the next Step does.
	Add(State)
	// Remove drops a row, and moves the last one into its place.
	Remove(row int)
	// Step gives each row a token, and returns each row's logits for the next, which are the caller's until the
	// next call. A row's logits do not depend on the other rows.
	Step(ctx context.Context, tokens []int32, wide bool) ([][]float32, error)
	// Free gives back the memory of the caches.
	Free()
}

// Cores are shared with other models. A *batch.Pool has these methods.
type Cores interface {
	// Do waits for a core in the lane of an arrival, and runs work on it.
	Do(ctx context.Context, arrival waitlist.Arrival, work func(ctx context.Context, wide bool) error) error
	// Contended reports whether anything waits for one.
	Contended() bool
}
