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
	messages = instrument.Counter("tutti.stream.messages", "{message}", "The messages of Kafka and MQTT that are done with, by outcome.")
	retries  = instrument.Counter("tutti.stream.retries", "{retry}", "The times that a message was tried again.")
)

// Outcome is what became of a message.
type Outcome string

// The outcomes.
const (
	Answered Outcome = "answered"
	Failed   Outcome = "failed"  // its error was sent
	Passed   Outcome = "passed"  // it was no request
	Dropped  Outcome = "dropped" // nothing could be sent
)

// Message is a request or its answer.
type Message struct {
	Payload
	Headers Headers
	// Err is why an answer holds an error.
	Err error
}

// Outcome returns that of an answer that has been sent.
func (m Message) Outcome() Outcome {
	if m.Err != nil {
		return Failed
	}
	return Answered
}

// Desk answers the messages of one route.
type Desk struct {
	Route
	service *gateway.Service
	codec   Codec
	door    string
	span    []trace.SpanStartOption
	series  metric.MeasurementOption
	counted map[Outcome][]metric.AddOption // built once, so that a message builds no series
	warn    func(words string, args ...any)

	underWay atomic.Int64
	// turn is shared by the usual tries. One that must not be disturbed has it alone.
	turn sync.RWMutex
}

// NewDesk returns one for a door, whose name is that of its protocol, perhaps with more after an underscore.
// A nil codec is that of /predict.
func NewDesk(service *gateway.Service, door string, route Route, codec Codec) *Desk {
	if codec == nil {
		codec = plain{}
	}
	system, _, _ := strings.Cut(door, "_")
	names := []attribute.KeyValue{instrument.Door.String(door), attribute.String("tutti.topic", route.Topic)}
	counted := map[Outcome][]metric.AddOption{}
	for _, outcome := range []Outcome{Answered, Failed, Passed, Dropped} {
		counted[outcome] = []metric.AddOption{metric.WithAttributes(append(names, instrument.Outcome.String(string(outcome)))...)}
	}
	return &Desk{
		Route: route, service: service, codec: codec, door: door, warn: NewWarner("door", door, "topic", route.Topic),
		series: metric.WithAttributes(names...), counted: counted,
		span: []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(
			attribute.String("messaging.system", system), attribute.String("messaging.operation.type", "process"),
			attribute.String("messaging.destination.name", route.Topic))},
	}
}

// Check refuses a route whose ensemble the running config lacks.
func (d *Desk) Check() error {
	_, err := d.service.Config().Choose(d.Ensemble)
	if err != nil && (dag.CodeOf(err) == dag.NotFound || dag.CodeOf(err) == dag.Invalid) {
		return dag.Errorf(dag.Invalid, "topic %q: %w", d.Topic, err)
	}
	return nil
}

// Count records what became of a message.
func (d *Desk) Count(outcome Outcome) {
	messages.Add(context.Background(), 1, d.counted[outcome]...)
}

// Refuse returns an error in the place of an answer.
func (d *Desk) Refuse(answer Message, err error) Message {
	answer.Headers.explain(err)
	return Message{d.codec.EncodeError(err), answer.Headers, err}
}

// traced makes the answer from what work gives, within the message's span.
func (d *Desk) traced(ctx context.Context, in Message, work func(context.Context) attempt) Message {
	out := Message{Headers: in.Headers.without(isOwn)}
	propagator := otel.GetTextMapPropagator()
	ctx, span := instrument.Tracer().Start(propagator.Extract(ctx, &out.Headers), "process "+d.Topic, d.span...)
	defer span.End()
	if span.IsRecording() {
		propagator.Inject(ctx, &out.Headers)
	}
	last := work(ctx)
	out.Payload = last.answer
	out.Headers = append(out.Headers, Header{EnsembleHeader, cmp.Or(last.ensemble, d.Ensemble, "default")})
	if last.err == nil {
		for _, note := range web.AppendNotes(nil, out.Notes) {
			out.Headers = append(out.Headers, Header{noteHeader, note})
		}
		return out
	}
	instrument.Fail(span, dag.CodeOf(last.err).String())
	if dag.CodeOf(last.err) == dag.Internal { // a model's own words may quote its input, so only the caller gets them
		slog.ErrorContext(ctx, "a request failed", "door", d.door, "topic", d.Topic, "step", dag.StepOf(last.err))
	}
	return d.Refuse(out, last.err)
}

// attempt is the result of one try. Its ensemble is empty if the service did not admit it.
type attempt struct {
	answer   Payload
	ensemble string
	err      error
}

// try runs a payload. underWay is the number of its stream's messages that wait for each other.
func (d *Desk) try(ctx context.Context, caller gateway.Caller, in Payload, underWay int) (a attempt) {
	defer dag.Recover(&a.err)
	lease, err := d.service.Admit(caller, d.Ensemble)
	if err != nil {
		return attempt{err: err}
	}
	defer lease.Release()
	a.ensemble = lease.Plan.Name()
	a.err = web.CheckSize(int64(len(in.Body)), lease.Limits())
	if a.err == nil {
		a.err = lease.Reserve(len(in.Body))
	}
	if a.err == nil {
		a.answer, a.err = d.run(ctx, lease, in, underWay)
	}
	return a
}

// run takes a payload whose bytes the lease has counted.
func (d *Desk) run(ctx context.Context, lease gateway.Lease, in Payload, underWay int) (Payload, error) {
	req, encode, err := d.codec.Decode(in, lease.Endpoint(), lease.Limits().Rows)
	if err != nil {
		if dag.CodeOf(err) == dag.Internal { // such as a media type, for which only HTTP has a status
			err = dag.Errorf(dag.Invalid, "%w", err)
		}
		return Payload{}, err
	}
	req.Caller.Admitted = underWay > 0
	req.Caller.TimeoutScale = underWay // the window bounds them, so a model's queue need not
	rows, err := lease.Run(ctx, req)
	if err != nil {
		return Payload{}, err
	}
	return encode(rows)
}
