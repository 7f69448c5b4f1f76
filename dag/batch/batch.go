// Package batch merges the rows of all callers into calls of a model, and shares cores among models.
//
// A row gets the answer that it would get alone: rows are padded only under a mask, outputs are cut back, and a
// batch that fails is split until the rows at fault stand alone.
//
// Start reading at Step.Run. Its rows wait in the step's queue (queue.go) until the Pool has a slot, and are then run
// (execute.go). A Layout, which Model.Bind makes, turns rows into a model's tensors and back.
package batch

import (
	"context"
	"time"

	"github.com/tutti-gateway/tutti/dag/retry"
	"github.com/tutti-gateway/tutti/tensor"
)

// Batch is one call of a model.
type Batch struct {
	// Inputs are the model's, with the row axis. One that no row has is absent.
	Inputs []tensor.Tensor
	// Lengths are the rows' tokens before padding, if the layout pads.
	Lengths []int
	// Ragged says that the rows are not padded but joined, as Options.Ragged allows.
	Ragged bool
	// Outputs says which outputs some row wants.
	Outputs []bool
	// Wide says that the pool has nothing else to do, so the call should use every core.
	Wide bool
	// Deadline is the latest of its callers', for a runner to pass on. It is zero if one of them has none.
	Deadline time.Time
	// Report is for a remote runner to fill in.
	Report *Report
}

// Runner calls a model, and returns a tensor for each of its outputs. Its context ends when every caller has left.
// After an error that one row may have caused, the batch's rows are tried again in halves (search.go).
type Runner func(ctx context.Context, b Batch) ([]tensor.Tensor, error)

// Options bound the batches of one step. A zero is no bound.
type Options struct {
	MaxRows int
	// MaxTokens bounds the rows of a batch times its longest. A longer row runs alone.
	MaxTokens int
	// MaxPadding is the largest share of a batch that may be padding. Zero allows none.
	MaxPadding float64
	// Ragged says that the model computes no padding and has no output along the tokens. Rows that would be padded are
	// then joined end to end, as one row, and MaxTokens bounds their sum.
	Ragged bool
	// MaxQueue is the number of waiting rows at which a new request is refused.
	MaxQueue int
	// Instances is the number of batches that may run at once.
	Instances int
	// Spread says that the slots are cores: few rows are divided among them, or run as a Wide batch.
	Spread bool
	// Direct runs a lone row that finds a free slot on its caller's goroutine and context, which spares two hand-offs.
	// The runner must then return at once when its context ends.
	Direct bool
	// Budget bounds the search for bad rows. It defaults to one of the step's own.
	Budget *retry.Budget
}
