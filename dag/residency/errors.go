package residency

import (
	"errors"
	"fmt"
	"time"

	"github.com/tutti-gateway/tutti/dag/memory"
)

// The pause after a failed load doubles from firstPause to longestPause.
const (
	firstPause   = time.Second
	longestPause = time.Minute
)

var (
	// ErrNoRoom refuses a call from one model to another, when all the room is held by models that wait for such calls.
	ErrNoRoom = errors.New("the room that --max-memory leaves for models is full of models that wait for others: try again later")
	// ErrAbandoned is for a Call.Load that has given up for reasons of its own caller. Another caller's Load is then tried.
	ErrAbandoned = errors.New("the load was abandoned")
)

// LoadError says that a model's latest load has failed. It is not tried again before a pause has passed.
type LoadError struct {
	Cause error
	Pause time.Duration
}

func (e *LoadError) Error() string { return "the model did not load: " + e.Cause.Error() }

func (e *LoadError) Unwrap() error { return e.Cause }

// TooLargeError refuses a model for which no unloading would make room.
type TooLargeError struct {
	Bytes, Room, Limit int64
	// WithCallers says that Bytes includes the models that call this one, which stay loaded while they do.
	WithCallers bool
}

func (e *TooLargeError) Error() string {
	subject := "the model needs"
	if e.WithCallers {
		subject = "the model and those that call it need"
	}
	return fmt.Sprintf("%s about %s, and a --max-memory of %s leaves %s for models",
		subject, memory.Format(e.Bytes), memory.Format(e.Limit), memory.Format(e.Room))
}

// failure is the latest failure of a model to load.
type failure struct {
	err   error
	pause time.Duration
	until time.Time
}

// refusal returns why a caller need not wait for the model, or nil. The manager's mu must be held.
func (m *Model) refusal() error {
	if m.state != Unloaded {
		return nil
	}
	if time.Now().Before(m.failure.until) {
		return m.failure.err
	}
	g := m.manager
	g.measureRoom()
	if !m.guessed && m.peak() > max(0, g.mostRoom) {
		return g.tooLarge(m.peak())
	}
	return nil
}

func (g *Manager) tooLarge(bytes int64) *TooLargeError {
	return &TooLargeError{Bytes: bytes, Room: g.room, Limit: g.memory.Limit()}
}

// fail refuses the model's waiters, and for a while its callers. The manager's mu must be held.
func (m *Model) fail(cause error) {
	pause := min(max(firstPause, 2*m.failure.pause), longestPause)
	if _, tooLarge := errors.AsType[*TooLargeError](cause); !tooLarge {
		cause = &LoadError{Cause: cause, Pause: pause}
	}
	m.failure = failure{err: cause, pause: pause, until: time.Now().Add(pause)}
	m.counts.Failures++
	m.series.recordFailure()
	m.answer(cause, everyWaiter)
	m.setState(Unloaded)
}
