package pool

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tutti-gateway/tutti/dag"
)

var errLost = errors.New("the server stopped answering")

// Call is a backend's side of one call, whose replicas have the type R and whose response has the type T.
type Call[R Member, T any] interface {
	// Replicas returns the replicas that can serve the call now.
	Replicas() []R
	// Send makes the call on one replica. Its context also ends when the server stops answering.
	// A hedged call has two Sends under way at once.
	Send(ctx context.Context, replica R) Reply[T]
}

// Reply is what one Send gave.
type Reply[T any] struct {
	Response T
	Err      error
	// Committed says that part of the answer has been passed on, so no other replica may be tried.
	Committed bool
	// ConsumerFailed says that Err comes from whoever took that part, and so is no fault of the server's.
	ConsumerFailed bool
}

// Outcome is how a call ended: its last attempt, and how many there were.
type Outcome[R Member, T any] struct {
	Reply[T]
	Replica R
	// Failure classifies Err.
	Failure  Failure
	Took     time.Duration
	Attempts int
}

// Attempt sends a call to one replica, with no retry. It records the attempt in metrics and a span, and in what is
// known of the server's health.
func Attempt[R Member, T any](ctx context.Context, call Call[R, T], member R) Outcome[R, T] {
	replica := member.base()
	outcome := Outcome[R, T]{Replica: member, Attempts: 1}
	traced, span := replica.startSpan(ctx)

	start := time.Now()
	if up := replica.server.up.Load(); up != nil {
		outcome.Reply = send(traced, call, member, up)
		outcome.Took = time.Since(start)
		outcome.Failure = replica.server.pool.classify(outcome.Err)
		updateHealth(ctx, call, &outcome)
	} else {
		outcome.markLost()
		outcome.Failure.NotRun = true
	}

	replica.recordAttempt(ctx, span, outcome.Failure, outcome.Took)
	return outcome
}

func send[R Member, T any](ctx context.Context, call Call[R, T], member R, up *uptime) (reply Reply[T]) {
	defer dag.Recover(&reply.Err)
	server := member.base().server
	server.load.Add(1)
	defer server.load.Add(-1)
	ctx, release := up.bind(ctx)
	defer release()
	return call.Send(ctx, member)
}

func (p *Pool) classify(err error) Failure {
	if err == nil {
		return Failure{}
	}
	return p.protocol.Classify(err)
}

// updateHealth draws the conclusions from an attempt, and corrects its Failure where the error alone misleads.
func updateHealth[R Member, T any](ctx context.Context, call Call[R, T], outcome *Outcome[R, T]) {
	replica := outcome.Replica.base()
	server := replica.server
	if outcome.Committed {
		outcome.Failure.NotRun = false
	}
	if outcome.ConsumerFailed {
		outcome.Failure = Failure{Class: Canceled, Label: "canceled"}
	}

	switch class := outcome.Failure.Class; {
	case class == Success || outcome.ConsumerFailed:
		server.RecordAnswer()
		replica.failures.Store(0)

	case ctx.Err() != nil || class == Timeout:
		// A live server whose model is stuck fails no call: its callers give up.
		hung := !outcome.Committed && outcome.Took > server.pool.options.HealthTimeout
		isAlternative := func(other R) bool { return other != outcome.Replica && other.base().Healthy() }
		if hung && slices.ContainsFunc(call.Replicas(), isAlternative) {
			replica.recordFailure()
		}

	case class == Unreachable || class == Canceled: // since ctx is alive, the cancellation is the end of the uptime
		outcome.markLost()
		server.conn.CloseIdleConnections() // which may have been cut too
		server.suspect.Store(true)
		notify(server.checkWanted)

	case class == Missing:
		replica.suspect.Store(true)
		notify(server.checkWanted)
		server.RefreshSoon()
	}
}

func (o *Outcome[R, T]) markLost() {
	o.Err = errLost
	o.Failure.Class = Unreachable
	o.Failure.Label = "unreachable"
}
