package message

import (
	"cmp"
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/internal/instrument"
)

var (
	messageCount = instrument.Counter("tutti.stream.messages", "{message}",
		"The messages of Kafka and MQTT that are done with, by outcome.")
	retryCount = instrument.Counter("tutti.stream.retries", "{retry}", "The times that a message was tried again.")
)

// Handler answers the messages of one route.
type Handler struct {
	Route
	service *gateway.Service
	codec   Codec
	door    string
	warn    Warner

	// The options of spans and metrics are built once, so that a message allocates none.
	spanOptions   []trace.SpanStartOption
	routeLabels   metric.MeasurementOption
	outcomeLabels map[Outcome][]metric.AddOption

	// inFlight counts the attempts of AnswerWithRetry that are running.
	inFlight atomic.Int64
	// isolation is read-locked by each usual attempt, and write-locked by an attempt that must run alone.
	isolation sync.RWMutex
}

// NewHandler returns the handler of a route. The door's name is that of its protocol, perhaps with more after an
// underscore. A nil codec reads and writes the bodies of /predict.
func NewHandler(service *gateway.Service, door string, route Route, codec Codec) *Handler {
	if codec == nil {
		codec = predictCodec{}
	}

	labels := []attribute.KeyValue{instrument.Door.String(door), attribute.String("tutti.topic", route.Topic)}
	outcomeLabels := map[Outcome][]metric.AddOption{}
	for _, outcome := range []Outcome{Answered, Failed, Passed, Dropped} {
		outcomeLabel := instrument.Outcome.String(string(outcome))
		outcomeLabels[outcome] = []metric.AddOption{metric.WithAttributes(append(labels, outcomeLabel)...)}
	}

	protocol, _, _ := strings.Cut(door, "_")
	spanAttributes := trace.WithAttributes(
		attribute.String("messaging.system", protocol),
		attribute.String("messaging.operation.type", "process"),
		attribute.String("messaging.destination.name", route.Topic),
	)
	return &Handler{
		Route:         route,
		service:       service,
		codec:         codec,
		door:          door,
		warn:          NewWarner("door", door, "topic", route.Topic),
		spanOptions:   []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindConsumer), spanAttributes},
		routeLabels:   metric.WithAttributes(labels...),
		outcomeLabels: outcomeLabels,
	}
}

// Check refuses a route whose ensemble the running config lacks.
func (h *Handler) Check() error {
	_, err := h.service.Config().Choose(h.Ensemble)
	if err == nil {
		return nil
	}
	if code := dag.CodeOf(err); code == dag.NotFound || code == dag.Invalid {
		return dag.Errorf(dag.Invalid, "topic %q: %w", h.Topic, err)
	}
	return nil
}

// Count records what became of a message.
func (h *Handler) Count(outcome Outcome) {
	messageCount.Add(context.Background(), 1, h.outcomeLabels[outcome]...)
}

// ErrorAnswer returns the message that carries an error in the place of an answer, with that answer's headers.
func (h *Handler) ErrorAnswer(answer Message, err error) Message {
	answer.Headers.setError(err)
	return Message{Payload: h.codec.EncodeError(err), Headers: answer.Headers, Err: err}
}

// result is what one attempt at a message gave.
type result struct {
	answer Payload
	// ensemble is empty if the service did not admit the message.
	ensemble string
	err      error
}

// answerInSpan calls work within the message's span, and makes the answer from its result.
func (h *Handler) answerInSpan(ctx context.Context, in Message, work func(context.Context) result) Message {
	out := Message{Headers: in.Headers.without(isReserved)}
	propagator := otel.GetTextMapPropagator()
	ctx, span := instrument.Tracer().Start(propagator.Extract(ctx, &out.Headers), "process "+h.Topic, h.spanOptions...)
	defer span.End()
	if span.IsRecording() {
		propagator.Inject(ctx, &out.Headers)
	}

	res := work(ctx)
	out.Payload = res.answer
	out.Headers = append(out.Headers, Header{Name: EnsembleHeader, Value: cmp.Or(res.ensemble, h.Ensemble, "default")})
	if res.err != nil {
		code := dag.CodeOf(res.err)
		instrument.Fail(span, code.String())
		if code == dag.Internal {
			// The text of a model's error may quote its input, so only the caller gets that text.
			slog.ErrorContext(ctx, "a request failed", "door", h.door, "topic", h.Topic, "step", dag.StepOf(res.err))
		}
		return h.ErrorAnswer(out, res.err)
	}
	for _, note := range web.AppendNotes(nil, out.Notes) {
		out.Headers = append(out.Headers, Header{Name: noteHeader, Value: note})
	}
	return out
}

// run decodes a payload whose bytes the lease has counted, runs it, and encodes the answer. inFlight is the number of
// a broker's messages that are running together, with this one, or 0 for a message that came from no broker.
func (h *Handler) run(ctx context.Context, lease gateway.Lease, in Payload, inFlight int) (Payload, error) {
	req, encode, err := h.codec.Decode(in, lease.Endpoint(), lease.Limits().Rows)
	if err != nil {
		if dag.CodeOf(err) == dag.Internal { // such as a wrong media type, for which only HTTP has a status
			err = dag.Errorf(dag.Invalid, "%w", err)
		}
		return Payload{}, err
	}

	// The Queue's window bounds a broker's messages, so a model's queue need not. They wait for each other there.
	req.Caller.Admitted = inFlight > 0
	req.Caller.TimeoutScale = inFlight
	rows, err := lease.Run(ctx, req)
	if err != nil {
		return Payload{}, err
	}
	return encode(rows)
}
