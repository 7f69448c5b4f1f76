package kserve

// Parameters go with a message or a tensor. A decoded value is a bool, a string, a float64, an int64, or a uint64 where
// it is too large for that. Other Go integers and float32 may be given too.
//
// The keys that say how a tensor travels are fields of Tensor, Output and Request, and never appear here.
type Parameters map[string]any

// The parameters that Triton gives a meaning.
const (
	SequenceID    = "sequence_id"    // a string, or an integer above 0
	SequenceStart = "sequence_start" // bool
	SequenceEnd   = "sequence_end"   // bool
	Priority      = "priority"       // an integer, of which 1 is the most urgent
	QueueTimeout  = "timeout"        // the microseconds that a request may wait in the model's queue
	// EmptyFinalResponse, a bool, asks a gRPC stream to mark the end of a decoupled model's responses with an empty
	// one. It is left out over HTTP, where Triton refuses it.
	EmptyFinalResponse = "triton_enable_empty_final_response"
	// FinalResponse, a bool in a response on a stream, says whether it is the last to its request.
	FinalResponse = "triton_final_response"
)
