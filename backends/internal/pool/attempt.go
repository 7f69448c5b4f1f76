package pool

import (
	"context"
	"errors"
	"time"

	"github.com/tutti-gateway/tutti/dag"
)

var errLost = errors.New("the server stopped answering")

// Call is a backend's side of one call, whose replicas have the type R and whose response has the type T.
type Call[R Member, T any] interface {
	// Replicas returns the replicas that can serve the call now.
	Replicas() []R
	// Send makes the call on one replica. Its context also ends when the server stops answering.
	// A hedged call has two Sends under way at once, so a stream asks progress before it passes on each chunk.
	Send(ctx context.Context, replica R, progress *Progress) Reply[T]
}

// Reply is what one Send gave.
type Reply[T any] struct {
	Response T
	Err      error
	// Committed says that part of the answer has been passed on, so no other replica may be tried.
	Committed bool
	// ConsumerFailed says that Err comes from whoever took that part, and so is no fault of the server's.
	ConsumerFailed bool
	// MayBeShared says that the server may have merged the call with others, and would then give a ModelError to them all.
	MayBeShared bool
}

// Outcome is how a call ended: its last attempt, and how many there were.
type Outcome[R Member, T any] struct {
	Reply[T]
	Replica R
	// Failure classifies Err.
	Failure Failure
	// Refused says that Err is the model's verdict on the call, which no other server would change.
	Refused  bool
	Took     time.Duration
	Attempts int

	began      int64
	abandoned  bool // the attempt was cancelled or timed out
	overlapped bool // the replica had other calls meanwhile
}

// Attempt sends a call to one replica, with no retry or hedge. It records the attempt in metrics and a span, and in
// what is known of the server's health.
func Attempt[R Member, T any](ctx context.Context, call Call[R, T], member R) Outcome[R, T] {
	outcome := attempt(ctx, call, member, nil)
	judgeStall(call, outcome, false)
	return outcome
}

// attempt is Attempt within a race, which may be nil. It leaves open whether the replica has stalled.
func attempt[R Member, T any](ctx context.Context, call Call[R, T], member R, race *race) Outcome[R, T] {
	replica := member.base()
	outcome := Outcome[R, T]{Replica: member, Attempts: 1, began: now()}
	traced, span := replica.startSpan(ctx)

	if up := replica.server.up.Load(); up != nil {
		progress := &Progress{replica: replica, race: race, began: outcome.began}
		outcome.Reply = send(traced, call, member, up, progress)
		outcome.overlapped = progress.overlapped
		outcome.Took = time.Duration(now() - outcome.began)
		outcome.Failure = replica.server.pool.classify(outcome.Err)
		updateHealth(ctx, call, &outcome)
	} else {
		outcome.markLost()
		outcome.Failure.NotRun = true
	}

	replica.recordAttempt(ctx, span, outcome.Failure, outcome.Took)
	return outcome
}

func send[R Member, T any](ctx context.Context, call Call[R, T], member R, up *uptime, progress *Progress) (reply Reply[T]) {
	defer dag.Recover(&reply.Err)
	replica := member.base()
	replica.server.load.Add(1)
	defer replica.server.load.Add(-1)
	progress.begin()
	defer progress.end()
	ctx, release := up.bind(ctx)
	defer release()

	reply = call.Send(ctx, member, progress)
	if reply.Err == nil {
		progress.recordAnswer()
	}
	return reply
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
		outcome.abandoned = true

	case class == BadRequest:
		outcome.Refused = true

	case class == ModelError && outcome.MayBeShared && replica.refusals.isShared(ctx, outcome.began, outcome.overlapped):
		outcome.Failure.Class = SharedError

	case class == ModelError:
		replica.refusals.add(now())
		outcome.Refused = !doubtsRefusal(call, *outcome)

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
