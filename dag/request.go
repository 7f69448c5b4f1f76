package dag

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/tensor"
)

// Request is one call of a step. A step that calls another copies its request, and changes the copy.
type Request struct {
	Rows []Row
	// Outputs says for each output port whether it is wanted. The others may be left absent.
	// A plan always sets it for its steps, and itself takes nil for all outputs that are not hidden.
	Outputs []bool
	// Parameters are the caller's, by name, as JSON decodes them. A step reads those that its Traits name.
	Parameters map[string]any
	// Partial says that the caller has use for the other rows when one fails.
	// Without it, a step may give up at the first failed row and return its error.
	Partial bool
	// Emit, if not nil, takes chunks of a row's outputs while the step still works on it. The chunks Join to the
	// start of what Run returns. Emit may block on a slow reader, so work that others share must not call it.
	// A step makes one call at a time and none after Run, and ends with Emit's error.
	Emit func(row int, values []tensor.Tensor) error
	// ChunksOnly says that the caller reads only the chunks, so Run need not return an output that it has emitted.
	ChunksOnly bool

	Caller Caller
	Scope  Scope

	ctx context.Context // that of the call, for Charge
}

// Charge is memory.Charge for the function of a PerRow, which has no context. A step calls it before an allocation
// that may be far larger than its input, and returns its error. The scheduler accounts for all else.
func (r *Request) Charge(bytes int) error {
	if r.ctx == nil {
		return nil
	}
	return memory.Charge(r.ctx, bytes)
}

// chargingTo returns the request, or a copy of it, whose Charge goes to a context.
func (r *Request) chargingTo(ctx context.Context) *Request {
	if tab, ok := ctx.(*memory.Tab); ok && tab == r.ctx {
		return r
	}
	bound := *r
	bound.ctx = ctx
	return &bound
}

// Caller has the options that the sender of a request has set. They reach every step, also in nested plans.
type Caller struct {
	// RequestID is the caller's name for the request, if it gave one.
	RequestID string
	// Sequence places the request in a stateful conversation. Its ID is empty otherwise.
	Sequence Sequence
	// Priority orders the rows in a queue, as package waitlist describes. 0 is the default, and a higher one goes earlier.
	Priority int
	// PriorityLevel, if not 0, is the priority as the caller numbered it, with 1 the most urgent. A remote server gets it.
	PriorityLevel uint64
	// QueueTimeout, if not 0, is the longest wait that the caller accepts, in a queue that lets callers choose.
	QueueTimeout time.Duration
	// Admitted says that earlier rows of the same job have been run, so a full queue should not refuse these.
	Admitted bool
	// TimeoutScale, above 1, multiplies the timeouts of steps. It is for a job that keeps so many of its own rows
	// under way that they wait for each other.
	TimeoutScale int
	// Cache, if not nil, has the caller's cache directives, and counts its hits and misses.
	Cache *CacheUse
	// Tokens, if not nil, counts the tokens that tokenizers make for the request.
	Tokens *atomic.Int64
}

// Scope is what a plan tells the step that it calls. Other callers leave it zero.
type Scope struct {
	// Metrics are the step's own.
	Metrics *Metrics
	// Siblings are the plans of the running config, for a step with Traits.CallsAny.
	Siblings *Set
	// AtMostOnce says that the step, or one that calls it, has pure: false. No row may then run twice.
	AtMostOnce bool
	// MarksWanted says that a later step reads the tensor.Marks of the text that this step gives.
	MarksWanted bool
	// SketchesWanted asks for a SketchNote from each step with a Caching.Recheck. Only a cache sets it.
	SketchesWanted bool
}

// Sequence identifies requests that share a model's state.
type Sequence struct {
	ID         string
	Start, End bool
}

// TimeoutParameter is the request parameter with which a caller sets its own deadline, in milliseconds.
// The gateway reads it, and it changes no answer.
const TimeoutParameter = "timeout_ms"
