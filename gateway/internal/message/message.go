// Package message is what the doors for Kafka and MQTT share: the form of a payload, the routes from topics to
// ensembles, and the way from a message to its answer.
//
// Start at Handler, which answers the messages of one Route. A message from a broker goes to Handler.AnswerWithRetry,
// and one from a client that is connected to tutti goes to Handler.Receive. A Queue runs many messages at once, and
// delivers their answers in order.
package message

import "github.com/tutti-gateway/tutti/dag"

// Route leads the messages of a topic to an ensemble.
type Route struct {
	// Topic has the requests. In MQTT it is a filter, which may have wildcards.
	Topic string
	// Ensemble is empty for the default ensemble.
	Ensemble string
	// Out gets the answers. It defaults to the request's topic with -out after it.
	Out string
	// Dead gets Kafka's records that have no answer. It defaults to Topic with -dead after it.
	Dead string
}

// Message is a request or its answer.
type Message struct {
	Payload
	Headers Headers
	// Err is the error that an answer's payload holds, or nil.
	Err error
}

// Payload is the content of a message.
type Payload struct {
	// Type is a media type, or empty if the sender named none.
	Type string
	Body []byte
	// Notes has the notes of an answer whose Body has no room for them.
	Notes []dag.Note
}

// Outcome says what became of a message.
type Outcome string

// The outcomes.
const (
	Answered Outcome = "answered"
	Failed   Outcome = "failed"  // an error was sent in the place of the answer
	Passed   Outcome = "passed"  // the message was no request
	Dropped  Outcome = "dropped" // nothing could be sent
)

// Outcome returns the outcome to count once the answer m has been sent.
func (m Message) Outcome() Outcome {
	if m.Err != nil {
		return Failed
	}
	return Answered
}
