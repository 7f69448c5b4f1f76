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

// BrokerStatus shows the state of a door's broker in a metric and in the log. It is not safe for concurrent use.
//
// The service's readiness ignores the broker: the other doors can answer without it, and every replica would leave
// its load balancer at once.
type BrokerStatus struct {
	door         string
	warn         Warner
	reportedDown bool
}

// NewBrokerStatus returns a status that counts as down until the broker is reported up.
func NewBrokerStatus(door string) *BrokerStatus {
	b := &BrokerStatus{door: door, warn: NewWarner("door", door)}
	b.setGauge(0)
	return b
}

// Report records that the broker is down for the given reason, or that it is up if err is nil.
func (b *BrokerStatus) Report(err error) {
	if err != nil {
		b.setGauge(0)
		b.warn("the broker does not answer, and is waited for", "cause", err)
		b.reportedDown = true
		return
	}
	b.setGauge(1)
	if b.reportedDown {
		slog.Info("the broker answers", "door", b.door)
	}
	b.reportedDown = false
}

func (b *BrokerStatus) setGauge(up int64) {
	brokerUp.Record(context.Background(), up, metric.WithAttributes(instrument.Door.String(b.door)))
}

// Unreachable reports whether connecting failed in a way that is to be waited out, and not by the broker's refusal.
func Unreachable(err error) bool {
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return true
	}
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
}
