package dag

import (
	"context"
	"time"

	"github.com/tutti-gateway/tutti/tensor"
)

// Signature is what a checked step takes and gives, and how it is loaded. Most kinds set only Inputs, Outputs and Open.
type Signature struct {
	Inputs, Outputs []Port
	Flow            Flow
	Traits          Traits
	Caching         Caching
	Hooks           Hooks
	// Bind, if not nil, is given the input ports with the types of what is wired to them, which the declared ones
	// admit. It returns the output ports with their exact types. An unwired optional input has an unknown type.
	// Bind is called once before Open, but not at all where a check must go on without knowing an input.
	Bind func(inputs []Port) (outputs []Port, err error)
	// Open loads the step. Its context covers only the loading.
	Open func(ctx context.Context) (Step, error)
	// Footprint, if not nil, lets the step be loaded on demand. Open may then be called again once the step that it
	// returned has been closed, and must leave none of the model's memory in the signature.
	Footprint *Footprint
}

// Caching is what the cache and a reload must know of a step, beyond its config and its files.
type Caching struct {
	// Salt stands for whatever shapes the step, beyond the exported fields of its config and the files that it got
	// from its Site. The salt, the config and the files key its cached answers, and decide whether a reload keeps the open step.
	Salt string
	// Recheck, if not 0, says that the step's answers may change with something that tutti cannot see, such as a
	// remote model's weights or a Python package. Its cache entries are checked again after this long.
	Recheck time.Duration
}

// Hooks let the compiler fit a step to its neighbours. All but MakesMarks and ReadsMarks refer to the step's own
// ports, so Adapt does not pass them on to a step with other ports.
type Hooks struct {
	// NewFollower, if not nil, lets the step take a streaming step's chunks as they come. It is called once for each
	// row. The Follower's chunks must join to the start of what Run gives for the whole row. Run is called all the same.
	NewFollower func() Follower
	// MakesMarks says that the step gives its text tensor.Marks when Scope.MarksWanted, as a template does.
	MakesMarks bool
	// ReadsMarks says that the step's answer depends on the marks of its inputs, as a tokenizer's does.
	ReadsMarks bool
	// AcceptsSummary, if it has a Mode, says that a summary of one input is enough.
	// Bind learns from that input's port whether the step gets one.
	AcceptsSummary Summary
	// Summarize, if not nil, is asked before Bind to give only a summary in place of an output. It reports whether it will.
	Summarize func(Summary) bool
}

// Follower turns the next chunk of a row's inputs into the next of its outputs, any of which may be absent.
type Follower func(values []tensor.Tensor) ([]tensor.Tensor, error)

// Flow says how a step's answers relate to its rows.
type Flow uint8

// The flows.
const (
	// RowWise answers each row from that row alone.
	RowWise Flow = iota
	// FanOut turns each row into any number of pieces. Steps that read them run once for each piece.
	FanOut
	// Gather turns the pieces of a row back into one value.
	Gather
	// AcrossRows needs all rows of a request in one call, so a plan that has it is never sliced.
	AcrossRows
)
