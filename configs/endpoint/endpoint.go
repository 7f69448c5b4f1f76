// Package endpoint is what a config gives to doors: a plan, its name and version, and the codecs that turn a request
// into the plan's rows and back.
//
// The format that made a plan chooses all that once, as the config loads, so no door has to know the format. Start at
// Endpoint. New returns the endpoint of a plain ensemble, and a format replaces the parts in which it differs:
//
//   - A Triton model has a Version, and a Layout for its batch axis. If its plan takes whole tensors, a second endpoint
//     wraps it for callers that send rows. See repository/endpoint.go.
//   - A Konduit pipeline packs a record into one tensor. So it has its own Codec, refuses what has no form for a
//     record, and describes itself with Notation, Inspector and API. See konduitfile/endpoint.go.
package endpoint

import (
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/draw"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/tensor"
)

// Endpoint is a plan as callers reach it. Nothing in it changes once its config has loaded.
type Endpoint struct {
	// Plan is nil for a version that did not compile. Such an endpoint has only Name, Version and Ready.
	Plan *dag.Plan
	// Name is what callers ask for and what access rules list. All versions of a model share it. Plan.Name only labels
	// metrics and errors, and differs for a Superseded version.
	Name string
	// Version is empty in a format that has no versions.
	Version string
	// Superseded says that Name alone stands for a newer version.
	Superseded bool
	// Ready returns why the endpoint cannot answer now, or nil.
	Ready func() error
	// Wrapped is nil unless Plan has just one step, which adapts rows for the plan of this other endpoint.
	Wrapped *Endpoint

	// Codec reads and writes the bodies of /predict, and the lines of a data file.
	Codec Codec
	// Layout says how a batch of tensors maps to the plan's rows.
	Layout Layout
	// MayKeepBatchAxis says that a row's type may begin with an axis of variable size that is really the batch. A Triton
	// model with max_batch_size 0 declares one vector for each row as [-1, 384], and gives [1, 384] for one row.
	MayKeepBatchAxis bool
	// Refusals rule out the sorts of request that the endpoint does not take.
	Refusals Refusals

	// Notation spells the plan's types in drawings.
	Notation draw.Notation
	// Inspector, if not nil, opens the values that the plan packs into a tensor.
	Inspector Inspector
	// API, if not nil, describes the endpoint's routes, since the plan's ports do not.
	API *API
}

// Refusals has, for each sort of request, the error that it gets, or nil if the endpoint takes it.
type Refusals struct {
	// Text is for a plain text or a file, in the place of JSON. The error ends in "use JSON", so that the reader of
	// data files can go on with " Lines or CSV".
	Text error
	// Tensors is for the protocols that carry named tensors.
	Tensors error
	// KeptFields is for copying fields of a request into its reply.
	KeptFields error
}

// New returns the endpoint of a plain ensemble: it has no versions, and callers send its ports by name, row by row.
func New(plan *dag.Plan) *Endpoint {
	_, noText := rowjson.TextInput(plan)
	return &Endpoint{
		Plan:     plan,
		Name:     plan.Name(),
		Ready:    plan.Pending,
		Codec:    portCodec{plan},
		Layout:   Rows{},
		Refusals: Refusals{Text: noText},
		Notation: draw.Ports{},
	}
}

// Versioned reports whether the endpoint has a Version.
func (e *Endpoint) Versioned() bool { return e.Version != "" }

// Unwrapped returns the endpoint whose plan does the work: Wrapped, or else e itself.
func (e *Endpoint) Unwrapped() *Endpoint {
	if e.Wrapped != nil {
		return e.Wrapped
	}
	return e
}

// Drawing returns the plan as package draw takes it.
func (e *Endpoint) Drawing() draw.Subject { return draw.Subject{Plan: e.Plan, Notation: e.Notation} }

// Signature returns one line with what the endpoint takes and gives.
func (e *Endpoint) Signature() string { return e.Notation.Signature(e.Plan) }

// TakesText reports whether a plain text can stand for a row.
func (e *Endpoint) TakesText() bool { return e.Refusals.Text == nil }

// TakesBytes reports whether the input that a plain text fills is bytes, so that a body or a file goes to it as it is.
func (e *Endpoint) TakesBytes() bool {
	if !e.TakesText() {
		return false
	}
	port, _ := rowjson.TextInput(e.Plan) // its error is Refusals.Text
	return e.Plan.Inputs()[port].Type.DType == tensor.Bytes
}

// DecodeText returns the query that a plain text stands for.
func (e *Endpoint) DecodeText(text []byte) (*rowjson.Query, error) {
	if !e.TakesText() {
		return nil, e.Refusals.Text
	}
	row, err := rowjson.TextRow(e.Plan, text)
	return e.Codec.RowQuery(row), err
}
