package message

import (
	"context"
	"errors"
	"log/slog"
	"net"

	"go.opentelemetry.io/otel/metric"

	"github.com/tutti-gateway/tutti/internal/instrument"
)

var brokerUp = instrument.Gauge("tutti.stream.broker.up", "{broker}", "1 while a door's broker answers, and otherwise 0.")

// Broker shows the state of a door's broker in a metric and in the log. Readiness leaves it out, since the other
// doors can answer without it, and every replica would leave its load balancer at once. One goroutine uses it.
type Broker struct {
	door string
	warn func(words string, args ...any)
	away bool
}

// NewBroker returns one that counts as down until it is reported up.
func NewBroker(door string) *Broker {
	b := &Broker{door: door, warn: NewWarner("door", door)}
	b.record(0)
	return b
}

// Report takes why the broker cannot be used, or nil if it can.
func (b *Broker) Report(err error) {
	if err != nil {
		b.record(0)
		b.warn("the broker does not answer, and is waited for", "cause", err)
	} else {
		b.record(1)
		if b.away {
			slog.Info("the broker answers", "door", b.door)
		}
	}
	b.away = err != nil
}

func (b *Broker) record(up int64) {
	brokerUp.Record(context.Background(), up, metric.WithAttributes(instrument.Door.String(b.door)))
}

// Unreachable reports whether an error of connecting is one to wait out, and not the broker's refusal.
func Unreachable(err error) bool {
	failed, ok := errors.AsType[*net.OpError](err)
	return ok && failed.Op == "dial" || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
}
