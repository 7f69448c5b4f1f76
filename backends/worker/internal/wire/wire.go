// Package wire is the form of the messages between tutti and a worker. All numbers are little-endian.
//
//	message: kind u8, flags u8, tensors u16, size of meta u32, id u64, meta as JSON, the tensors
//	tensor:  Triton's type number u8, rank u8, size of name u16, each axis u64, name, data
//
// Numbers lie as in memory. BYTES has all its lengths, as u32, before all its elements, so that Python needs no loop
// of its own for either. The usual request and response have no meta.
package wire

import (
	"encoding/json"
	"time"

	"github.com/tutti-gateway/tutti/tensor"
)

// Kind is the kind of a message.
type Kind uint8

// The kinds. A request's id is tutti's, and a call's id is the worker's.
const (
	// On the stream that the worker reads between executions.
	Start   Kind = iota + 1 // load the model
	Request                 // the last of a batch is Final
	Stop

	// On the stream that the worker always reads.
	Cancel // the caller of a request has left
	Answer // to a Call, or to a Metric that has an id

	// From the worker.
	Ready
	Response
	Done // the execution has returned, though responses may follow
	Call // of another model
	Abandon
	Log
	Metric
	File // names a file that the model depends on
)

// Flags qualify a message.
type Flags uint8

// The flags.
const (
	Final  Flags = 1 << iota
	Empty        // the message only carries Final
	Failed       // the message's meta has an error
)

// Message is one message.
type Message struct {
	Kind    Kind
	Flags   Flags
	ID      uint64
	Meta    *Meta // never nil in a message that was read, and not to be changed there
	Tensors []Tensor
	// Size is the length of a message that was read.
	Size int
}

// Tensor is a named value.
type Tensor struct {
	Name  string
	Value tensor.Tensor
	// Rows and Shape may replace Value in a message to be written. The rows are then sent as one tensor of that shape,
	// with no need to stack them first.
	Rows  []tensor.Tensor
	Shape []int
}

// Meta has the fields of all kinds of message.
type Meta struct {
	Action string `json:"action,omitempty"`

	File string `json:"file,omitempty"`
	// Source, if not empty, is the text of a Python model that has no file.
	Source string            `json:"source,omitempty"`
	Args   map[string]string `json:"args,omitempty"`
	// Watch asks for a File message about each file that the model reads.
	Watch bool `json:"watch,omitempty"`

	// Config and Dependents are the arguments of load_model and unload_model.
	Config     string `json:"config,omitempty"`
	Dependents bool   `json:"dependents,omitempty"`

	Model        string   `json:"model,omitempty"`
	Version      int64    `json:"version,omitempty"`
	ID           string   `json:"id,omitempty"`
	Sequence     string   `json:"sequence,omitempty"`
	TextSequence bool     `json:"text_sequence,omitempty"`
	Flags        int      `json:"flags,omitempty"`
	Timeout      Micros   `json:"timeout,omitempty"`
	Parameters   string   `json:"parameters,omitempty"`
	Trace        string   `json:"trace,omitempty"`
	Outputs      []string `json:"outputs,omitzero"`
	Decoupled    bool     `json:"decoupled,omitempty"`
	// GivenSequence is the caller's own id for Sequence. It is not sent.
	GivenSequence string `json:"-"`
	// Blocking says that a call was made by the thread that executes.
	Blocking bool `json:"blocking,omitempty"`

	Error string `json:"error,omitempty"`
	// Code is Triton's number for an error, or for the level of a Log.
	Code int `json:"code,omitempty"`
	// Shared says that the error ended a whole batch.
	Shared  bool   `json:"shared,omitempty"`
	Message string `json:"message,omitempty"`

	Metric json.RawMessage `json:"metric,omitempty"`
	Value  float64         `json:"value,omitempty"`
}

// Micros is a time in microseconds.
type Micros uint64

// Duration returns the same time, or a century if it is longer.
func (m Micros) Duration() time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	return time.Duration(min(m, Micros(century/time.Microsecond))) * time.Microsecond
}

// dtypes has the element types by Triton's number.
var dtypes = [...]tensor.DType{
	1: tensor.Bool, tensor.Uint8, tensor.Uint16, tensor.Uint32, tensor.Uint64, tensor.Int8, tensor.Int16, tensor.Int32,
	tensor.Int64, tensor.FP16, tensor.FP32, tensor.FP64, tensor.Bytes, tensor.BF16,
}

// The sizes of the fixed parts of a message and of a tensor.
const (
	messageHeadSize = 16
	tensorHeadSize  = 4
)
